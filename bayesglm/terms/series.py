"""Autocorrelation terms: which series each row is in, and at which step."""

import numpy as np
import pandas as pd

from bayesglm.errors import DataError, FormulaError, listed, rows
from bayesglm.families.family import Family
from bayesglm.formula.algebra import expand
from bayesglm.formula.nodes import Call, Constant, Expr, Name
from bayesglm.formula.scope import Scope, flag, kind_of
from bayesglm.formula.values import Factor
from bayesglm.spec import Autocorrelation, Coefficient, Varying
from bayesglm.spec.names import distinct
from bayesglm.terms.groups import find_levels, index_levels
from bayesglm.terms.parts import Parts

MAX_ORDER = 24
_MAX_STEP = 2**31 - 1
# Each row's place in the table before any row was dropped. It is the time where none is named.
POSITION = ".position"
_ORDERS = {"ar": ("p",), "ma": ("q",), "arma": ("p", "q")}


def series_arguments(call: Call) -> dict[str, Expr]:
    return call.bind("time", "gr", *_ORDERS[call.name], "cov", required=0)


def series_factors(call: Call) -> tuple[Expr, ...]:
    args = series_arguments(call)
    terms = expand(args["gr"]).terms if "gr" in args else ((),)
    if len(terms) != 1:
        raise FormulaError(f"gr in {call} should be a column, or columns joined by ':'.")
    return terms[0]


def add_series(parts: Parts, scope: Scope, call: Call, family: Family) -> None:
    """Residual autocorrelation where the family has residuals, and else a latent AR(1)."""
    args = series_arguments(call)
    orders = {k: scope.whole(args.get(k, Constant(1.0)), 0, MAX_ORDER) for k in _ORDERS[call.name]}
    cov = flag(args.get("cov", Constant(False)))
    structure = Autocorrelation(orders.get("p", 0), orders.get("q", 0), cov)
    _check_supported(call, structure, family)
    series, step = series_and_steps(scope, call)
    parts.columns |= {"series": series.codes, "step": step}
    _check_steps(scope, call, series.codes, step, structure.is_ar1)
    if family.residuals:
        parts.autocorrelation = structure
    else:
        _add_latent(parts, scope, call, series, step)


def series_and_steps(scope: Scope, call: Call) -> tuple[Factor, np.ndarray]:
    factors = [scope.factor(node) for node in series_factors(call)]
    everything = Factor(np.zeros(len(scope.table), dtype=int), ("",))
    codes, known, new = index_levels(scope, "series", factors or [everything])
    names = distinct(":".join(level) for level in known + new)
    return Factor(codes, tuple(names)), _steps(
        scope, series_arguments(call).get("time"), codes, call
    )


def _add_latent(parts: Parts, scope: Scope, call: Call, series: Factor, step: np.ndarray) -> None:
    id, coefs = parts.next_id(), (Coefficient("mu", "Intercept"),)
    levels = find_levels(parts, scope, id, "latent steps", [series, Factor.of(step)])
    parts.varying.append(Varying(id, "latent", str(call), coefs, levels))
    parts.columns[f"Z_{id}"] = np.ones((len(step), 1))


def _check_steps(
    scope: Scope, call: Call, series: np.ndarray, step: np.ndarray, allow_gaps: bool
) -> None:
    order = np.lexsort((step, series))
    gaps = np.where(np.diff(series[order]) == 0, np.diff(step[order]), 1)
    if (gaps == 0).any():
        where = rows(scope.table.index[order[1:][gaps == 0]])
        raise DataError(
            f"{call} has a time twice in one series, in {where}. "
            "Name the column that tells the series apart, as in ar(time, gr = subject)."
        )
    if not allow_gaps and (gaps > 1).any():
        where = rows(scope.table.index[order[1:][gaps > 1]])
        raise DataError(
            f"{call} needs consecutive steps, but one is missing before {where}. Use ar() with "
            "p = 1, which allows gaps, or start a new series after each gap with gr."
        )


def _check_supported(call: Call, structure: Autocorrelation, family: Family) -> None:
    if structure.p + structure.q == 0:
        raise FormulaError(f"{call} has order 0. Drop the term.")
    if family.response == "nominal":
        raise FormulaError(f"{call} is not supported for the {family.name} family.")
    if not family.residuals and not structure.is_ar1:
        raise FormulaError(
            f"{call} is not supported: the {family.name} family takes ar() with p = 1."
        )
    if structure.cov and family.residuals and not (structure.is_ar1 and family.is_normal):
        raise FormulaError(f"{call} is not supported: cov = TRUE is for gaussian AR(1) residuals.")


def _steps(scope: Scope, node: Expr | None, series: np.ndarray, call: Call) -> np.ndarray:
    """Whole steps since each series' first training time."""
    time = scope.table[POSITION].to_numpy(dtype=float) if node is None else _times(scope, node)
    first = pd.Series(time).groupby(series).min()
    origins = scope.remember("series origins", first.tolist)
    first.update(pd.Series(origins))
    elapsed = time - first.loc[series].to_numpy()
    order = np.lexsort((time, series))
    gaps = np.diff(time[order])[np.diff(series[order]) == 0]
    size = scope.remember("step size", lambda: 1.0 if node is None else _step_size(gaps))
    steps = elapsed / size
    if (uneven := (np.abs(steps - steps.round()) > 0.01) | (np.abs(steps) > _MAX_STEP)).any():
        raise DataError(
            f"{call} needs times that are whole steps apart. The step is {size:.6g}, which does "
            f"not fit {rows(scope.table.index[uneven])}. Round {node} to a common step, or number "
            "the occasions."
        )
    return steps.round().astype(int)


def _times(scope: Scope, node: Expr) -> np.ndarray:
    value = scope.value(node)
    if isinstance(value, Factor):
        if value.contrast != "poly" and f"steps of {node}" not in scope.memory:
            raise DataError(
                f"the time {node} is text, such as {listed(value.levels[:3])}, which has no sure "
                "order or spacing. Use numbers, dates or a pd.Categorical with ordered=True."
            )
        levels = tuple(scope.remember(f"steps of {node}", lambda: list(value.levels)))
        codes = value.with_levels(levels).codes
        if (codes < 0).any():
            raise DataError(f"the time {node} has new labels. Its labels are {listed(levels)}.")
        return codes.astype(float)
    if (
        isinstance(node, Name)
        and node.name in scope.table
        and kind_of(scope.table[node.name]) == "date"
    ):
        dates = scope.table[node.name].dt
        months = (12.0 * dates.year + dates.month).to_numpy()
        # Months differ in length, yet monthly and yearly dates are evenly spaced.
        aligned = bool(dates.day.nunique() == 1 or dates.is_month_end.all())
        if scope.remember("monthly", lambda: aligned and len(np.unique(months)) > 1):
            return months
    return scope.vector(node)


def _step_size(gaps: np.ndarray) -> float:
    """The smallest gap or, if others are not multiples of it, their common whole divisor."""
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return 1.0
    if np.all(gaps == gaps.round()) and gaps.max() < 2**63:
        return float(np.gcd.reduce(gaps.astype(int)))
    return float(gaps.sum() / np.round(gaps / gaps.min()).sum())
