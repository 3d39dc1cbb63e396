"""Penalised smooths, `s(x)`: unpenalised columns, and a block of effects with one sd."""

from typing import Any

import numpy as np
from formulae.transforms import CyclicCubicSpline, NaturalCubicSpline, ThinPlateRegressionSpline
from scipy.interpolate import CubicSpline

from bayesglm.errors import DataError, FormulaError, listed
from bayesglm.formula.functions import MAX_BASIS
from bayesglm.formula.nodes import Call, Constant, Expr
from bayesglm.formula.scope import Scope, constant, number
from bayesglm.formula.values import Basis, Factor
from bayesglm.spec import Coefficient, Varying
from bayesglm.terms.columns import brms_name, check_size
from bayesglm.terms.parts import Parts

_BASES = ("tp", "cr", "cc")


def smooth_arguments(call: Call) -> dict[str, Expr]:
    if len(call.args) > 1:
        raise FormulaError(f"{call}: a smooth of several variables is not supported.")
    return call.bind("x", "k", "bs", "by")


def add_smooth(parts: Parts, scope: Scope, dpar: str, call: Call) -> dict[str, np.ndarray]:
    """Add the penalised blocks, and return the unpenalised columns by name."""
    args = smooth_arguments(call)
    x = scope.vector(args["x"])
    spline = scope.remember(str(call), lambda: _learn(scope, call, args, x))
    stem = "s" + brms_name(args["x"])
    copies, free = _copies(parts, scope, args.get("by"), spline, x)
    unpenalised: dict[str, np.ndarray] = {}
    for ending, columns in copies.items():
        id = parts.next_id()
        levels = tuple((str(k + 1),) for k in range(columns.shape[1] - free))
        coefs = (Coefficient(dpar, f"{stem}{ending}_1"),)
        parts.varying.append(Varying(id, "smooth", str(call), coefs, levels))
        parts.columns[f"Z_{id}"] = columns[:, free:]
        name = f"{stem}:{ending}" if ending else stem
        unpenalised |= {f"{name}_{k + 1}": columns[:, k] for k in range(free)}
    return unpenalised


def _copies(
    parts: Parts, scope: Scope, node: Expr | None, spline: dict[str, Any], x: np.ndarray
) -> tuple[dict[str, np.ndarray], int]:
    """The basis for each level of `by`, and how many of its first columns are unpenalised."""
    by = None if node is None else scope.variable(node)
    count = len(by.levels) if isinstance(by, Factor) else 1
    check_size(len(x), count * len(spline["values"][0]), parts.cells)
    basis, free = _evaluate(spline, x), spline["free"]
    if node is None or by is None:
        return {"": basis}, free
    if isinstance(by, Basis):
        raise FormulaError(f"by = {node} should be a factor or a numeric column.")
    if isinstance(by, Factor):
        # As in mgcv, an ordered factor has no smooth for its first level.
        levels = list(enumerate(by.levels))[int(by.contrast == "poly") :]
        return {brms_name(node) + v: basis * (by.codes == k)[:, None] for k, v in levels}, free
    # The constant belongs to the smooth here, since it multiplies `by`.
    return {brms_name(node): np.c_[np.ones(len(x)), basis] * by[:, None]}, free + 1


def _learn(scope: Scope, call: Call, args: dict[str, Expr], x: np.ndarray) -> dict[str, Any]:
    """formulae's basis, kept as its values at the knots: a cubic spline is fixed by those."""
    kind = constant(args.get("bs", Constant("tp")))
    if kind not in _BASES:
        raise FormulaError(f"the basis of {call} is not supported. bs takes {listed(_BASES)}.")
    distinct = np.unique(x)
    default = "k" not in args or number(args["k"]) == -1
    k = 10 if default else scope.whole(args["k"], 3, MAX_BASIS)
    if len(distinct) < k:
        raise DataError(
            f"{call} has k = {k} basis functions, but {args['x']} has only {len(distinct)} "
            "different values. Lower k, or use a linear term."
        )
    # The bases are built on [0, 1], so that they do not depend on the units of x.
    low, width = distinct[0], distinct[-1] - distinct[0]
    check_size(len(x), k)
    try:
        knots, values, free = _at_knots(kind, k, (distinct - low) / width)
    except ValueError as error:
        raise DataError(f"cannot build {call}: {error}. Try a smaller k.") from None
    state = {"knots": low + width * knots, "values": values, "cyclic": kind == "cc", "free": free}
    rows = _evaluate(state, x)
    values, rows = values - rows.mean(axis=0), rows - rows.mean(axis=0)
    # Each part has unit size, so that its coefficient or sd is in the response's units.
    values[:, :free] /= rows[:, :free].std(axis=0)
    values[:, free:] /= np.sqrt(rows[:, free:].var(axis=0).sum())
    return state | {"knots": state["knots"].tolist(), "values": values.tolist()}


def _at_knots(kind: str, k: int, distinct: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Knots in [0, 1], the basis there, and how many of its first columns are unpenalised."""
    knots = np.quantile(distinct, np.linspace(0, 1, k))
    if kind == "tp":
        spline, knots = ThinPlateRegressionSpline(), _evenly(distinct, MAX_BASIS)
        spline(knots, df=k - 1)
    elif kind == "cr":
        spline = NaturalCubicSpline()
        spline(knots, knots=knots[1:-1])
    else:
        spline = CyclicCubicSpline()
        spline(knots, period=1.0, knots=knots[1:-1], lower_bound=0.0)
    values = spline.to_random(spline.eval(knots))
    if kind == "cc":
        values[-1] = values[0]
    return knots, values, spline.null_space_dimension


def _evenly(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.unique(np.linspace(0, len(values) - 1, most).round().astype(int))]


def _evaluate(state: dict[str, Any], x: np.ndarray) -> np.ndarray:
    knots = np.asarray(state["knots"])
    knots, x = ((v - knots[0]) / (knots[-1] - knots[0]) for v in (knots, x))
    spline = CubicSpline(
        knots, state["values"], bc_type="periodic" if state["cyclic"] else "natural"
    )
    inside = x if state["cyclic"] else np.clip(x, 0, 1)
    return spline(inside) + (x - inside)[:, None] * spline(inside, 1)
