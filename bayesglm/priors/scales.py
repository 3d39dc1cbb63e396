"""The locations and scales that default priors are made from."""

from typing import NamedTuple

import numpy as np

from bayesglm.families.family import Columns, Family
from bayesglm.families.links import Link, inverse, log

_BRMS_SCALE = 2.5


class Scale(NamedTuple):
    """A linear predictor's prior centre, a typical value of it, and the size of a large change."""

    location: float
    start: float
    unit: float


def typical(family: Family, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The responses that say something about mu, on its scale, and which rows they are."""
    y = family.like_mu(columns)
    known = np.isfinite(y)
    return y[known], known


def spread(values: np.ndarray) -> float:
    """The sd or, for values that do not vary, their size."""
    if not len(values):
        return 1.0
    size = float(np.abs(values).max())
    return float(values.std()) if np.ptp(values) > 0 else size or 1.0


def main_scale(family: Family, link: Link, columns: Columns, offset: np.ndarray) -> Scale:
    """Every figure here moves with the units of y, so the model does not depend on them."""
    y, known = typical(family, columns)
    if family.has_categories or not len(y):
        return Scale(-float(offset.mean()), -float(offset.mean()), 1.0)
    offset, support = offset[known], family.parameter("mu").support
    mean = float(y.mean())
    if support.upper == 1:
        mean = (float(y.sum()) + 0.5) / (len(y) + 1)
    elif family.support.whole:
        mean = (float(y.sum()) + 0.5) / float(np.sum(columns.get("rate", known)[known]))
    elif link.name != "identity" and mean <= 0:
        mean = float(np.abs(y).mean()) or 1.0
    centre = float(link.apply(np.array(mean)))
    if link is log:
        centre -= float(np.logaddexp.reduce(offset) - np.log(len(offset))) if offset.any() else 0
        positive = y[y > 0] if support.upper > 1 else y[:0]
        return Scale(
            centre, centre, max(1.0, float(np.log(positive).std()) if len(positive) else 1)
        )
    shift = float(offset.mean())
    if not link.has_units:
        return Scale(-shift, centre - shift, 1.0)
    if link is inverse:
        return Scale(centre - shift, centre - shift, abs(centre) * max(1, spread(y) / abs(mean)))
    y = y / columns["rate"][known] if "rate" in columns else y
    linked = y if link.name == "identity" else link.apply(np.abs(y))
    return Scale(centre - shift, centre - shift, spread(linked - offset))


def brms_scale(
    family: Family, link: str, y: np.ndarray, offset: float = 0.0
) -> tuple[float, float]:
    """brms 2.23's location and scale: the rounded median and MAD of the linked response."""
    link = "log" if family.logged else link
    transforms = {"identity": np.asarray, "log": np.log, "inverse": np.reciprocal, "sqrt": np.sqrt}
    if link not in transforms or family.has_categories:
        return 0.0, _BRMS_SCALE
    with np.errstate(all="ignore"):
        z = transforms[link](np.where(y == 0, 0.1, y) if link in ("log", "inverse") else y)  # type: ignore[operator]
        median = float(np.median(z))
        mad = 1.4826 * float(np.median(np.abs(z - median)))
    location = round(median, 1) if np.isfinite(median) else 0.0
    return location - offset, max(_BRMS_SCALE, round(mad, 1) if np.isfinite(mad) else 0)


class ColumnScales(NamedTuple):
    """For each column of a model matrix.

    `spread` is how far it varies apart from the other columns. `constant` is its coefficient in
    the combination that makes a column of ones, or all 0 if there is none. `aliased` maps each
    column that is a combination of earlier ones to those.
    """

    spread: np.ndarray
    constant: np.ndarray
    aliased: dict[int, list[int]]


def column_scales(matrix: np.ndarray, means: np.ndarray) -> ColumnScales:
    """`matrix` has had `means` taken off, which may be 0."""
    rows, width = matrix.shape
    low, high = matrix.min(axis=0), matrix.max(axis=0)
    size = np.sqrt(np.einsum("ij,ij->j", matrix, matrix) / rows)
    empty = size <= 1e-14 * np.abs(means)
    size = np.where(empty, 1.0, size)
    stacked = np.empty((rows, width + 1), order="F")
    stacked[:, :width], stacked[:, width] = matrix * (~empty / size / np.sqrt(rows)), rows**-0.5
    factor = np.linalg.qr(stacked, mode="r")
    factor, ones = factor[:, :width], factor[:, width]
    aliased = _aliased(factor)
    free = [k for k in range(width) if k not in aliased]
    solver = np.linalg.pinv(factor[:, free], rtol=0)
    inflation, constant = np.ones(width), np.zeros(width)
    inflation[free] = np.linalg.norm(solver, axis=1)
    if np.linalg.norm(ones - factor[:, free] @ (solver @ ones)) < 1e-7:
        constant[free] = np.round(solver @ ones, 6) / size[free]
    # A rare category is no smaller a change than a common one.
    two_valued = ((matrix == low) | (matrix == high)).all(axis=0) & ~empty
    size = np.where(two_valued, np.maximum(size, (high - low) / 2), size)
    return ColumnScales(size / inflation, constant, aliased)


def _aliased(factor: np.ndarray, tolerance: float = 1e-10) -> dict[int, list[int]]:
    width = factor.shape[1]
    if len(factor) >= width and np.all(np.abs(np.diag(factor)) > tolerance):
        return {}
    basis, kept, found = np.empty((len(factor), 0)), [], []
    for k, column in enumerate(factor.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if (norm := np.linalg.norm(rest)) > tolerance:
            basis, kept = np.c_[basis, rest / norm], [*kept, k]
        else:
            found.append(k)
    weights = np.linalg.lstsq(factor[:, kept], factor[:, found])[0].T
    return {
        k: [kept[j] for j in np.flatnonzero(np.abs(row) > 1e-6)]
        for k, row in zip(found, weights, strict=True)
    }
