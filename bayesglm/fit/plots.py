"""Figures."""

from bayesglm.fit.base import FitBase


class Plots(FitBase):
    pass
