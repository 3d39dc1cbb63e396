"""What a response addition offers. Each wraps the family's law in NumPy and in Stan."""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from bayesglm.core import Design, Spec
from bayesglm.errors import DataError, rows
from bayesglm.families.family import Family, Values
from bayesglm.families.laws import Law
from bayesglm.families.stan_laws import RowSet
from bayesglm.formula.nodes import Call, Expr
from bayesglm.formula.scope import Scope
from bayesglm.stan.program import Fragment
from bayesglm.stan.variables import StanVariable

if TYPE_CHECKING:
    from bayesglm.textbook.statements import Writer

LARGEST_COUNT = 2**31 - 2

type Arrays = dict[str, np.ndarray]


class Rule(NamedTuple):
    """Which rows' responses keep a rule, and the rule in words."""

    kept: np.ndarray
    words: str
    remedy: str = ""


class Addition:
    """A call after `|` on the left of a formula. Its methods act wherever its arrays are."""

    name: str
    arrays: tuple[str, ...]
    # How a reference grid holds its columns: see `report/grid.py`.
    role: Literal["offset", "trials", "addition", "factor"] | None = None
    # Whether it describes an observed value, so that predicting a new one does not need it.
    of_the_observation = False
    # What speed devices may assume with it: that a normal likelihood stays normal in its mean, that
    # it is still one sum of squares, and that counts with the same predictors can be summed.
    keeps_normal = keeps_squares = keeps_sums = False

    def suits(self, family: Family) -> bool:
        raise NotImplementedError

    def read(self, scope: Scope, call: Call) -> Arrays:
        raise NotImplementedError

    def implied(self, response: Expr) -> Call:
        """What stands in for it where a family `needs` it and the formula has none."""
        raise NotImplementedError

    def needs(self, call: Call) -> tuple[Expr, Expr | None]:
        """What must have a value in every row, and what may be missing in some."""
        return call, None

    def with_response(self, arrays: Arrays) -> Arrays:
        """Its arrays and the others, once `y` is among them."""
        return arrays

    def rules(self, arrays: Arrays, family: Family) -> Iterable[Rule]:
        return ()

    def fixes(self, call: Call, modelled: Collection[str]) -> Mapping[str, float]:
        """Family parameters that it holds at a value."""
        return {}

    # In NumPy

    def values(self, values: Values, family: Family, design: Design) -> None:
        """Change the family's parameters in place."""

    def law(self, law: Law, design: Design) -> Law:
        return law

    def log_lik(self, terms: np.ndarray, law: Law, design: Design) -> np.ndarray:
        return terms

    # In Stan

    def stan_data(self, design: Design) -> Iterable[Fragment]:
        return ()

    def stan_values(self, variables: dict[str, StanVariable], spec: Spec) -> None:
        """Change what the placeholders of the family's terms stand for, in place."""

    def stan_rows(self, design: Design) -> RowSet | None:
        """The rows that get the family's density, if not all do."""
        return None

    def stan_statements(self, writer: "Writer", family: Family) -> None:
        """Add further terms to the likelihood."""


def column(name: str, type: str, about: str, values: np.ndarray) -> Fragment:
    """Stan data with a value for each row."""
    return Fragment(
        "additions/column", {"name": name, "type": type, "about": about}, {name: values}
    )


def check(scope: Scope, node: Expr, values: np.ndarray, rule: Rule) -> None:
    """Refuse values that break a rule, naming their rows."""
    if not rule.kept.all():
        bad = np.flatnonzero(~rule.kept)
        first = values[bad[0]] if values.dtype == object else f"{values[bad[0]]:.12g}"
        count = "1 other value" if len(bad) == 1 else f"{len(bad)} other values"
        raise DataError(
            f"{rule.words}, but '{node}' has {count} (the first is {first}), in "
            f"{rows(scope.table.index[bad])}. {rule.remedy or 'Correct or drop those rows.'}"
        )


def positive(scope: Scope, name: str, node: Expr) -> Arrays:
    values = scope.vector(node)
    check(scope, node, values, Rule(values > 0, f"{name}() needs numbers above 0"))
    return {name: values}
