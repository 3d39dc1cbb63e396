"""Families for binary outcomes, successes out of trials, and continuous proportions."""

from dataclasses import replace

import numpy as np

from bayesglm.families.count_laws import Bernoulli, BetaBinomial, Binomial
from bayesglm.families.counts import COUNTS
from bayesglm.families.family import Family, Values, concentration, mu
from bayesglm.families.laws import Law
from bayesglm.families.links import CHANCE_LINKS, Link, identity, log, logit
from bayesglm.families.numerics import Array, bounded
from bayesglm.families.positive_laws import Beta
from bayesglm.families.stan_laws import RowSet, StanContext, StanLaw, StanTerm
from bayesglm.families.support import PROPORTION, Columns, Support

_CHANCE = mu(PROPORTION, *CHANCE_LINKS, identity, log)
_PHI = concentration("phi", "precision", "lognormal(2, 3)", start=5, power=-1)
_SUCCESSES = replace(COUNTS, remedy="Give the number of successes, not their share.")
_SOME_SUCCESS = RowSet("success", "with a success", lambda c: c["y"] > 0)
_SOME_FAILURE = RowSet("failure", "with a failure", lambda c: c["y"] < c.get("trials", 1))


def _share(columns: Columns) -> Array:
    trials = columns["trials"]
    return columns["y"] / np.where(trials > 0, trials, np.nan)


def _bernoulli(p: Values) -> Law:
    return Bernoulli(1, p["eta"], p.link)


def _bernoulli_in_stan(setting: StanContext) -> StanLaw:
    law = StanLaw((StanTerm("bernoulli_{lp}mf({y} | {mu})"),))
    if setting.link is logit and not setting.weighted:
        return replace(law, terms=(StanTerm("bernoulli_logit_{lp}mf({y} | {eta})"),))
    if setting.link and setting.link.stan_logs:
        yes, no = (text.format("{eta}") for text in setting.link.stan_logs)
        return replace(
            law, terms=(StanTerm(yes, "each", _SOME_SUCCESS), StanTerm(no, "each", _SOME_FAILURE))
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
    sums_to="binomial",
)


def _binomial(p: Values) -> Law:
    return Binomial(p["trials"].astype(int), p["eta"], p.link)


def _log_odds(link: Link | None) -> str:
    if link is logit:
        return "{eta}"
    if link and link.stan_logs:
        return "({} - {})".format(*link.stan_logs).replace("{}", "{eta}")
    return "({eta} - log1m_exp({eta}))" if link is log else "logit({mu})"


def _binomial_in_stan(setting: StanContext) -> StanLaw:
    odds = _log_odds(setting.link)
    law = StanLaw(
        (StanTerm("binomial_{lp}mf({y} | {trials}, {mu})"),),
        f"log_binomial_below({{y}}, {{trials}}, {odds})",
        f"log_binomial_below({{trials}} - {{y}} - 1, {{trials}}, -{odds})",
        summed_tails=(
            f"sum_binomials_below({{y}}, {{trials}}, {odds})",
            f"sum_binomials_below({{y}}, {{trials}}, -{odds})",
        ),
        between=f"binomial_between({{first}}, {{last}}, {{trials}}, {odds})",
    )
    if not (setting.link and setting.link.stan_logs):
        return law
    yes, no = (text.format("{eta}") for text in setting.link.stan_logs)
    law = replace(law, log_zero=f"{{trials_real}} .* {no}")
    ways = StanTerm("lchoose({trials_real}, {y_real})", "constant")
    if setting.link is not logit:
        successes = StanTerm("{y_real} .* " + yes, "each", _SOME_SUCCESS)
        failures = StanTerm("({trials_real} - {y_real}) .* " + no, "each", _SOME_FAILURE)
        return replace(law, terms=(ways, successes, failures))
    if setting.tuned or setting.weighted:
        kernel = StanTerm("{y_real} .* {eta} - {trials_real} .* log1p_exp({eta})", "each")
        return replace(law, terms=(ways, kernel))
    return replace(law, terms=(StanTerm("binomial_logit_{lp}mf({y} | {trials}, {eta})"),))


binomial = Family(
    "binomial",
    _SUCCESSES,
    (_CHANCE,),
    _binomial_in_stan,
    _binomial,
    response_as_mu=_share,
    response="trials",
    sums_to="binomial",
)


def beta_law(p: Values) -> Beta:
    (yes, no), phi = p.link.log_probabilities(p["eta"]), bounded(p["phi"])
    return Beta(bounded(np.exp(yes) * phi), bounded(np.exp(no) * phi), phi)


def _shapes(link: Link | None) -> dict[str, tuple[str, str]]:
    first, second = "{mu} .* {phi}", "(1 - {mu}) .* {phi}"
    if link is logit:
        second = "inv_logit(-{eta}) .* {phi}"
    elif link and link.stan_logs:
        # These chances soon underflow, and a shape must be above 0.
        logs = (text.format("{eta}") for text in link.stan_logs)
        first, second = (f"fmax(exp({text}) .* {{phi}}, 1e-250)" for text in logs)
    return {
        "shape1": (first, "first shape of the beta distribution"),
        "shape2": (second, "its second shape"),
    }


def _beta_binomial(p: Values) -> Law:
    return BetaBinomial(p["trials"].astype(int), beta_law(p))


def _beta_binomial_in_stan(setting: StanContext) -> StanLaw:
    given = "{trials}, {shape1}, {shape2}"
    return StanLaw(
        (StanTerm(f"beta_binomial_{{lp}}mf({{y}} | {given})"),),
        f"beta_binomial_between(0, {{y}}, {given})",
        f"beta_binomial_between({{y}} + 1, {{trials}}, {given})",
        between=f"beta_binomial_between({{first}}, {{last}}, {given})",
        longest_sum=np.inf,
        locals=_shapes(setting.link),
    )


beta_binomial = Family(
    "beta_binomial",
    _SUCCESSES,
    (_CHANCE, _PHI),
    _beta_binomial_in_stan,
    _beta_binomial,
    response_as_mu=_share,
    response="trials",
)


def _beta_in_stan(setting: StanContext) -> StanLaw:
    law = StanLaw(
        (StanTerm("beta_{lp}df({y} | {shape1}, {shape2})"),),
        "log_incomplete_beta(logit({y}), {shape1}, {shape2}, 1, 1)",
        "log_incomplete_beta(-logit({y}), {shape2}, {shape1}, 1, 1)",
        locals=_shapes(setting.link),
    )
    if not (setting.link and setting.link.stan_logs and "phi" in setting.shared):
        return law
    # The shapes sum to phi, so one of the three gamma functions is the same for every row.
    powers = StanTerm("({shape1} - 1) .* log({y}) + ({shape2} - 1) .* log1m({y})", "each")
    gammas = StanTerm("-lgamma({shape1}) - lgamma({shape2})", "each")
    return replace(law, terms=(powers, gammas, StanTerm("lgamma({phi})", "each")))


beta = Family("beta", PROPORTION, (_CHANCE, _PHI), _beta_in_stan, beta_law)

FAMILIES = (bernoulli, binomial, beta_binomial, beta)
