"""The columns of a model matrix, coded and named as brms does."""

from collections import Counter
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from formulae.categorical import Sum, Treatment
from formulae.transforms import Polynomial

from bayesglm.errors import DataError, FormulaError
from bayesglm.formula.algebra import Terms
from bayesglm.formula.nodes import Expr, Name
from bayesglm.formula.scope import Scope
from bayesglm.formula.values import Basis, Factor
from bayesglm.spec.names import distinct

MAX_COLUMNS = 5_000
MAX_CELLS = 500_000_000

_RENAMED = str.maketrans(
    dict.fromkeys(" ()[],\"'?`", "")
    | {"+": "P", "-": "M", "*": "MU", "/": "D", "^": "E", "=": "EQ", "$": "USD"}
)


def brms_name(node: Expr) -> str:
    """`IxE2` for `I(x^2)`. A column keeps its own name."""
    return node.name if isinstance(node, Name) else str(node).translate(_RENAMED)


class _Coded(NamedTuple):
    node: Expr
    value: np.ndarray | Factor | Basis
    every_level: bool

    @property
    def width(self) -> int:
        if isinstance(self.value, Factor):
            return len(self.value.levels) - (not self.every_level)
        return self.value.matrix.shape[1] if isinstance(self.value, Basis) else 1

    def columns(self) -> tuple[list[str], np.ndarray]:
        if isinstance(self.value, Factor):
            endings, coding = _contrasts(self.value, self.every_level)
            return endings, coding[self.value.codes]
        if isinstance(self.value, Basis):
            return [str(k + 1) for k in range(self.width)], self.value.matrix
        return [""], self.value[:, None]


def model_matrix(scope: Scope, terms: Terms) -> tuple[list[str], np.ndarray]:
    """The names and values of the terms' columns, without the intercept's."""
    coded = _code(scope, terms)
    width = sum(prod(variable.width for variable in term) for term in coded)
    check_size(len(scope.table), width)
    matrix = np.empty((len(scope.table), width), order="F")
    short: list[str] = []
    full: list[str] = []
    for term in coded:
        endings, values = zip(*(variable.columns() for variable in term), strict=True)
        # The first variable varies fastest.
        for backwards in product(*(range(len(e)) for e in reversed(endings))):
            picks = list(zip(term, endings, values, reversed(backwards), strict=True))
            matrix[:, len(short)] = prod(value[:, k] for *_, value, k in picks)
            parts = [(variable.node, ending[k]) for variable, ending, _, k in picks]
            short.append(":".join(brms_name(n) + e.translate(_RENAMED) for n, e in parts))
            full.append(":".join(f"{n}[{e}]" if e else str(n) for n, e in parts))
    # Where brms's names clash, spell the columns out.
    counts = Counter([*short, "Intercept"])
    names = [a if counts[a] == 1 else b for a, b in zip(short, full, strict=True)]
    return distinct(names), matrix


def check_size(rows: int, width: int) -> None:
    if width > MAX_COLUMNS or rows * width > MAX_CELLS:
        raise FormulaError(
            f"the terms expand to {width:,} columns by {rows:,} rows. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Use fewer interactions, or make a "
            "factor with many levels a group term, as in (1 | g)."
        )


def _code(scope: Scope, terms: Terms) -> list[list[_Coded]]:
    """R's rule: a factor loses a level where the rest of its term is already in the model."""
    values = {node: scope.variable(node) for node in dict.fromkeys(sum(terms.terms, ()))}
    spans_intercept = terms.intercept
    earlier: dict[frozenset[Expr], None] = {frozenset(): None}
    coded = []
    for term in terms.terms:
        variables, whole = [], frozenset(term)
        for node in term:
            value, every_level = values[node], False
            if isinstance(value, Factor):
                if len(value.levels) < 2:
                    raise DataError(
                        f"{node} has the single level {value.levels[0]!r} in the rows used, so it "
                        "has no effect to estimate. Drop it from the formula."
                    )
                rest = whole - {node}
                covered = rest in earlier or any(rest <= other for other in earlier)
                every_level, spans_intercept = not (covered and spans_intercept), True
            variables.append(_Coded(node, value, every_level))
        earlier[whole] = None
        coded.append(variables)
    return coded


def _contrasts(factor: Factor, every_level: bool) -> tuple[list[str], np.ndarray]:
    levels = list(factor.levels)
    if every_level:
        coding = Treatment().code_with_intercept(levels)
    elif factor.contrast == "treatment":
        coding = Treatment().code_without_intercept(levels)
    elif factor.contrast == "sum":
        return [str(k) for k in range(1, len(levels))], Sum().code_without_intercept(levels).matrix
    else:
        if len(levels) > 30:
            raise DataError(
                f"an ordered factor with {len(levels)} levels is too long for polynomial "
                "contrasts. Make it unordered, or use mo()."
            )
        endings = [".L", ".Q", ".C", *(f"^{k}" for k in range(4, len(levels)))]
        return endings[: len(levels) - 1], Polynomial()(np.arange(len(levels)), len(levels) - 1)
    return coding.labels, coding.matrix.astype(np.int8)
