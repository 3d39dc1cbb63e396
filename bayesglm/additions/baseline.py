"""`bhaz(gr, df)`: a Cox model's strata, and the time that each of its rows is at risk."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesglm.additions.addition import Addition, Arrays, Rule
from bayesglm.core import Design
from bayesglm.errors import DataError
from bayesglm.families.family import Family
from bayesglm.families.stan_laws import RowSet, StanTerm
from bayesglm.formula.nodes import Call, Expr, Name
from bayesglm.formula.scope import Scope
from bayesglm.formula.values import Factor

if TYPE_CHECKING:
    from bayesglm.textbook.statements import Writer

MAX_STRATA = 50
# For each integral of the hazard, its term in the log-likelihood and the rows that have one.
_TERMS = {
    "cbhaz": ("-{mu} .* {cbhaz}", "that have weight"),
    "cbhaz_range": ("log1m_exp(-{mu} .* {cbhaz_range})", "whose event lies in a range"),
    "cbhaz_window": ("-log1m_exp(-{mu} .* {cbhaz_window})", "that have an upper bound"),
}


class BaselineHazard(Addition):
    """The baseline itself is a term."""

    name, arrays, role = "bhaz", ("stratum",), "factor"

    def suits(self, family: Family) -> bool:
        return self.name in family.needs

    def implied(self, response: Expr) -> Call:
        return Call(Name(self.name), ())

    def read(self, scope: Scope, call: Call) -> Arrays:
        found = strata(scope, call)
        return {"stratum": np.zeros(len(scope.table), dtype=int) if found is None else found.codes}

    def rules(self, arrays: Arrays, family: Family) -> Iterator[Rule]:
        at_zero = (arrays["y"] == 0) & np.isneginf(arrays.get("low", 0.0))
        yield Rule(~at_zero, "a left-censored time must be above 0")

    def stan_statements(self, writer: "Writer", family: Family) -> None:
        for name, (_, end) in spans(writer.design).items():
            text, about = _TERMS[name]
            chosen = writer.design.counted & np.isfinite(end)
            writer.term(StanTerm(text, "each"), _row_set(name, about, chosen))


def _row_set(name: str, about: str, chosen: np.ndarray) -> RowSet:
    return RowSet(name, about, lambda _: chosen)


def arguments(call: Call) -> dict[str, Expr]:
    return call.bind("gr", "df", "degree", "knots", "Boundary.knots", "intercept", required=0)


def strata(scope: Scope, call: Call) -> Factor | None:
    if (node := arguments(call).get("gr")) is None:
        return None
    factor = scope.factor(node)
    levels = scope.remember("strata", factor.observed)
    if not 2 <= len(levels) <= MAX_STRATA:
        remedy = f"Give them a frailty instead: (1 | {node})." if len(levels) > 1 else "Drop gr."
        raise DataError(
            f"bhaz() takes 2 to {MAX_STRATA} strata, but {node} has {len(levels):,}. {remedy}"
        )
    return scope.recoded(node, factor, levels)


def spans(design: Design) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The ends of each integral of the hazard. An endless one has no term in the likelihood."""
    entry = np.maximum(design.columns.get("lb", np.zeros(len(design))), 0)
    end, known = design.columns.get("ub", np.full(len(design), np.inf)), design.known
    survived = np.maximum(known.low, entry)
    return {
        "cbhaz": (entry, survived),
        "cbhaz_range": (survived, np.where(known.censored, np.minimum(known.high, end), np.inf)),
        "cbhaz_window": (entry, end),
    }
