"""Cross-validation and information criteria."""

from bayesglm.fit.base import FitBase


class Criteria(FitBase):
    pass
