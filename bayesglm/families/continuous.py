"""Families for responses that may be any real number."""

from dataclasses import replace

import numpy as np

from bayesglm.families.family import SIGMA, Family, FamilyParameter, Values, mu, probability
from bayesglm.families.laws import Law
from bayesglm.families.links import CHANCE_LINKS, SOFT, identity, inverse, log, logm1, sqrt
from bayesglm.families.numerics import bounded, quietly
from bayesglm.families.real_laws import AsymmetricLaplace, ExGaussian, Normal, SkewNormal, Student
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm, builtin, elementwise
from bayesglm.families.support import REAL, Support

_LOCATION = mu(REAL, identity, log, inverse, sqrt, *SOFT, *CHANCE_LINKS)


def with_normal_tails(y: str, *terms: StanTerm) -> StanLaw:
    lower, upper = f"log_Phi(({y} - {{mu}}) ./ {{sigma}})", f"log_Phi(({{mu}} - {y}) ./ {{sigma}})"
    return elementwise(terms, lower, upper)


def _normal(p: Values) -> Law:
    return Normal(p["mu"], bounded(p["sigma"]), p["mu"])


def _normal_in_stan(setting: StanContext) -> StanLaw:
    if not setting.weighted:
        return with_normal_tails("{y}", StanTerm("normal_{lp}df({y} | {mu}, {sigma})"))
    return with_normal_tails(
        "{y}",
        StanTerm("-0.5 * square(({y} - {mu}) ./ {sigma})", "each"),
        StanTerm("-log(sqrt(2 * pi()) * {sigma})", "each"),
    )


gaussian = Family(
    "gaussian",
    REAL,
    (_LOCATION, SIGMA),
    _normal_in_stan,
    _normal,
    residuals=True,
    takes_se=True,
    is_normal=True,
)


def _student(p: Values) -> Law:
    return Student(p["mu"], bounded(p["sigma"]), p["mu"], nu=bounded(p["nu"]))


_STUDENT = StanLaw(
    (StanTerm("student_t_{lp}df({y} | {nu}, {mu}, {sigma})"),),
    "log_student_below(({y} - {mu}) / {sigma}, {nu})",
    "log_student_below(({mu} - {y}) / {sigma}, {nu})",
)
student = Family(
    "student",
    REAL,
    (
        _LOCATION,
        SIGMA,
        FamilyParameter(
            "nu",
            Support("numbers above 1", 1),
            (logm1, identity),
            "degrees of freedom",
            "gamma(2, 0.1)",
            "gamma(2, 0.1)",
            "normal(2.7, 0.8)",
            start=10,
        ),
    ),
    lambda _: _STUDENT,
    _student,
    residuals=True,
    takes_se=True,
    several_peaks=True,
)


def _skew_normal(p: Values) -> Law:
    """Skew normal with mean `mu` and sd `sigma`."""
    shift = np.sqrt(2 / np.pi) * p["alpha"] / np.hypot(1, p["alpha"])
    scale = bounded(p["sigma"]) / np.sqrt(1 - shift**2)
    return SkewNormal(p["mu"] - scale * shift, scale, p["mu"], alpha=p["alpha"])


def _skew_normal_in_stan(setting: StanContext) -> StanLaw:
    nodes, log_weights = (values.round(11).tolist() for values in SkewNormal.rule())
    rule = {"nodes": nodes, "log_weights": log_weights, "far": SkewNormal.FAR}
    terms: tuple[StanTerm, ...] = (StanTerm("skew_normal_{lp}df({y} | {xi}, {omega}, {alpha})"),)
    if setting.truncated:  # Stan's own density underflows far into the short tail.
        tilt = StanTerm("log_Phi({alpha} .* ({y} - {xi}) ./ {omega}) + log(2)", "each")
        terms = (StanTerm("normal_{lp}df({y} | {xi}, {omega})"), tilt)
    return StanLaw(
        terms,
        "log_skew_normal_below(({y} - {xi}) / {omega}, {alpha})",
        "log_skew_normal_below(({xi} - {y}) / {omega}, -{alpha})",
        functions={"log_skew_normal_below": rule},
        locals={
            "bias": (
                "sqrt(2 / pi()) * {alpha} ./ sqrt(1 + square({alpha}))",
                "mean at a scale of 1",
            ),
            "omega": ("{sigma} ./ sqrt(1 - square({bias}))", "scale that makes sigma the sd"),
            "xi": ("{mu} - {omega} .* {bias}", "location that makes mu the mean"),
        },
    )


_SKEW = "normal(0, 4)"
skew_normal = Family(
    "skew_normal",
    REAL,
    (
        _LOCATION,
        SIGMA,
        FamilyParameter("alpha", REAL, (identity,), "skewness", _SKEW, _SKEW, _SKEW, start=0.5),
    ),
    _skew_normal_in_stan,
    _skew_normal,
    takes_se=True,
    several_peaks=True,
)


@quietly
def _exgaussian(p: Values) -> Law:
    """A normal plus an exponential, whose sum has mean `mu`."""
    sd, beta = bounded(p["sigma"]), bounded(p["beta"])
    return ExGaussian(p["mu"] - beta, sd, p["mu"], rate=bounded(sd / beta))


def _exgaussian_in_stan(_: StanContext) -> StanLaw:
    # exp_mod_normal underflows where beta is small, which nearly normal responses allow.
    decay = "({peak} - {y}) ./ {beta} + square({sigma} ./ {beta}) / 2"
    z = "({y} - {peak}) ./ {sigma}"
    delayed = f"{decay}\n      + log_Phi({z} - {{sigma}} ./ {{beta}})"
    return elementwise(
        (StanTerm(delayed + " - log({beta})", "each"),),
        f"log_diff_exp(log_Phi({z}),\n      {delayed})",
        f"log_sum_exp(log_Phi(-{z}),\n      {delayed})",
        locals={"peak": ("{mu} - {beta}", "mean of the normal part")},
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
    _exgaussian_in_stan,
    _exgaussian,
)


@quietly
def _asymmetric_laplace(p: Values) -> Law:
    """The law whose `quantile` is `mu`."""
    below, above, sigma = (
        bounded(p["quantile"]),
        bounded(p.complement("quantile")),
        bounded(p["sigma"]),
    )
    mean = p["mu"] + sigma * (1 / below - 1 / above)
    return AsymmetricLaplace(p["mu"], sigma, mean, p=below, q=above)


asym_laplace = Family(
    "asym_laplace",
    REAL,
    (_LOCATION, replace(SIGMA, start=0.3), probability("quantile", "quantile that mu is", 0.5)),
    lambda _: builtin("skew_double_exponential", "{mu}, 2 * {sigma}, {quantile}"),
    _asymmetric_laplace,
)

FAMILIES = (gaussian, student, skew_normal, exgaussian, asym_laplace)
