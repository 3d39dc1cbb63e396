"""Families for counts with no upper limit."""

from dataclasses import replace

import numpy as np

from bayesglm.families.count_laws import NegativeBinomial, Poisson
from bayesglm.families.family import Family, FamilyParameter, Values, mu
from bayesglm.families.laws import LARGEST_COUNT, Law
from bayesglm.families.links import SCALE_LINKS, SOFT, identity, log, sqrt
from bayesglm.families.numerics import bounded, quietly
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm
from bayesglm.families.support import POSITIVE, Support

COUNTS = Support(
    "whole numbers from 0 up",
    0,
    closed=(True, False),
    whole=True,
    remedy="For a rate, model the count and add offset(log(exposure)).",
)
_MEAN = mu(POSITIVE, log, identity, sqrt, *SOFT, per_exposure=True)


def _poisson(p: Values) -> Law:
    return Poisson(p["mu"], p.log_mu(), p["mu"])


def _poisson_in_stan(setting: StanContext) -> StanLaw:
    lower, upper = (f"({{y}}, {setting.log_mu}, {above})" for above in (0, 1))
    law = StanLaw(
        (StanTerm("poisson_{lp}mf({y} | {mu})"),),
        "log_poisson_tail" + lower,
        "log_poisson_tail" + upper,
        summed_tails=("sum_poisson_tails" + lower, "sum_poisson_tails" + upper),
        between=f"poisson_between({{first}}, {{last}}, {setting.log_mu})",
    )
    if setting.link is log:
        law = replace(law, terms=(StanTerm("poisson_log_{lp}mf({y} | {eta})"),), log_zero="-{mu}")
        if setting.weighted:
            kernel = StanTerm("{y_real} .* {eta} - {mu}", "each")
            return replace(law, terms=(StanTerm("-lgamma({y_real} + 1)", "constant"), kernel))
    return law


poisson = Family("poisson", COUNTS, (_MEAN,), _poisson_in_stan, _poisson, sums_to="poisson")


def _negative_binomial(p: Values) -> Law:
    return NegativeBinomial(p["mu"], p.log_mu(), bounded(p["shape"]))


def _negative_binomial_in_stan(setting: StanContext) -> StanLaw:
    odds = f"({setting.log_mu} - log({{shape}}))"
    law = StanLaw(
        (StanTerm("neg_binomial_2_{lp}mf({y} | {mu}, {shape})"),),
        f"log_incomplete_beta(-{odds}, {{shape}}, {{y}} + 1, 1, 0)",
        f"log_incomplete_beta({odds}, {{y}} + 1, {{shape}}, 0, 1)",
        between=f"negbinomial_between({{first}}, {{last}}, {odds}, {{shape}})",
    )
    if setting.link is not log:
        return law
    law = replace(law, log_zero="-{shape} .* log1p({mu} ./ {shape})")
    if "shape" not in setting.shared:
        return replace(law, terms=(StanTerm("neg_binomial_2_log_{lp}mf({y} | {eta}, {shape})"),))
    # The gamma functions are most of the cost, and need computing only once for each count.
    ways = "-lbeta({y_real} + 1, {shape}) - log({y_real} + {shape}) - {y_real} * log({shape})"
    rest = "{y_real} .* {eta} - ({y_real} + {shape}) .* log1p(exp({eta}) / {shape})"
    return replace(law, terms=(StanTerm(ways, "tally"), StanTerm(rest, "each")))


_SHAPE = FamilyParameter(
    "shape",
    POSITIVE,
    SCALE_LINKS,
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


def _linear_variance_in_stan(setting: StanContext) -> StanLaw:
    shape = {"shape": ("{mu} ./ {phi}", "shape that makes the variance mu (1 + phi)")}
    return replace(_negative_binomial_in_stan(setting), locals=shape)


@quietly
def _linear_variance(p: Values) -> Law:
    log_mu = np.clip(p.log_mu(), -280, np.log(LARGEST_COUNT))
    mean = np.exp(log_mu)
    return NegativeBinomial(mean, log_mu, bounded(mean / np.clip(p["phi"], 1e-10, 1e100)))


_EXCESS = "lognormal(0, 3)"
nbinom1 = Family(
    "nbinom1",
    COUNTS,
    (_MEAN, FamilyParameter("phi", POSITIVE, SCALE_LINKS, "overdispersion", _EXCESS, _EXCESS)),
    _linear_variance_in_stan,
    _linear_variance,
)

FAMILIES = (poisson, negbinomial, geometric, nbinom1)
