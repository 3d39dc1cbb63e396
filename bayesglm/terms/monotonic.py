"""Monotonic effects, `mo(x)`."""

import numpy as np

from bayesglm.errors import DataError, rows
from bayesglm.formula.nodes import Call
from bayesglm.formula.scope import Scope
from bayesglm.formula.values import Factor
from bayesglm.spec import Monotonic
from bayesglm.terms.columns import brms_name, check_size
from bayesglm.terms.parts import Parts

MAX_STEPS = 200


def add_monotonic(parts: Parts, scope: Scope, call: Call) -> Monotonic:
    node = call.bind("x")["x"]
    value = scope.value(node)
    need = f"{call} needs whole numbers or a pd.Categorical with ordered=True"
    if isinstance(value, Factor):
        factor = scope.known(node, value)
        if factor.contrast != "poly":
            raise DataError(f"{need}, but {node} has labels in no stated order.")
        x = factor.codes
    else:
        x = scope.vector(node)
    low, high = scope.remember(str(call), lambda: [float(x.min()), float(x.max())])
    if (bad := (x != np.floor(x)) | (x < low) | (x > high)).any():
        where = rows(scope.table.index[bad])
        raise DataError(f"{need}, from {low:g} to {high:g}. {node} has other values in {where}.")
    steps = int(high - low)
    if not 2 <= steps <= MAX_STEPS:
        raise DataError(
            f"{call} needs 3 to {MAX_STEPS + 1} levels. Use {node} as an ordinary term."
        )
    check_size(len(x), steps, parts.cells)
    term = Monotonic(parts.next_id(), "mo" + brms_name(node), steps)
    parts.columns[f"Xmo_{term.id}"] = ((x - low)[:, None] > np.arange(steps)).astype(float)
    return term
