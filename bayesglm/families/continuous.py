"""Families for real and positive responses."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.families.family import (
    POSITIVE,
    REAL,
    SIGMA,
    Family,
    Parameter,
    StanLaw,
    Support,
    Term,
    Values,
    builtin,
    concentration,
    mu,
    probability,
)
from bayesglm.families.laws import Law, SciPyLaw
from bayesglm.families.links import identity, inverse, log, logm1, sqrt

_LOCATION = mu(REAL, identity, log, inverse, sqrt)
_MEAN = mu(POSITIVE, log, identity, inverse, sqrt)


def _normal_tails(y: str) -> dict[str, str]:
    # normal_lccdf underflows at 8 sds, so the upper tail is the mirrored lower one.
    return {
        "lcdf": f"normal_lcdf({y} | {{mu}}, {{sigma}})",
        "lccdf": f"normal_lcdf(-{y} | -{{mu}}, {{sigma}})",
    }


def _normal(p: Values) -> Law:
    mean, sd = p["mu"], p["sigma"]

    def density(y: np.ndarray) -> np.ndarray:
        return -0.5 * ((y - mean) / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)

    return SciPyLaw("norm", (mean, sd), expected=mean, density=density)


gaussian = Family(
    "gaussian",
    REAL,
    (_LOCATION, SIGMA),
    lambda _: builtin("normal", "{mu}, {sigma}", **_normal_tails("{y}")),
    _normal,
    residuals=True,
    takes_se=True,
    is_normal=True,
)

student = Family(
    "student",
    REAL,
    (
        _LOCATION,
        SIGMA,
        Parameter(
            "nu",
            Support("numbers above 1", 1),
            (logm1,),
            "degrees of freedom",
            "gamma(2, 0.1)",
            "gamma(2, 0.1)",
            "normal(2.7, 0.8)",
            start=10,
        ),
    ),
    lambda _: builtin("student_t", "{nu}, {mu}, {sigma}"),
    lambda p: SciPyLaw("t", (p["nu"], p["mu"], p["sigma"]), expected=p["mu"]),
    residuals=True,
    takes_se=True,
)


def _skew_normal(p: Values) -> Law:
    """Skew normal with mean `mu` and sd `sigma`."""
    shift = np.sqrt(2 / np.pi) * p["alpha"] / np.sqrt(1 + p["alpha"] ** 2)
    scale = p["sigma"] / np.sqrt(1 - shift**2)
    return SciPyLaw("skewnorm", (p["alpha"], p["mu"] - scale * shift, scale), expected=p["mu"])


_OMEGA = "{sigma} ./ sqrt(1 - 2 / pi() * square({alpha}) ./ (1 + square({alpha})))"
_XI = "{mu} - {sigma} .* {alpha} ./ sqrt(pi() / 2 + (pi() / 2 - 1) * square({alpha}))"
skew_normal = Family(
    "skew_normal",
    REAL,
    (
        _LOCATION,
        SIGMA,
        Parameter("alpha", REAL, (identity,), "skewness", *["normal(0, 4)"] * 3, start=0.5),
    ),
    lambda _: builtin(
        "skew_normal",
        f"{_XI}, {_OMEGA}, {{alpha}}",
        lccdf=f"skew_normal_lcdf(-{{y}} | -({_XI}), {_OMEGA}, -{{alpha}})",
    ),
    _skew_normal,
    takes_se=True,
)

exgaussian = Family(
    "exgaussian",
    REAL,
    (
        _LOCATION,
        replace(SIGMA, start=0.5),
        replace(
            SIGMA,
            name="beta",
            about="mean of the exponential part",
            brms="gamma(1, 0.1)",
            brms_intercept="normal(1.7, 1.3)",
            start=0.6,
        ),
    ),
    lambda _: builtin("exp_mod_normal", "{mu} - {beta}, {sigma}, inv({beta})"),
    lambda p: SciPyLaw(
        "exponnorm", (p["beta"] / p["sigma"], p["mu"] - p["beta"], p["sigma"]), expected=p["mu"]
    ),
)


def _asymmetric_laplace(p: Values) -> Law:
    """The law whose `quantile` is `mu`."""
    q = p["quantile"]
    scale = p["sigma"] / np.sqrt(q * (1 - q))
    return SciPyLaw("laplace_asymmetric", (np.sqrt(q / (1 - q)), p["mu"], scale))


asym_laplace = Family(
    "asym_laplace",
    REAL,
    (_LOCATION, replace(SIGMA, start=0.3), probability("quantile", "quantile that mu is", 0.5)),
    lambda _: builtin("skew_double_exponential", "{mu}, 2 * {sigma}, {quantile}"),
    _asymmetric_laplace,
)

lognormal = Family(
    "lognormal",
    POSITIVE,
    (mu(REAL, identity, inverse), SIGMA),
    lambda _: builtin("lognormal", "{mu}, {sigma}", **_normal_tails("log({y})")),
    lambda p: SciPyLaw(
        "lognorm", (p["sigma"], 0, np.exp(p["mu"])), expected=np.exp(p["mu"] + p["sigma"] ** 2 / 2)
    ),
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
    stan=lambda _: StanLaw(
        (Term("lognormal_{lp}df({y} - {ndt} | {mu}, {sigma})"),),
        # A bound below the shift cuts nothing off.
        **_normal_tails("log(fmax({y} - {ndt}, 1e-300))"),  # type: ignore[arg-type]
    ),
    law=lambda p: SciPyLaw("lognorm", (p["sigma"], p["ndt"], np.exp(p["mu"]))),
)

gamma = Family(
    "gamma",
    POSITIVE,
    (_MEAN, concentration("shape", "shape", "lognormal(1, 3)", start=2, power=-1)),
    lambda _: builtin("gamma", "{shape}, {shape} ./ {mu}"),
    lambda p: SciPyLaw("gamma", (p["shape"], 0, p["mu"] / p["shape"]), expected=p["mu"]),
)


def _weibull(p: Values) -> Law:
    """Weibull with mean `mu`, so that coefficients act on the expected response."""
    scale = p["mu"] / special.gamma(1 + 1 / p["shape"])
    return SciPyLaw("weibull_min", (p["shape"], 0, scale), expected=p["mu"])


weibull = Family(
    "weibull",
    POSITIVE,
    (_MEAN, concentration("shape", "shape", "lognormal(0.5, 1.5)", start=1, power=-2)),
    lambda _: builtin("weibull", "{shape}, {mu} ./ tgamma(1 + inv({shape}))"),
    _weibull,
)

exponential = Family(
    "exponential",
    POSITIVE,
    (_MEAN,),
    lambda _: builtin("exponential", "inv({mu})"),
    lambda p: SciPyLaw("expon", (0, p["mu"]), expected=p["mu"]),
)

FAMILIES = (
    gaussian,
    student,
    skew_normal,
    exgaussian,
    asym_laplace,
    lognormal,
    shifted_lognormal,
    gamma,
    weibull,
    exponential,
)
