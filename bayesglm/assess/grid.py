"""Reference grids: new rows that vary some predictors and hold the others at typical values."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesglm.errors import BayesGLMError, DataError, listed, suggest
from bayesglm.formula.nodes import Call, Expr, Name, unwrapped, walk
from bayesglm.formula.scope import kind_of
from bayesglm.formula.values import label
from bayesglm.spec import Design, Posterior, Spec
from bayesglm.terms.design import design_for, expressions, names_in, sides_of
from bayesglm.terms.groups import group_blocks
from bayesglm.terms.response import left_side

MAX_ROWS = 1_000_000
_FEW_VALUES = 10
# A numeric column inside one of these takes only the values that it was fitted to.
_DISCRETE = ("factor", "as.factor", "ordered", "as.ordered", "relevel", "C", "mo")

type Role = Literal["predictor", "offset", "trials", "addition", "group"]


@dataclass(frozen=True, eq=False)
class Variable:
    """A column that prediction reads, with its values in the rows that were fitted.

    Attributes
    ----------
    role
        `predictor` is in a population-level term of any parameter. `offset` covers `rate()` too,
        `addition` is in `se()` or `trunc()`, and `group` is only in group or time-series terms.
    levels
        A factor's values in the model's order. Empty for a number or a date.
    typical
        The first level, or the mean. For `trials(n)` it is 1.
    counts_trials
        Whether it must stay whole, as when the number of trials is also a predictor.
    """

    name: str
    role: Role
    column: pd.Series
    levels: tuple[Any, ...]
    typical: Any
    counts_trials: bool = False

    def span(self, points: int = 100) -> list[Any]:
        """Every level, or evenly spaced values over the observed range."""
        if self.levels:
            return list(self.levels)
        low, high = self.column.min(), self.column.max()
        return self._possible([low + (high - low) * k for k in np.linspace(0, 1, points)])

    def representative(self, most: int = _FEW_VALUES) -> list[Any]:
        """Every level or value if there are few, and else the mean and one sd either side."""
        if self.levels or self.column.nunique() <= most:
            return list(self.levels) or sorted(self.column.unique().tolist())
        mean, sd = _mean(self.column), self.column.std()
        # Beyond the observed range, a transform such as log(x) may be undefined.
        low, high = max(mean - sd, self.column.min()), min(mean + sd, self.column.max())
        return self._possible([low, mean, high])

    def _possible(self, values: list[Any]) -> list[Any]:
        return list(dict.fromkeys(map(round, values))) if self.counts_trials else values

    def checked(self, given: Any) -> list[Any]:
        """The user's value or values, as this column holds them."""
        many = pd.api.types.is_list_like(given) and not isinstance(given, Mapping)
        values = list(dict.fromkeys(map(self._checked, given if many else [given])))
        if not values:
            raise DataError(f"no value is given for {self.name!r}.")
        return values

    def _checked(self, value: Any) -> Any:
        if self.levels:
            known = {label(level): level for level in self.levels}
            if (text := label(value).strip()) not in known:
                hint = suggest(text, known, "levels")
                raise DataError(f"{self.name!r} has no level {value!r}. {hint}")
            return known[text]
        is_date = kind_of(self.column) == "date"
        try:
            return pd.Timestamp(value) if is_date else float(value)
        except (TypeError, ValueError):
            noun = "dates" if is_date else "numbers"
            raise DataError(f"{self.name!r} takes {noun}, not {value!r}.") from None


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of the values in `varied`, the last fastest, with `held` beside each.

    `table` is new data for any prediction method.
    """

    table: pd.DataFrame
    varied: dict[str, list[Any]]
    held: dict[str, Any]

    def design(self, spec: Spec) -> Design:
        """The rows' arrays, without group or time-series terms."""
        groups = [block.id for block in spec.varying if block.kind == "group"]
        return design_for(spec, self.table, skip=groups, series=False)


def variables(posterior: Posterior) -> dict[str, Variable]:
    """The columns that prediction reads, by name, the predictors first and in formula order."""
    spec, sides = posterior.spec, sides_of(posterior.spec)
    additions = left_side(spec.formula, spec.family)[1]
    terms = [node for side in sides.values() for term in side.fixed.terms for node in term]
    terms += [call for side in sides.values() for call in side.calls("s", "mo")]
    offsets: list[Expr] = [call for side in sides.values() for call in side.calls("offset")]
    everything = list(expressions(spec.formula, spec.family, sides, observed=False))
    places: dict[Role, list[Expr]] = {
        "predictor": terms,
        "offset": offsets + [additions[name] for name in ("rate",) if name in additions],
        "trials": [additions[name] for name in ("trials",) if name in additions],
        "addition": [additions[name] for name in ("se", "trunc") if name in additions],
        "group": everything,
    }
    factors = [f for block in group_blocks(sides) for _, term in block for f in term.factors]
    discrete = _discrete(everything) | {name.name for name in names_in(*factors)} - {
        name.name for name in names_in(*terms)
    }
    trials = _typical_trials(posterior, additions.get("trials"))
    found: dict[str, Variable] = {}
    for role, nodes in places.items():
        for name in (node.name for node in names_in(*nodes)):
            if name in posterior.table and name not in found:
                column = posterior.table[name]
                levels = _levels(column) if name in discrete or _is_labels(column) else ()
                if levels:
                    typical = levels[0]
                elif name in trials:
                    typical = trials[name] if role == "trials" else round(column.mean())
                else:
                    typical = column.median() if role == "addition" else _mean(column)
                found[name] = Variable(name, role, column, levels, typical, name in trials)
    return found


def _mean(column: pd.Series) -> Any:
    """A centred column's mean is rounding error, which a label would show as 3e-17."""
    mean = column.mean()
    return 0.0 if isinstance(mean, float) and abs(mean) < 1e-12 * column.abs().max() else mean


def _discrete(nodes: Iterable[Expr]) -> set[str]:
    calls = (c for node in nodes for c in walk(node) if isinstance(c, Call) and c.name in _DISCRETE)
    inner = (unwrapped(call.args[0] if call.args else dict(call.options)["x"]) for call in calls)
    return {node.name for node in inner if isinstance(node, Name)}


def _is_labels(column: pd.Series) -> bool:
    return kind_of(column) in ("category", "logical")


def _levels(column: pd.Series) -> tuple[Any, ...]:
    return tuple(column.drop_duplicates().sort_values().tolist())


def _typical_trials(posterior: Posterior, call: Call | None) -> dict[str, Any]:
    """One trial or, where an expression gives the trials, the values of a row that has some."""
    if call is None:
        return {}
    if isinstance(node := call.bind("x")["x"], Name):
        return {node.name: 1}
    row = posterior.table.iloc[int(posterior.design["trials"].argmax())]
    return {name.name: row[name.name] for name in names_in(node) if name.name in row}


def find(known: Mapping[str, Variable], name: Any) -> Variable:
    if not isinstance(name, str) or name not in known:
        hint = suggest(str(name), known, "predictors") or "It has none."
        raise BayesGLMError(f"the model has no predictor {name!r}. {hint}")
    return known[name]


def reference_grid(
    known: Mapping[str, Variable],
    varied: Mapping[str, Any],
    at: Mapping[str, Any] | None = None,
    average: Collection[str] = (),
) -> Grid:
    """Cross `varied` with the values in `at`, then with every level of the factors in `average`.

    Parameters
    ----------
    known
        From `variables`.
    varied
        Values by column. `at` overrides them, and `None` takes the representative ones.
    at
        The user's value or values for any column. One value holds the column there.
    """
    if not isinstance(at, Mapping | None):
        raise BayesGLMError("at maps columns to values, as in at={'age': [20, 40]}.")
    values = {}
    for name, given in {**varied, **(at or {})}.items():
        variable = find(known, name)
        values[name] = variable.representative() if given is None else variable.checked(given)
    values |= {name: list(known[name].levels) for name in average if name not in values}
    crossed = {name: some for name, some in values.items() if name in varied or len(some) > 1}
    held = {n: values.get(n, [v.typical])[0] for n, v in known.items() if n not in crossed}
    shape = [len(some) for some in crossed.values()]
    if (size := prod(shape)) > MAX_ROWS:
        raise BayesGLMError(
            f"crossing {listed(crossed)} makes {size:,} rows, and the limit is {MAX_ROWS:,}. "
            "Hold some of them at one value with at=."
        )
    columns = {
        name: _column(known[name], [value], np.zeros(size, int)) for name, value in held.items()
    }
    for k, (name, some) in enumerate(crossed.items()):
        picks = np.arange(size) // prod(shape[k + 1 :]) % shape[k]
        columns[name] = _column(known[name], some, picks)
    table = pd.DataFrame({name: columns[name] for name in (*crossed, *held)}, index=range(size))
    return Grid(table, crossed, held)


def _column(variable: Variable, values: list[Any], picks: np.ndarray) -> Any:
    dtype = variable.column.dtype if variable.levels else None
    return pd.Series(values, dtype=dtype).array.take(picks)
