"""Save, load, reuse and update a fit."""

from bayesglm.fit.base import FitBase


class Keeping(FitBase):
    pass
