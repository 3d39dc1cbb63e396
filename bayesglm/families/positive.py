"""Families for positive responses."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.families.continuous import log_normal, with_normal_tails
from bayesglm.families.family import (
    POSITIVE,
    REAL,
    SIGMA,
    Family,
    Parameter,
    StanLaw,
    Term,
    Values,
    builtin,
    concentration,
    mu,
)
from bayesglm.families.laws import Array, Law
from bayesglm.families.links import identity, inverse, log, sqrt
from bayesglm.families.scipy_laws import Continuous

_MEAN = mu(POSITIVE, log, identity, inverse, sqrt)


def _lognormal(p: Values) -> Law:
    centre, sd, shift = p["mu"], p["sigma"], p.get("ndt", 0.0)

    def density(y: Array) -> Array:
        logged = np.log(y - shift)
        return np.where(y > shift, log_normal(logged, centre, sd) - logged, -np.inf)

    median = np.exp(centre)
    return Continuous("lognorm", (sd, shift, median), shift + median * np.exp(sd**2 / 2), density)


lognormal = Family(
    "lognormal",
    POSITIVE,
    (mu(REAL, identity, inverse), SIGMA),
    lambda _: with_normal_tails("log({y})", Term("lognormal_{lp}df({y} | {mu}, {sigma})")),
    _lognormal,
    like_mu=lambda columns: np.log(columns["y"]),
    logged=True,
)

shifted_lognormal = replace(
    lognormal,
    name="shifted_lognormal",
    parameters=(
        *lognormal.parameters,
        Parameter("ndt", POSITIVE, (log,), "shift", brms_intercept="", below_response=True),
    ),
    stan=lambda _: with_normal_tails(
        "log(fmax({y} - {ndt}, 1e-300))",  # A bound below the shift cuts nothing off.
        Term("lognormal_{lp}df({y} - {ndt} | {mu}, {sigma})"),
    ),
)


def _gamma_law(mean: Array, shape: Array) -> Law:
    scale = mean / shape

    def density(y: Array) -> Array:
        return shape * np.log(y / scale) - y / scale - np.log(y) - special.gammaln(shape)

    return Continuous("gamma", (shape, 0, scale), mean, density, lambda y: y * scale)


_GAMMA = StanLaw(
    (Term("gamma_{lp}df({y} | {shape}, {shape} ./ {mu})"),),
    "log_incomplete_gamma({y} * {shape} / {mu}, {shape}, 0)",
    "log_incomplete_gamma({y} * {shape} / {mu}, {shape}, 1)",
    functions={"log_incomplete_gamma": {}},
)
gamma = Family(
    "gamma",
    POSITIVE,
    (_MEAN, concentration("shape", "shape", "lognormal(1, 3)", start=2, power=-1)),
    lambda _: _GAMMA,
    lambda p: _gamma_law(p["mu"], p["shape"]),
)

exponential = Family(
    "exponential",
    POSITIVE,
    (_MEAN,),
    # exponential_lcdf loses its precision near 0.
    lambda _: builtin("exponential", "inv({mu})", lcdf="weibull_lcdf({y} | 1, {mu})"),
    lambda p: _gamma_law(p["mu"], np.array(1.0)),
)


def _weibull(p: Values) -> Law:
    """Weibull with mean `mu`, so that coefficients act on the expected response."""
    shape = p["shape"]
    scale = p["mu"] / special.gamma(1 + 1 / shape)

    def density(y: Array) -> Array:
        log_hazard = shape * np.log(y / scale)
        return np.log(shape / y) + log_hazard - np.exp(log_hazard)

    return Continuous("weibull_min", (shape, 0, scale), p["mu"], density)


weibull = Family(
    "weibull",
    POSITIVE,
    (_MEAN, concentration("shape", "shape", "lognormal(0.5, 1.5)", start=1, power=-2)),
    lambda _: builtin("weibull", "{shape}, {mu} ./ tgamma(1 + inv({shape}))"),
    _weibull,
)

FAMILIES = (lognormal, shifted_lognormal, gamma, weibull, exponential)
