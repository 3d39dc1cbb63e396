"""The marginal likelihood, and Bayes factors."""

from bayesglm.fit.base import FitBase


class Evidence(FitBase):
    pass
