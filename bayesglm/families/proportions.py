"""Families for binary outcomes, successes out of trials, and continuous proportions."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.families.counts import COUNTS
from bayesglm.families.family import (
    PROPORTION,
    Columns,
    Family,
    Rows,
    Setting,
    StanLaw,
    Support,
    Term,
    Values,
    builtin,
    concentration,
    mu,
)
from bayesglm.families.laws import Array, Law
from bayesglm.families.links import cloglog, identity, log, logit, probit
from bayesglm.families.scipy_laws import Continuous, Counts, FiniteCounts

_CHANCE = mu(PROPORTION, logit, probit, cloglog, identity, log)
_PHI = concentration("phi", "precision", "lognormal(2, 3)", start=5, power=-1)
_SUCCESSES = replace(COUNTS, remedy="Give the number of successes, not their share.")
_SOME_SUCCESS = Rows("success", "with a success", lambda c: c["y"] > 0)
_SOME_FAILURE = Rows("failure", "with a failure", lambda c: c["y"] < c.get("trials", 1))


def _share(columns: Columns) -> Array:
    trials = columns["trials"]
    return columns["y"] / np.where(trials > 0, trials, np.nan)


def _bernoulli(p: Values) -> Law:
    def density(y: Array) -> Array:
        if p.link.logs and p.link is not cloglog:  # Symmetric links need one evaluation.
            return p.link.logs[0]((2.0 * y - 1) * p["eta"])
        return np.where(y == 1, *p.link.log_probabilities(p["eta"]))

    return Counts("bernoulli", (p["mu"],), expected=p["mu"], density=density)


def _bernoulli_in_stan(setting: Setting) -> StanLaw:
    law = builtin("bernoulli", "{mu}", "mf")
    if setting.link is logit and not setting.weighted:
        return replace(law, terms=(Term("bernoulli_logit_{lp}mf({y} | {eta})"),))
    if setting.link and setting.link.stan_logs:
        yes, no = (text.format("{eta}") for text in setting.link.stan_logs)
        return replace(
            law, terms=(Term(yes, "each", _SOME_SUCCESS), Term(no, "each", _SOME_FAILURE))
        )
    return law


bernoulli = Family(
    "bernoulli",
    Support(
        "0 and 1, or two labels",
        0,
        1,
        (True, True),
        whole=True,
        remedy="For successes out of several trials, use binomial with y | trials(n).",
    ),
    (_CHANCE,),
    _bernoulli_in_stan,
    _bernoulli,
    response="binary",
    summed="binomial",
)


def _log_choose(n: Array, y: Array) -> Array:
    ways = -np.log1p(n) - special.betaln(np.maximum(n - y, 0) + 1, y + 1)
    return np.where(y <= n, ways * (y > 0), -np.inf)


def _binomial(p: Values) -> Law:
    n = p["trials"].astype(int)

    def density(y: Array) -> Array:
        yes, no = (np.maximum(x, -1e290) for x in p.link.log_probabilities(p["eta"]))
        return _log_choose(n, y) + y * yes + np.maximum(n - y, 0) * no

    return Counts("binom", (n, p["mu"]), expected=n * p["mu"], density=density)


def _binomial_in_stan(setting: Setting) -> StanLaw:
    upper = "binomial_lcdf({trials} - {y} - 1 | {trials}, 1 - {mu})"
    law = builtin("binomial", "{trials}, {mu}", "mf", lccdf=upper, tails_sum=False)
    if not (setting.link and setting.link.stan_logs):
        return law
    yes, no = (text.format("{eta}") for text in setting.link.stan_logs)
    law = replace(law, log_zero=f"{{trials_real}} .* {no}")
    ways = Term("lchoose({trials_real}, {y_real})", "constant")
    if setting.link is not logit:
        successes = Term("{y_real} .* " + yes, "each", _SOME_SUCCESS)
        failures = Term("({trials_real} - {y_real}) .* " + no, "each", _SOME_FAILURE)
        return replace(law, terms=(ways, successes, failures))
    if setting.shared or setting.weighted:
        kernel = Term("{y_real} .* {eta} - {trials_real} .* log1p_exp({eta})", "each")
        return replace(law, terms=(ways, kernel))
    return replace(law, terms=(Term("binomial_logit_{lp}mf({y} | {trials}, {eta})"),))


binomial = Family(
    "binomial",
    _SUCCESSES,
    (_CHANCE,),
    _binomial_in_stan,
    _binomial,
    like_mu=_share,
    response="trials",
    summed="binomial",
)


def _shapes(p: Values) -> tuple[Array, Array]:
    yes, no = p.link.log_probabilities(p["eta"])
    tiny = np.finfo(float).tiny
    return np.maximum(np.exp(yes) * p["phi"], tiny), np.maximum(np.exp(no) * p["phi"], tiny)


_SHAPES = {
    "shape1": ("{mu} .* {phi}", "first shape of the beta distribution"),
    "shape2": ("(1 - {mu}) .* {phi}", "its second shape"),
}


def _beta_binomial(p: Values) -> Law:
    n, (a, b) = p["trials"].astype(int), _shapes(p)

    def density(y: Array) -> Array:
        mixed = special.betaln(y + a, np.maximum(n - y, 0) + b) - special.betaln(a, b)
        return _log_choose(n, y) + mixed

    return FiniteCounts("betabinom", (n, a, b), n * p["mu"], density)


_BETA_BINOMIAL = StanLaw(
    (Term("beta_binomial_{lp}mf({y} | {trials}, {shape1}, {shape2})"),),
    "beta_binomial_between(0, {y}, {trials}, {shape1}, {shape2})",
    "beta_binomial_between({y} + 1, {trials}, {trials}, {shape1}, {shape2})",
    functions={"beta_binomial_between": {}},
    locals=_SHAPES,
)
beta_binomial = Family(
    "beta_binomial",
    _SUCCESSES,
    (_CHANCE, _PHI),
    lambda _: _BETA_BINOMIAL,
    _beta_binomial,
    like_mu=_share,
    response="trials",
)


def _beta(p: Values) -> Law:
    a, b = _shapes(p)

    def density(y: Array) -> Array:
        constant = special.gammaln(p["phi"]) - special.gammaln(a) - special.gammaln(b)
        return constant + (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)

    return Continuous("beta", (a, b), p["mu"], density, lambda y: y * (1 - y) / p["phi"])


def _beta_in_stan(setting: Setting) -> StanLaw:
    law = StanLaw(
        (Term("beta_{lp}df({y} | {shape1}, {shape2})"),),
        "log_incomplete_beta({y}, 1 - {y}, {shape1}, {shape2})",
        "log_incomplete_beta(1 - {y}, {y}, {shape2}, {shape1})",
        functions={"log_incomplete_beta": {}},
        locals=_SHAPES,
    )
    if not (setting.link and setting.link.stan_logs and "phi" in setting.shared):
        return law
    # The shapes sum to phi, so one of the three gamma functions is the same for every row.
    powers = Term("({shape1} - 1) .* log({y}) + ({shape2} - 1) .* log1m({y})", "each")
    gammas = Term("-lgamma({shape1}) - lgamma({shape2})", "each")
    return replace(law, terms=(powers, gammas, Term("lgamma({phi})", "each")))


beta = Family("beta", PROPORTION, (_CHANCE, _PHI), _beta_in_stan, _beta)

FAMILIES = (bernoulli, binomial, beta_binomial, beta)
