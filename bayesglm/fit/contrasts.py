"""Hypotheses, marginal means and prior sensitivity."""

from bayesglm.fit.base import FitBase


class Contrasts(FitBase):
    pass
