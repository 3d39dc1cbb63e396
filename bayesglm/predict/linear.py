"""Linear predictors, of shape (draw, row)."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from bayesglm.spec import Design, Draws, Spec, Varying, suffix


class FixedPart(NamedTuple):
    """`matrix` times the coefficients called `name` is part of `dpar`'s linear predictor."""

    dpar: str
    name: str
    matrix: np.ndarray


def fixed_parts(spec: Spec, design: Design) -> Iterator[FixedPart]:
    for dpar, predictor in spec.predictors.items():
        if predictor.centred and not spec.family.thresholds:
            yield FixedPart(dpar, "Intercept" + suffix(dpar), np.ones((len(design), 1)))
        if predictor.names:
            yield FixedPart(dpar, "b" + suffix(dpar), design["X" + suffix(dpar)])
        for term in predictor.monotonics:
            yield FixedPart(dpar, f"steps_{term.id}", design[f"Xmo_{term.id}"])


def coefficients(draws: Draws, name: str) -> np.ndarray:
    """A fixed part's coefficients, of shape (draw, column)."""
    if name.startswith("steps_"):
        id = name.removeprefix("steps_")
        shares = draws[f"simo_{id}"]
        return draws[f"bsp_{id}"][:, None] * shares.shape[1] * shares
    return draws[name].reshape(len(draws[name]), -1)


def linear_predictor(
    spec: Spec, design: Design, draws: Draws, dpar: str, without: Collection[int] = ()
) -> np.ndarray:
    """One parameter's linear predictor, from every varying block that `design` has arrays for.

    `draws` must hold effects for any new levels. `without` names blocks to leave out.
    """
    parts = [part for part in fixed_parts(spec, design) if part.dpar == dpar]
    if parts:
        weights = np.hstack([coefficients(draws, part.name) for part in parts])
        eta = weights @ np.hstack([part.matrix for part in parts]).T
    else:
        eta = np.zeros((len(next(iter(draws.values()))), len(design)))
    if spec.predictors[dpar].has_offset:
        eta += design["offset" + suffix(dpar)]
    for block in spec.varying:
        if dpar in block.dpars and block.id not in without and f"Z_{block.id}" in design:
            eta += varying_part(block, design, draws[f"r_{block.id}"], dpar)
    return eta


def linear_predictors(
    spec: Spec, design: Design, draws: Draws, without: Collection[int] = ()
) -> dict[str, np.ndarray]:
    return {dpar: linear_predictor(spec, design, draws, dpar, without) for dpar in spec.predictors}


def varying_part(block: Varying, design: Design, effects: np.ndarray, dpar: str) -> np.ndarray:
    """What a block's `effects`, of shape (draw, level, coefficient), add to `dpar`'s predictor."""
    columns = design[f"Z_{block.id}"]
    if block.kind == "smooth":
        return effects[:, :, 0] @ columns.T
    by_row = effects.take(design[f"level_{block.id}"], axis=1)
    terms = (
        by_row[:, :, m] if coef.name == "Intercept" else by_row[:, :, m] * columns[:, m]
        for m, coef in enumerate(block.coefs)
        if coef.dpar == dpar
    )
    return sum(terms, next(terms))
