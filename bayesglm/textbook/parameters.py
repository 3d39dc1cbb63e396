"""Fragments that declare the parameters."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayesglm.core import Parameter, Spec
from bayesglm.errors import listed
from bayesglm.stan.program import Fragment, literal
from bayesglm.textbook.layout import Declaration, Layout

_TYPES = {"real": "real", "correlation": "cholesky_factor_corr"}


def declarations(
    spec: Spec,
    layout: Layout,
    from_free: bool,
    shown: bool = False,
    between: Sequence[Fragment] = (),
) -> Iterator[Fragment]:
    """With `from_free`, parameters are read from the vector `free` and are not sampled directly.

    Any fragments `between` come after the hyperparameters, and before the coefficients.
    """
    later = [one for one in spec.parameters if between and one.is_location]
    for parameter in (one for one in spec.parameters if one not in later):
        yield from _whole(parameter, layout, from_free, shown)
    yield from between
    for parameter in later:
        yield from _whole(parameter, layout, from_free, shown)
    for parameter, level in layout.levelled if from_free else ():
        moved = [f"{level.name}[{k + 1}]" for k in level.positions] or [level.name]
        yield Fragment(
            "textbook/level", {"name": parameter.name, "levels": moved, "sign": level.sign}
        )


def _whole(
    parameter: Parameter, layout: Layout, from_free: bool, shown: bool
) -> Iterator[Fragment]:
    parts = layout.declarations[parameter.name]
    yield from (_declaration(part, layout, from_free, shown) for part in parts)
    if len(parts) > 1:
        places = {part.name: np.array(part.positions) + 1 for part in parts}
        data: dict[str, Any] = {f"in_{name}": at for name, at in places.items()}
        data[f"K_{parameter.name}"] = parameter.size
        context = {"parameter": parameter, "places": places}
        yield Fragment("textbook/joined", context, {} if shown else data)


def _declaration(
    declaration: Declaration, layout: Layout, from_free: bool, shown: bool
) -> Fragment:
    name, parameter = declaration.name, declaration.parameter
    scalar = parameter.kind == "real"
    size = parameter.size if len(parameter.targets) == 1 else len(declaration.positions)
    data: dict[str, Any] = {} if scalar or shown else {f"K_{name}": size}
    bounds = {}
    for end, values in declaration.bounds.items():
        limit = declaration.targets[0].limits[end == "upper"]
        if np.ptp(values) == 0 and (shown or (limit in (-1, 0, 1) and values[0] == limit)):
            bounds[end] = literal(values[0])
        else:
            bounds[end] = f"{end}_{name}"
            data[bounds[end]] = float(values[0]) if scalar else values
    if declaration.is_constant:
        values = np.array([target.density.args[0] for target in declaration.targets])
        data[name] = float(values[0]) if scalar else values
    elif from_free:
        at = np.arange(layout.size)[layout.slices[declaration]] + 1
        data[f"at_{name}"] = int(at[0]) if scalar else at
        if parameter.kind in ("ordered", "simplex"):
            data[f"anchor_{name}"] = parameter.anchor + 1
        if parameter.kind == "simplex":
            data[f"from_{name}"] = np.insert(np.arange(2, size + 1), parameter.anchor, 1)
    limits = ", ".join(f"{end}={bound}" for end, bound in bounds.items())
    names = [
        target.coef for target in declaration.targets if target.coef and parameter.kind == "vector"
    ]
    length = size if shown else f"K_{name}"
    context = {
        "name": name,
        "kind": parameter.kind,
        "length": length,
        "type": _TYPES.get(parameter.kind, parameter.kind)
        + (f"<{limits}>" if limits else "")
        + ("" if scalar else f"[{length}]"),
        "about": parameter.about + (f": {listed(names, 8)}" if names else ""),
        "bounds": bounds,
        "data_bounds": [bound for bound in bounds.values() if bound in data],
        "constant": declaration.is_constant,
        "from_free": from_free and not declaration.is_constant,
    }
    return Fragment("textbook/parameter", context, data)
