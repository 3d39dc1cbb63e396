"""Families for counts with no upper limit."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.families.family import (
    POSITIVE,
    Family,
    Parameter,
    Setting,
    StanLaw,
    Support,
    Term,
    Values,
    builtin,
    mu,
)
from bayesglm.families.laws import Law, SciPyLaw
from bayesglm.families.links import identity, log, sqrt

COUNTS = Support(
    "whole numbers from 0 up",
    0,
    closed=(True, False),
    whole=True,
    remedy="For a rate, model the count and add offset(log(exposure)).",
)
_MEAN = mu(POSITIVE, log, identity, sqrt, per_exposure=True)
# NumPy cannot draw counts with a much larger mean, which a vague prior alone can give.
_LARGEST_MEAN = 1e13


def _log_mean(p: Values) -> np.ndarray:
    return p["eta"] if p.link is log else np.log(p["mu"])


def _poisson(p: Values) -> Law:
    def density(y: np.ndarray) -> np.ndarray:
        return y * _log_mean(p) - p["mu"] - special.gammaln(y + 1)

    mean = p["mu"]
    return SciPyLaw("poisson", (np.minimum(mean, _LARGEST_MEAN),), expected=mean, density=density)


def _poisson_in_stan(setting: Setting) -> StanLaw:
    law = builtin("poisson", "{mu}", "mf")
    if setting.link is log:
        return replace(law, terms=(Term("poisson_log_{lp}mf({y} | {eta})"),))
    return law


poisson = Family("poisson", COUNTS, (_MEAN,), _poisson_in_stan, _poisson, summed="poisson")


def _negative_binomial(p: Values) -> Law:
    # Beyond this shape the law is Poisson to 10 digits, and SciPy's `p` would round to 1.
    mean, shape = p["mu"], p["shape"]
    size = np.minimum(shape, 1e10 * mean + 1)

    def density(y: np.ndarray) -> np.ndarray:
        ways = -special.betaln(y + 1, shape) - np.log(y + shape) - y * np.log(shape)
        return ways + y * _log_mean(p) - (y + shape) * np.log1p(mean / shape)

    chance = size / (size + np.minimum(mean, _LARGEST_MEAN))
    return SciPyLaw("nbinom", (size, chance), expected=mean, density=density)


def _negative_binomial_in_stan(setting: Setting) -> StanLaw:
    # neg_binomial_2_lccdf underflows in the tail, where this identity does not.
    upper = "beta_lcdf({mu} / ({mu} + {shape}) | {y} + 1, {shape})"
    law = builtin("neg_binomial_2", "{mu}, {shape}", "mf", lccdf=upper)
    if setting.link is not log:
        return law
    if "shape" not in setting.shared:
        return replace(law, terms=(Term("neg_binomial_2_log_{lp}mf({y} | {eta}, {shape})"),))
    # The gamma functions are most of the cost, and need computing only once for each count.
    ways = "-lbeta({y_real} + 1, {shape}) - log({y_real} + {shape}) - {y_real} * log({shape})"
    rest = "{y_real} .* {eta} - ({y_real} + {shape}) .* log1p(exp({eta}) / {shape})"
    return replace(law, terms=(Term(ways, "tally"), Term(rest, "each")))


_SHAPE = Parameter(
    "shape",
    POSITIVE,
    (log,),
    "inverse overdispersion",
    "inv_gamma(0.4, 0.3)",
    "inv_gamma(0.4, 0.3)",
    start=2,
    variance_power=-1,
    per_exposure=True,
)
negbinomial = Family(
    "negbinomial", COUNTS, (_MEAN, _SHAPE), _negative_binomial_in_stan, _negative_binomial
)
geometric = replace(negbinomial, name="geometric", fixed={"shape": 1.0})

FAMILIES = (poisson, negbinomial, geometric)
