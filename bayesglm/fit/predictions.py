"""Predictions, residuals and the pointwise log-likelihood."""

from bayesglm.fit.base import FitBase


class Predictions(FitBase):
    pass
