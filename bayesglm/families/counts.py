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
from bayesglm.families.laws import Array, Law
from bayesglm.families.links import identity, log, sqrt
from bayesglm.families.scipy_laws import Counts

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


def _log_mean(p: Values) -> Array:
    return p["eta"] if p.link is log else np.log(p["mu"])


def _poisson(p: Values) -> Law:
    def density(y: Array) -> Array:
        return y * _log_mean(p) - p["mu"] - special.gammaln(y + 1)

    mean = p["mu"]
    return Counts("poisson", (np.minimum(mean, _LARGEST_MEAN),), expected=mean, density=density)


def _poisson_in_stan(setting: Setting) -> StanLaw:
    law = builtin("poisson", "{mu}", "mf")
    if setting.link is log:
        law = replace(law, terms=(Term("poisson_log_{lp}mf({y} | {eta})"),), log_zero="-{mu}")
        if setting.weighted:
            kernel = Term("{y_real} .* {eta} - {mu}", "each")
            return replace(law, terms=(Term("-lgamma({y_real} + 1)", "constant"), kernel))
    return law


poisson = Family("poisson", COUNTS, (_MEAN,), _poisson_in_stan, _poisson, summed="poisson")


def _log_ways(y: Array, shape: Array) -> Array:
    """The negative binomial's terms that are free of the mean."""
    if np.ndim(y) == 1 and np.shape(shape)[1:] == (1,):
        counts, which = np.unique(y, return_inverse=True)
        return _log_ways(counts[None], shape).take(which, axis=-1)
    ways = -special.betaln(y + 1, shape) - np.log(y + shape) - y * np.log(shape)
    return np.where(y == 0, 0.0, ways)


def _negative_binomial(p: Values) -> Law:
    mean, shape = p["mu"], p["shape"]
    # Beyond this shape the law is Poisson to 10 digits, and SciPy's `p` would round to 1.
    size = np.minimum(shape, 1e10 * mean + 1)

    def density(y: Array) -> Array:
        return _log_ways(y, shape) + y * _log_mean(p) - (y + shape) * np.log1p(mean / shape)

    chance = size / (size + np.minimum(mean, _LARGEST_MEAN))
    return Counts("nbinom", (size, chance), expected=mean, density=density)


def _negative_binomial_in_stan(setting: Setting) -> StanLaw:
    law = StanLaw(
        (Term("neg_binomial_2_{lp}mf({y} | {mu}, {shape})"),),
        "log_incomplete_beta({shape}, {mu}, {shape}, {y} + 1)",
        "log_incomplete_beta({mu}, {shape}, {y} + 1, {shape})",
        functions={"log_incomplete_beta": {}},
    )
    if setting.link is not log:
        return law
    law = replace(law, log_zero="-{shape} .* log1p({mu} ./ {shape})")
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
