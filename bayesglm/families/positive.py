"""Families for positive responses."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.families.continuous import with_normal_tails
from bayesglm.families.family import SIGMA, Family, FamilyParameter, Values, concentration, mu
from bayesglm.families.known import Known
from bayesglm.families.laws import Law
from bayesglm.families.links import (
    SCALE_LINKS,
    SOFT,
    cloglog,
    identity,
    inverse,
    inverse_square,
    log,
    logm1,
    sqrt,
)
from bayesglm.families.numerics import bounded
from bayesglm.families.positive_laws import Gamma, LogNormal, Weibull
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm, elementwise
from bayesglm.families.support import POSITIVE, REAL, Columns, Support
from bayesglm.families.time_laws import Frechet, InverseGaussian, LogLogistic

_MEAN = mu(POSITIVE, log, identity, inverse, sqrt, *SOFT)
NDT = FamilyParameter("ndt", POSITIVE, SCALE_LINKS, "shift", brms_intercept="", below_response=True)


def _lognormal(p: Values) -> Law:
    return LogNormal(p["mu"], bounded(p["sigma"]), p.get("ndt", 0.0))


lognormal = Family(
    "lognormal",
    POSITIVE,
    (mu(REAL, identity, inverse), SIGMA),
    lambda _: with_normal_tails("log({y})", StanTerm("lognormal_{lp}df({y} | {mu}, {sigma})")),
    _lognormal,
    response_as_mu=lambda columns: np.log(columns["y"]),
    is_log_scale=True,
)

shifted_lognormal = replace(
    lognormal,
    name="shifted_lognormal",
    parameters=(*lognormal.parameters, NDT),
    stan=lambda _: with_normal_tails(
        "log(fmax({y} - {ndt}, 1e-300))",  # A bound below the shift cuts nothing off.
        StanTerm("lognormal_{lp}df({y} - {ndt} | {mu}, {sigma})"),
    ),
)


def _gamma_in_stan(setting: StanContext) -> StanLaw:
    tail = f"log_incomplete_gamma(log({{y}} * {{shape}}) - {setting.log_mu}, {{shape}}"
    density = StanTerm("gamma_{lp}df({y} | {shape}, {shape} ./ {mu})")
    return StanLaw((density,), f"{tail}, 0)", f"{tail}, 1)")


def _with_hazard(density: str, log_hazard: str) -> StanLaw:
    """From the log of the cumulative hazard. Stan's own cdfs lose their precision near 0."""
    assert cloglog.stan_logs
    lower, upper = (text.format(log_hazard) for text in cloglog.stan_logs)
    return elementwise((StanTerm(density),), lower, upper)


gamma = Family(
    "gamma",
    POSITIVE,
    (_MEAN, concentration("shape", "shape", "lognormal(1, 3)", start=2, power=-1)),
    _gamma_in_stan,
    lambda p: Gamma(p.log_mu(), p.log_mu(), bounded(p["shape"])),
)

exponential = Family(
    "exponential",
    POSITIVE,
    (_MEAN,),
    lambda s: _with_hazard("exponential_{lp}df({y} | inv({mu}))", f"log({{y}}) - {s.log_mu}"),
    lambda p: Weibull(p.log_mu(), p.log_mu(), 1.0),
)


def _weibull(p: Values) -> Law:
    """Weibull with mean `mu`, so that coefficients act on the expected response."""
    shape, log_mean = bounded(p["shape"]), p.log_mu()
    return Weibull(log_mean, log_mean - special.gammaln(1 + 1 / shape), 1.0, power=shape)


def _weibull_in_stan(setting: StanContext) -> StanLaw:
    return _with_hazard(
        "weibull_{lp}df({y} | {shape}, {mu} ./ tgamma(1 + inv({shape})))",
        f"{{shape}} .* (log({{y}}) - {setting.log_mu} + lgamma(1 + inv({{shape}})))",
    )


weibull = Family(
    "weibull",
    POSITIVE,
    (_MEAN, concentration("shape", "shape", "lognormal(0.5, 1.5)", start=1, power=-2)),
    _weibull_in_stan,
    _weibull,
)


def _frechet(p: Values) -> Law:
    """Frechet with mean `mu`."""
    nu = np.clip(p["nu"], 1 + 1e-15, 1e250)
    return Frechet(p.log_mu() - special.gammaln(1 - 1 / nu), nu)


def _frechet_in_stan(setting: StanContext) -> StanLaw:
    # 1 / y is a Weibull, so the two tails change places.
    law = _with_hazard(
        "frechet_{lp}df({y} | {nu}, {mu} ./ tgamma(1 - inv({nu})))",
        f"{{nu}} .* ({setting.log_mu} - lgamma(1 - inv({{nu}})) - log({{y}}))",
    )
    return elementwise(law.terms, law.lccdf, law.lcdf)


_NU = FamilyParameter(
    "nu",
    Support("numbers above 1", 1),
    (logm1, identity),
    "shape",
    "gamma(2, 0.1)",
    "lognormal(1, 1.5)",
    "normal(2.7, 0.8)",
    typical=lambda _: 3.0,
)
frechet = Family("frechet", POSITIVE, (_MEAN, _NU), _frechet_in_stan, _frechet)


def _loglogistic_in_stan(setting: StanContext) -> StanLaw:
    odds = f"{{shape}} .* (log({{y}}) - {setting.log_mu})"
    terms = (
        StanTerm(f"logistic_{{lp}}df(log({{y}}) | {setting.log_mu}, inv({{shape}}))"),
        StanTerm("-log({y})", "constant"),
    )
    return elementwise(terms, f"log_inv_logit({odds})", f"log1m_inv_logit({odds})")


loglogistic = Family(
    "loglogistic",
    POSITIVE,
    (
        replace(_MEAN, about="median"),
        concentration("shape", "shape", "lognormal(0.5, 1.5)", start=2, power=-2),
    ),
    _loglogistic_in_stan,
    lambda p: LogLogistic(p.log_mu(), bounded(p["shape"])),
)


def _inverse_gaussian_in_stan(setting: StanContext) -> StanLaw:
    a, b = (f"sqrt({{shape}} ./ {{y}}) .* ({{y}} .* {{per_mean}} {sign} 1)" for sign in "-+")
    image = f"2 * {{shape}} .* {{per_mean}} + log_Phi(-{b})"
    terms = (
        StanTerm("-1.5 * log({y}) - 0.5 * log(2 * pi())", "constant"),
        StanTerm("0.5 * log({shape})", "each"),
        StanTerm("-0.5 * {shape} .* square({y} .* {per_mean} - 1) ./ {y}", "each"),
    )
    return elementwise(
        terms,
        f"log_sum_exp(log_Phi({a}),\n      {image})",
        f"log_diff_exp(log_Phi(-{a}),\n      {image})",
        locals={"per_mean": (f"exp(-{setting.log_mu})", "1 / mu")},
    )


def _typical_shape(columns: Columns) -> float:
    """Its estimate with no predictors. It has the response's units."""
    y, weights = Known.of(columns).limits.mean(axis=0), columns.get("weights")
    mean = float(np.average(y, weights=weights)) or 1.0
    excess = np.average(mean / np.where(y > 0, y, mean), weights=weights) - 1
    return mean / float(excess if excess > 1e-12 else 1)


inverse_gaussian = Family(
    "inverse.gaussian",
    POSITIVE,
    (
        mu(POSITIVE, inverse_square, log, identity, inverse, *SOFT),
        replace(
            concentration("shape", "shape", "lognormal({log_typical}, 3)", start=1, power=-1),
            typical=_typical_shape,
        ),
    ),
    _inverse_gaussian_in_stan,
    lambda p: InverseGaussian(
        np.exp(np.clip(p.log_mu(), -200, 200)), np.clip(p["shape"], 1e-90, 1e90)
    ),
)

FAMILIES = (
    *(lognormal, shifted_lognormal, gamma, weibull, exponential),
    *(loglogistic, frechet, inverse_gaussian),
)
