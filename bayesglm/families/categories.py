"""The family for categories with no order, which are coded 1 to K, and its log odds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from bayesglm.families.family import Family, FamilyParameter, Values
from bayesglm.families.laws import Categorical, Law
from bayesglm.families.links import logit
from bayesglm.families.stan_laws import RowSet, StanContext, StanLaw, StanTerm
from bayesglm.families.support import REAL, Support

CATEGORIES = Support("categories", 1, closed=(True, False), whole=True)
# The linear predictor is itself the parameter, so "logit" names the model and maps nothing.
_LOG_ODDS = replace(logit, apply=np.asarray, inverse=np.asarray, stan="{}")


def in_category(code: int) -> RowSet:
    return RowSet(f"in_{code}", f"in category {code}", lambda columns: columns["y"] == code)


def log_shares(odds: np.ndarray) -> np.ndarray:
    """The log of the softmax over the last axis."""
    odds = odds - odds.max(axis=-1, keepdims=True)
    return odds - np.log(np.exp(odds).sum(axis=-1, keepdims=True))


def log_total(odds: Sequence[str]) -> str:
    """Stan for the log of the sum of some odds, given as logs, and the reference's 1."""
    return reduce("log_sum_exp({}, {})".format, odds[1:], f"log1p_exp({odds[0]})")


def predicted_codes(family: Family) -> list[int]:
    """The codes of the categories that have log odds of their own."""
    return [int(p.name.removeprefix("mu")) for p in family.parameters if p.is_main]


def reference_code(family: Family) -> int:
    codes = predicted_codes(family)
    return next(code for code in range(1, len(codes) + 2) if code not in codes)


class LogOdds:
    """The log odds of each category against a reference, each with its own copy of the formula.

    `reference` is that category's code.
    """

    def __init__(self, levels: tuple[str, ...], reference: int) -> None:
        self.levels, self.codes = levels, range(1, len(levels) + 1)
        self.names = {k: f"mu{k}" for k in self.codes if k != reference}

    @property
    def parameters(self) -> tuple[FamilyParameter, ...]:
        shared = FamilyParameter("mu", REAL, (_LOG_ODDS,), "log odds", is_main=True)
        return tuple(
            replace(shared, name=name, label=f"mu{self.levels[code - 1]}")
            for code, name in self.names.items()
        )

    def log_chances(self, p: Values) -> np.ndarray:
        odds = [p[self.names[k]] if k in self.names else 0.0 for k in self.codes]
        return log_shares(np.stack(np.broadcast_arrays(*odds), axis=-1))

    @property
    def stan(self) -> dict[int, str]:
        """Their placeholders, by code."""
        return {code: f"{{{name}}}" for code, name in self.names.items()}

    @property
    def stan_log_total(self) -> str:
        return log_total(list(self.stan.values()))


def _categorical(levels: tuple[str, ...], reference: int = 1) -> Family:
    odds = LogOdds(levels, reference)

    def stan(_: StanContext) -> StanLaw:
        chosen = (StanTerm(text, "each", in_category(code)) for code, text in odds.stan.items())
        return StanLaw((*chosen, StanTerm(f"-{odds.stan_log_total}", "each")))

    def law(p: Values) -> Law:
        return Categorical(odds.log_chances(p))

    return Family(
        "categorical",
        CATEGORIES,
        odds.parameters,
        stan,
        law,
        response="nominal",
        for_levels=_categorical,
    )


FAMILIES = (_categorical(("1", "2")),)
