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
from bayesglm.families.laws import Law, SciPyLaw
from bayesglm.families.links import cloglog, identity, log, logit, probit

_CHANCE = mu(PROPORTION, logit, probit, cloglog, identity, log)
_PHI = concentration("phi", "precision", "lognormal(2, 3)", start=5, power=-1)
_SUCCESSES = replace(COUNTS, remedy="Give the number of successes, not their share.")
_SOME_SUCCESS = Rows("success", "with a success", lambda c: c["y"] > 0)
_SOME_FAILURE = Rows("failure", "with a failure", lambda c: c["y"] < c.get("trials", 1))


def _share(columns: Columns) -> np.ndarray:
    trials = columns["trials"]
    return columns["y"] / np.where(trials > 0, trials, np.nan)


def _bernoulli(p: Values) -> Law:
    def density(y: np.ndarray) -> np.ndarray:
        if p.link.logs and p.link is not cloglog:  # Symmetric links need one evaluation.
            return p.link.logs[0]((2.0 * y - 1) * p["eta"])
        return np.where(y == 1, *p.link.log_probabilities(p["eta"]))

    return SciPyLaw("bernoulli", (p["mu"],), expected=p["mu"], density=density)


def _bernoulli_in_stan(setting: Setting) -> StanLaw:
    law = builtin("bernoulli", "{mu}", "mf")
    if setting.link is logit:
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


def _binomial(p: Values) -> Law:
    n = p["trials"].astype(int)

    def density(y: np.ndarray) -> np.ndarray:
        yes, no = (np.maximum(x, -1e290) for x in p.link.log_probabilities(p["eta"]))
        ways = -np.log1p(n) - special.betaln(np.maximum(n - y, 0) + 1, y + 1)
        return np.where(y <= n, ways, -np.inf) + y * yes + np.maximum(n - y, 0) * no

    return SciPyLaw("binom", (n, p["mu"]), expected=n * p["mu"], density=density)


def _binomial_in_stan(setting: Setting) -> StanLaw:
    upper = "binomial_lcdf({trials} - {y} - 1 | {trials}, 1 - {mu})"
    law = builtin("binomial", "{trials}, {mu}", "mf", lccdf=upper)
    ways = Term("lchoose({trials_real}, {y_real})", "constant")
    if setting.link is logit and not setting.shared:
        return replace(law, terms=(Term("binomial_logit_{lp}mf({y} | {trials}, {eta})"),))
    if setting.link is logit:
        kernel = Term("{y_real} .* {eta} - {trials_real} .* log1p_exp({eta})", "each")
        return replace(law, terms=(ways, kernel))
    if setting.link and setting.link.stan_logs:
        yes, no = (text.format("{eta}") for text in setting.link.stan_logs)
        successes = Term("{y_real} .* " + yes, "each", _SOME_SUCCESS)
        failures = Term("({trials_real} - {y_real}) .* " + no, "each", _SOME_FAILURE)
        return replace(law, terms=(ways, successes, failures))
    return law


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


def _shapes(p: Values) -> tuple[np.ndarray, np.ndarray]:
    yes, no = p.link.log_probabilities(p["eta"])
    tiny = np.finfo(float).tiny
    return np.maximum(np.exp(yes) * p["phi"], tiny), np.maximum(np.exp(no) * p["phi"], tiny)


_SHAPES = "{mu} .* {phi}, (1 - {mu}) .* {phi}"
beta_binomial = Family(
    "beta_binomial",
    _SUCCESSES,
    (_CHANCE, _PHI),
    lambda _: builtin("beta_binomial", "{trials}, " + _SHAPES, "mf"),
    lambda p: SciPyLaw(
        "betabinom", (p["trials"].astype(int), *_shapes(p)), expected=p["trials"] * p["mu"]
    ),
    like_mu=_share,
    response="trials",
)

beta = Family(
    "beta",
    PROPORTION,
    (_CHANCE, _PHI),
    lambda _: builtin(
        "beta", _SHAPES, lccdf="beta_lcdf(1 - {y} | (1 - {mu}) * {phi}, {mu} * {phi})"
    ),
    lambda p: SciPyLaw("beta", _shapes(p), expected=p["mu"]),
)

FAMILIES = (bernoulli, binomial, beta_binomial, beta)
