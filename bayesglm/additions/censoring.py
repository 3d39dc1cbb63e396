"""`cens(kind, y2)`: some responses are known only to lie below, above or between limits."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesglm.additions.addition import Addition, Arrays, Rule, check
from bayesglm.additions.truncation import confined_in_stan
from bayesglm.core import Design
from bayesglm.errors import FormulaError
from bayesglm.families.family import Family
from bayesglm.families.known import INTERVAL, LEFT, OBSERVED, RIGHT, Known
from bayesglm.families.laws import Law
from bayesglm.families.stan_laws import RowSet
from bayesglm.formula.nodes import Call, Expr, names_in
from bayesglm.formula.scope import Scope
from bayesglm.formula.values import Factor, label

if TYPE_CHECKING:
    from bayesglm.textbook.statements import Writer

_KINDS = {
    **dict.fromkeys(("left", "-1"), LEFT),
    **dict.fromkeys(("none", "0", "false"), OBSERVED),
    **dict.fromkeys(("right", "1", "true"), RIGHT),
    **dict.fromkeys(("interval", "2"), INTERVAL),
}
_UNREADABLE = 9


class Censoring(Addition):
    """It gives each row the range that its response lies in, which is all that other code sees."""

    name, arrays = "cens", ("low", "high")
    of_the_observation = True

    def suits(self, family: Family) -> bool:
        return family.has_tails

    def needs(self, call: Call) -> tuple[Expr, Expr | None]:
        args = call.bind("x", "y2")
        return args["x"], args.get("y2")

    def read(self, scope: Scope, call: Call) -> Arrays:
        """The ends of each range, with NaN for an end that is the response itself."""
        node, end = self.needs(call)
        if np.isscalar(kind := scope.value(node)):
            factor = Factor(np.zeros(len(scope.table), dtype=int), (label(kind),))
        else:
            factor = scope.factor(node)
        kinds = np.array([_KINDS.get(x.lower(), _UNREADABLE) for x in factor.levels])[factor.codes]
        words = "cens() takes 'left', 'none', 'right' and 'interval', or -1, 0, 1 and 2"
        check(scope, node, factor.labels, Rule(kinds != _UNREADABLE, words))
        high = np.where(kinds == RIGHT, np.inf, np.nan)
        if (within := kinds == INTERVAL).any():
            if end is None:
                raise _no_upper_ends(node, factor)
            # The other rows need no upper end, so theirs may be missing.
            ends = Scope(scope.table[within], scope.memory)
            read = [name.name for name in names_in(end) if name.name in ends.table]
            given = ends.table[read].notna().all(axis=1).to_numpy()
            check(ends, end, high[within], Rule(given, "each interval needs an upper end"))
            high[within] = ends.vector(end, infinite=True)
        return {"low": np.where(kinds == LEFT, -np.inf, np.nan), "high": high}

    def rules(self, arrays: Arrays, family: Family) -> Iterator[Rule]:
        y, support = arrays["y"], family.support
        left, has_end = np.isneginf(arrays["low"]), ~np.isnan(arrays["high"])
        top = np.minimum(arrays.get("ub", np.inf), arrays.get("trials", support.upper))
        yield Rule(~has_end | (y < top), "a censored value must leave room above it")
        # A bound has a probability of its own only for counts, and at a mixture's 0.
        at_bound = (y == arrays.get("lb", np.nan)) & (y != support.lower) & (not support.whole)
        yield Rule(~(left & at_bound), "a left-censored value must leave room below it")
        yield Rule(~has_end | (arrays["high"] > y), "an interval's y2 must be above its start")

    def with_response(self, arrays: Arrays) -> Arrays:
        ends = {
            end: np.where(np.isnan(arrays[end]), arrays["y"], arrays[end]) for end in self.arrays
        }
        return arrays | ends

    def log_lik(self, terms: np.ndarray, law: Law, design: Design) -> np.ndarray:
        known = design.known
        return (
            np.where(known.censored, law.log_between(*known), terms)
            if known.censored.any()
            else terms
        )

    def stan_rows(self, design: Design) -> RowSet:
        return RowSet("observed", "that are not censored", lambda rows: ~Known.of(rows).censored)

    def stan_statements(self, writer: "Writer", family: Family) -> None:
        """Multiply by the chance of each censored row's range, as far as it is possible."""
        design, (low, high) = writer.design, confined_in_stan(writer.design, family)
        low, high = np.maximum(low, design["low"]), np.minimum(high, design["high"])
        censored = design.counted & design.known.censored
        writer.ranges("censored", "", censored, family.support, low=low, high=high)


def _no_upper_ends(node: Expr, factor: Factor) -> FormulaError:
    if set(factor.observed()) == {"1", "2"}:
        return FormulaError(
            f"{node} holds 1 and 2, which cens() reads as right-censored and within an "
            "interval. If 1 is censored and 2 is an event, as in R's survival package, write "
            f"cens({node} == 1). For intervals, give their upper ends: cens({node}, y2)."
        )
    return FormulaError(f"intervals need their upper ends: write cens({node}, y2).")
