"""Families for ordered categories, which are coded 1 to K.

Each has a threshold between neighbouring categories, and sees a row only through its distances
disc (threshold - eta). See Bürkner and Vuorre (2019), "Ordinal regression models in psychology".
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayesglm.families.categories import CATEGORIES, in_category, log_shares, log_total
from bayesglm.families.family import Family, FamilyParameter, Values, mu, probability
from bayesglm.families.laws import Categorical, Law
from bayesglm.families.links import cloglog, log, logit, probit
from bayesglm.families.numerics import bounded, quietly
from bayesglm.families.stan_laws import RowSet, StanContext, StanLaw, StanTerm
from bayesglm.families.support import POSITIVE, REAL, Columns

_LATENT = replace(mu(REAL, logit, probit, cloglog), about="latent mean")
_DISC = FamilyParameter(
    "disc",
    POSITIVE,
    (log,),
    "discrimination, or 1 / the latent sd",
    brms_intercept="normal(0, 1)",
    neutral=1.0,
)
_HU = replace(probability("hu", "chance of the lowest category", 0.3), is_separable=True)


def first_on_scale(family: Family) -> int:
    """The code of the lowest category that thresholds describe. A hurdle comes before it."""
    names = [one.name for one in family.owner("mu1").parameters]
    return 2 if family.thresholds and _HU.name in names else 1


# In NumPy. A row with fewer categories than others has infinite thresholds beyond its last.


def _distances(p: Values, rising: bool = False) -> np.ndarray:
    thresholds = p["thresholds"]
    if "eta_cs" in p:
        thresholds = thresholds - p["eta_cs"]
        if rising:  # Where two would cross, the category between them has no chance.
            thresholds = np.maximum.accumulate(thresholds, axis=-1)
    disc = np.asarray(bounded(p["disc"]))
    return disc[..., None] * (thresholds - p["eta"][..., None])


def _padded(values: np.ndarray, before: float | None, after: float | None) -> np.ndarray:
    ends = [[] if x is None else [np.full((*values.shape[:-1], 1), x)] for x in (before, after)]
    return np.concatenate([*ends[0], values, *ends[1]], axis=-1)


@quietly
def _cumulative(p: Values) -> Categorical:
    # F(high) - F(low) = F(high) (1 - F(low)) (1 - their odds ratio), precise in both tails.
    below, above = p.link.log_probabilities(_distances(p, rising=True))
    log_p = _padded(below, None, 0.0) + _padded(above, 0.0, None)
    rise = np.fmax(np.diff(below - above), 0)
    log_p[..., 1:-1] += np.log(-np.expm1(-rise))
    return Categorical(log_p)


@quietly
def _hurdle_cumulative(p: Values) -> Law:
    beyond = _cumulative(p).log_p + np.log(p.complement("hu"))[..., None]
    log_p = _padded(beyond, 0.0, None)
    log_p[..., 0] = np.log(p["hu"])
    return Categorical(log_p)


def _in_sequence(stop: np.ndarray, go_on: np.ndarray) -> Law:
    return Categorical(_padded(stop, None, 0.0) + _padded(go_on.cumsum(axis=-1), 0.0, None))


@quietly
def _stopping_ratio(p: Values) -> Law:
    return _in_sequence(*p.link.log_probabilities(_distances(p)))


@quietly
def _continuation_ratio(p: Values) -> Law:
    go_on, stop = p.link.log_probabilities(-_distances(p))
    return _in_sequence(stop, go_on)


@quietly
def _adjacent(p: Values) -> Law:
    upper, lower = p.link.log_probabilities(-_distances(p))
    return Categorical(log_shares(_padded((upper - lower).cumsum(axis=-1), 0.0, None)))


# In Stan. `{threshold_k}` is each row's kth, and `{thresholds}` is there if all rows share them.


def _link_logs(setting: StanContext) -> dict[str, str]:
    assert setting.link and setting.link.stan_logs
    return dict(zip(("log_p", "log_q"), setting.link.stan_logs, strict=True))


def _distance(setting: StanContext, upper: str, lower: str = "{eta}") -> str:
    return f"{{disc}} .* ({upper} - {lower})" if "disc" in setting.given else f"{upper} - {lower}"


def _last(setting: StanContext, columns: Columns) -> np.ndarray:
    """The code of each row's highest possible category."""
    return columns.get("last_category", np.full(len(columns["y"]), setting.categories))


def _at_top(setting: StanContext) -> tuple[RowSet, RowSet]:
    return (
        RowSet("last", "in their last category", lambda c: c["y"] == _last(setting, c)),
        RowSet("lower", "below their last category", lambda c: c["y"] < _last(setting, c)),
    )


def _above(code: int) -> RowSet:
    return RowSet(f"above_{code}", f"above category {code}", lambda c: c["y"] > code)


def _cumulative_in_stan(setting: StanContext, first: int = 1) -> StanLaw:
    logs = _link_logs(setting)
    if "thresholds" not in setting.given:
        law = _with_own_thresholds(setting, first)
    elif setting.link is logit and first == 1 and not (setting.weighted or "disc" in setting.given):
        law = StanLaw((StanTerm("ordered_logistic_{lp}mf({y} | {eta}, {thresholds})"),))
    else:
        last, lower = _at_top(setting)
        terms = (
            StanTerm(logs["log_p"].format("{to_upper}"), "each", in_category(first)),
            StanTerm("cumulative_between({to_lower}, {to_upper})", "each", _above(first) & lower),
            StanTerm(logs["log_q"].format("{to_lower}"), "each", last),
        )
        by_code = "{thresholds}" if first == 1 else "append_row(0, {thresholds})"
        below, above = f"append_row(0, {by_code})[{{y}}]", f"append_row({by_code}, 0)[{{y}}]"
        distances = {
            "to_lower": (_distance(setting, below), "to the threshold below, if any"),
            "to_upper": (_distance(setting, above), "to the threshold above, if any"),
        }
        law = StanLaw(terms, locals=distances)
    return replace(law, functions={"cumulative_between": logs})


def _with_own_thresholds(setting: StanContext, first: int) -> StanLaw:
    """The cumulative model, a category at a time."""
    logs, (last, lower) = _link_logs(setting), _at_top(setting)
    names, rising = ["{threshold_1}"], {}
    for k in range(2, setting.categories - first + 1):
        rising[f"rising_{k}"] = (f"fmax({names[-1]}, {{threshold_{k}}})", "kept from crossing")
        names.append(f"{{rising_{k}}}" if "bcs" in setting.given else f"{{threshold_{k}}}")
    distances = [_distance(setting, name) for name in names]
    terms = [StanTerm(logs["log_p"].format(distances[0]), "each", in_category(first))]
    for k, below in enumerate(distances, 1):
        rows = in_category(first + k)
        if k < len(distances):
            terms += [
                StanTerm(f"cumulative_between({below}, {distances[k]})", "each", rows & lower)
            ]
        terms += [StanTerm(logs["log_q"].format(below), "each", rows & last)]
    return StanLaw(tuple(terms), locals=rising)


def _hurdle_cumulative_in_stan(setting: StanContext) -> StanLaw:
    law, (at_hurdle, beyond) = _cumulative_in_stan(setting, first=2), setting.logs("hu")
    hurdle = StanTerm(at_hurdle, "each", in_category(1)), StanTerm(beyond, "each", _above(1))
    return replace(law, terms=(*hurdle, *law.terms))


def _in_sequence_in_stan(continuing: bool, setting: StanContext) -> StanLaw:
    """A row passes each threshold below its category, and stops at the next if there is one."""
    logs, (_, lower) = _link_logs(setting), _at_top(setting)
    stop, go_on = (logs["log_q"], logs["log_p"]) if continuing else (logs["log_p"], logs["log_q"])

    def terms() -> Iterator[StanTerm]:
        for k in range(1, setting.categories):
            ends = f"{{threshold_{k}}}", "{eta}"
            distance = _distance(setting, *(ends[::-1] if continuing else ends))
            yield StanTerm(stop.format(distance), "each", in_category(k) & lower)
            yield StanTerm(go_on.format(distance), "each", _above(k))

    return StanLaw(tuple(terms()))


def _adjacent_in_stan(setting: StanContext) -> StanLaw:
    """The log odds of each category against the one before add up to those against the first."""
    logs, odds, terms = _link_logs(setting), dict[str, tuple[str, str]](), []
    for code in range(2, setting.categories + 1):
        step = _distance(setting, "{eta}", f"{{threshold_{code - 1}}}")
        if setting.link is not logit:
            step = f"{logs['log_p'].format(step)} - {logs['log_q'].format(step)}"
        so_far = f"{{odds_{code - 1}}} + {step}" if odds else step
        odds[f"odds_{code}"] = (so_far, f"log odds of category {code} against the first")
        ending = RowSet(f"of_{code}", f"with {code} categories", partial(_ends_at, setting, code))
        total = log_total([f"{{{name}}}" for name in odds])
        terms += [
            StanTerm(f"{{odds_{code}}}", "each", in_category(code)),
            StanTerm(f"-{total}", "each", ending),
        ]
    return StanLaw(tuple(terms), locals=odds)


def _ends_at(setting: StanContext, code: int, columns: Columns) -> np.ndarray:
    return _last(setting, columns) == code


cumulative = Family(
    "cumulative",
    CATEGORIES,
    (_LATENT, _DISC),
    _cumulative_in_stan,
    _cumulative,
    response="ordinal",
    thresholds="ordered",
)
sratio = replace(
    cumulative,
    name="sratio",
    stan=partial(_in_sequence_in_stan, False),
    law=_stopping_ratio,
    thresholds="vector",
)
cratio = replace(
    sratio, name="cratio", stan=partial(_in_sequence_in_stan, True), law=_continuation_ratio
)
acat = replace(sratio, name="acat", stan=_adjacent_in_stan, law=_adjacent)
hurdle_cumulative = replace(
    cumulative,
    name="hurdle_cumulative",
    parameters=(_LATENT, _HU, _DISC),
    stan=_hurdle_cumulative_in_stan,
    law=_hurdle_cumulative,
)

FAMILIES = (cumulative, sratio, cratio, acat, hurdle_cumulative)
