"""Fragments for the varying effects and the linear predictors."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from bayesglm.spec import Design, Spec, Varying, suffix
from bayesglm.stan.program import Fragment


def block_context(block: Varying) -> dict[str, Any]:
    """What every template for a varying block needs."""
    id, (_, width) = block.id, block.shape
    scale = f"diag_pre_multiply(sd_{id}, L_{id})" if block.correlated else f"diag_matrix(sd_{id})"
    return {
        "id": id,
        "name": block.name,
        "width": width,
        "type": f"vector[J_{id}]" if width == 1 else f"matrix[J_{id}, {width}]",
        "scale": scale if block.shift is None else f"(shift_{id} * {scale})",
    }


def levels(block: Varying) -> Fragment:
    shift = {} if block.shift is None else {f"shift_{block.id}": block.shift}
    context = block_context(block) | {"shifted": bool(shift)}
    return Fragment("levels", context, {f"J_{block.id}": len(block.levels)} | shift)


def plain_effects(block: Varying) -> Iterator[Fragment]:
    """The non-centred form: standard normal numbers, times the effects' scale."""
    if block.kind == "latent":
        yield from latent_effects(block)
    else:
        mixing = {} if block.root is None else {f"mixing_{block.id}": block.root}
        yield Fragment("effects", block_context(block) | {"mixed": bool(mixing)}, mixing)


def latent_effects(block: Varying, **conditional: Any) -> Iterator[Fragment]:
    gaps, which = np.unique(block.gaps, return_inverse=True)
    previous = np.maximum(np.arange(len(which)), 1)
    data = {"N_gaps": len(gaps), "gaps": gaps, "gap": which + 1, "previous": previous}
    yield Fragment("functions/ar1")
    yield Fragment("latent_series", block_context(block) | {"score": None} | conditional, data)


def block_rows(block: Varying, design: Design) -> Fragment:
    """Each row's level and columns."""
    id, columns = block.id, design[f"Z_{block.id}"]
    slopes = {m: c.name for m, c in enumerate(block.coefs, 1) if c.name != "Intercept"}
    data = {f"Z_{id}": columns}
    if block.kind != "smooth":
        data = {f"Z_{id}_{m}": columns[:, m - 1] for m in slopes}
        data[f"level_{id}"] = design[f"level_{id}"] + 1
    context = {"smooth": block.kind == "smooth", "slopes": slopes}
    return Fragment("block_rows", block_context(block) | context, data)


def steps(spec: Spec) -> Iterator[Fragment]:
    for predictor in spec.predictors.values():
        for term in predictor.monotonics:
            yield Fragment("monotonic", {"id": term.id, "name": term.name})


def predictors(spec: Spec, design: Design, without: Collection[int] = ()) -> Iterator[Fragment]:
    """`eta` for each parameter that has a formula, leaving out the blocks in `without`."""
    blocks = [block for block in spec.varying if block.id not in without]
    yield from (block_rows(block, design) for block in blocks)
    for dpar, predictor in spec.predictors.items():
        end, terms, data = suffix(dpar), [], {}
        if predictor.names:
            terms.append(f"X{end} * b{end}")
            data[f"X{end}"] = design[f"X{end}"]
        for term in predictor.monotonics:
            terms.append(f"Xmo_{term.id} * steps_{term.id}")
            data[f"Xmo_{term.id}"] = design[f"Xmo_{term.id}"]
        if predictor.has_offset:
            terms.append(f"offsets{end}")
            data[f"offsets{end}"] = design[f"offset{end}"]
        terms += [term for block in blocks for term in _varying_terms(block, dpar)]
        if predictor.centred and not spec.family.thresholds:
            terms = [f"Intercept{end}", *terms] if terms else [f"rep_vector(Intercept{end}, N)"]
        context = {
            "suffix": end,
            "dpar": spec.family.parameter(dpar).title,
            "predictor": predictor,
            "terms": terms or ["rep_vector(0, N)"],
        }
        yield Fragment("predictor", context, data)


def _varying_terms(block: Varying, dpar: str) -> Iterator[str]:
    id = block.id
    for m, coef in enumerate(block.coefs, 1):
        if coef.dpar != dpar:
            continue
        if block.kind == "smooth":
            yield f"Z_{id} * r_{id}"
        else:
            effects = f"r_{id}" if len(block.coefs) == 1 else f"col(r_{id}, {m})"
            yield f"{effects}[level_{id}]" + ("" if coef.name == "Intercept" else f" .* Z_{id}_{m}")
