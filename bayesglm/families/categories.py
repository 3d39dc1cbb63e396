"""Families for ordered and unordered categories, which are coded 1 to K."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from bayesglm.families.family import (
    REAL,
    Columns,
    Family,
    Parameter,
    Rows,
    Setting,
    StanLaw,
    Support,
    Term,
    Values,
    mu,
)
from bayesglm.families.laws import Categorical, Law, log_diff_exp
from bayesglm.families.links import cloglog, logit, probit

_CATEGORIES = Support("categories", 1, closed=(True, False), whole=True)
_LATENT = replace(mu(REAL, logit, probit, cloglog), about="latent mean")


def _passing(p: Values) -> tuple[np.ndarray, np.ndarray]:
    """The log chances of stopping at or below each threshold, and of passing it."""
    return p.link.log_probabilities(p["thresholds"] - p["eta"][..., None])


def _padded(values: np.ndarray, before: float | None, after: float | None) -> np.ndarray:
    ends = [[] if x is None else [np.full((*values.shape[:-1], 1), x)] for x in (before, after)]
    return np.concatenate([*ends[0], values, *ends[1]], axis=-1)


def _cumulative(p: Values) -> Law:
    below, above = _passing(p)
    below, above = _padded(below, -np.inf, 0.0), _padded(above, 0.0, -np.inf)
    from_left = log_diff_exp(below[..., 1:], below[..., :-1])
    from_right = log_diff_exp(above[..., :-1], above[..., 1:])
    return Categorical(np.where(below[..., :-1] < -0.7, from_left, from_right))


def _stopping_ratio(p: Values) -> Law:
    stop, go_on = _passing(p)
    return Categorical(_padded(stop, None, 0.0) + _padded(go_on.cumsum(axis=-1), 0.0, None))


def _own_function(name: str, setting: Setting) -> StanLaw:
    assert setting.link and setting.link.stan_logs
    log_p, log_q = setting.link.stan_logs
    term = Term(f"{name}_lpmf({{y}} | {{eta}}, {{thresholds}})", "single")
    return StanLaw((term,), functions={name: {"log_p": log_p, "log_q": log_q}})


def _cumulative_in_stan(setting: Setting) -> StanLaw:
    if setting.link is logit:
        return StanLaw((Term("ordered_logistic_{lp}mf({y} | {eta}, {thresholds})"),))
    return _own_function("cumulative", setting)


cumulative = Family(
    "cumulative",
    _CATEGORIES,
    (_LATENT,),
    _cumulative_in_stan,
    _cumulative,
    response="ordinal",
    thresholds="ordered",
)
sratio = replace(
    cumulative,
    name="sratio",
    stan=partial(_own_function, "sratio"),
    law=_stopping_ratio,
    thresholds="vector",
)


def _is_category(code: int, columns: Columns) -> np.ndarray:
    return columns["y"] == code


def _categorical(levels: tuple[str, ...]) -> Family:
    """Log odds of each category against the first, each with its own copy of the formula."""
    codes = range(2, len(levels) + 1)
    # The linear predictor is itself the parameter, so "logit" names the model and maps nothing.
    log_odds = replace(logit, apply=np.asarray, inverse=np.asarray, stan="{}")
    parameters = tuple(
        Parameter(f"mu{k}", REAL, (log_odds,), "log odds", is_main=True, label=f"mu{level}")
        for k, level in zip(codes, levels[1:], strict=True)
    )

    def stan(_: Setting) -> StanLaw:
        chosen = (
            Term(
                f"{{mu{k}}}", "each", Rows(f"in_{k}", f"in category {k}", partial(_is_category, k))
            )
            for k in codes
        )
        total = reduce("log_sum_exp({}, {{mu{}}})".format, codes[1:], "log1p_exp({mu2})")
        return StanLaw((*chosen, Term(f"-{total}", "each")))

    def law(p: Values) -> Law:
        odds = np.stack(np.broadcast_arrays(0.0, *(p[f"mu{k}"] for k in codes)), axis=-1)
        odds = odds - odds.max(axis=-1, keepdims=True)
        return Categorical(odds - np.log(np.exp(odds).sum(axis=-1, keepdims=True)))

    return Family(
        "categorical",
        _CATEGORIES,
        parameters,
        stan,
        law,
        response="nominal",
        for_levels=_categorical,
    )


FAMILIES = (cumulative, sratio, _categorical(("1", "2")))
