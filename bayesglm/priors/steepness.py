"""How steeply a response switches from one state to the other, where the data alone say so.

A response of 0s and 1s has no sd on the scale of its linear predictor, so nothing in it shows how
large an effect may be. The same holds for categories, for counts that are mostly 0, and for rows
that are mostly censored. A logistic regression on the two states stands in for that sd.
See "Very large effects" in docs/priors.md.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesglm.families.categories import predicted_codes, reference_code
from bayesglm.families.family import Family, FamilyParameter
from bayesglm.families.known import LEFT, RIGHT, Known
from bayesglm.families.ordinal import first_on_scale
from bayesglm.families.support import PROPORTION, Columns
from bayesglm.priors.columns import two_valued
from bayesglm.priors.robust import Bulk

# An estimate counts for nothing below the first Wald z, and in full from the second. Under
# separation z tends to 0, so the prior stays narrow exactly where it is needed.
_UNKNOWN_Z, _KNOWN_Z = 1.5, 2.5
_MOST_COLUMNS, _MOST_SPLITS, _MOST_STEPS = 100, 4, 40
# In robust sds. Newton's method needs a step for each doubling of a far value.
_FARTHEST = 100.0


class Split(NamedTuple):
    """For each row, how often it is in the upper state, and how often in either."""

    upper: np.ndarray
    total: np.ndarray


class Steepness(NamedTuple):
    """The largest well-known change in log odds over one robust sd of a column, and the largest
    well-known log odds at the columns' medians. Both are 0 if there is none."""

    slope: float = 0.0
    level: float = 0.0


def steepness(
    family: Family, parameter: FamilyParameter, rows: Columns, matrix: np.ndarray
) -> Steepness:
    """`matrix` has the columns of `parameter`'s formula. `rows` has no weight of 0."""
    splits = [s for s in _splits(family, parameter, rows) if 0 < s.upper.sum() < s.total.sum()]
    if not splits or not (numeric := ~two_valued(matrix)).any() or numeric.sum() > _MOST_COLUMNS:
        return Steepness()
    # A factor's effect is never both very large and well known, so a long one can be left out.
    matrix = matrix if matrix.shape[1] <= _MOST_COLUMNS else matrix[:, numeric]
    weights = rows.get("weights")
    columns = Bulk.of(matrix, weights).standardised(matrix).clip(-_FARTHEST, _FARTHEST)
    estimate, se = _logistic(columns, splits, 1.0 if weights is None else weights)
    known = np.clip((np.abs(estimate) / se - _UNKNOWN_Z) / (_KNOWN_Z - _UNKNOWN_Z), 0, 1)
    # Rounded, so that the priors do not depend on a machine's last digits.
    sizes = np.round(np.abs(estimate) * known, 1)
    return Steepness(float(sizes[len(splits) :].max()), float(sizes[: len(splits)].max()))


def _splits(family: Family, parameter: FamilyParameter, rows: Columns) -> Iterator[Split]:
    y, ones = rows["y"], np.ones(len(rows["y"]))
    if not parameter.is_main:
        if parameter.support is PROPORTION:  # The chance of an extra zero, or the like.
            yield Split(ones * (y > int(family.has_categories)), ones)
    elif family.response in ("binary", "trials"):
        yield Split(y, rows.get("trials", ones))
    elif family.response == "nominal":
        codes = predicted_codes(family)[family.parameters.index(parameter)], reference_code(family)
        own, reference = (y[:, k - 1] if family.is_vector else ones * (y == k) for k in codes)
        yield Split(own, own + reference)
    elif family.response == "ordinal":
        if (on_scale := ones * (y >= first_on_scale(family))).any():
            shares = np.linspace(0, 1, _MOST_SPLITS + 2)[1:-1]
            weights = on_scale * rows.get("weights", 1.0)
            cuts = np.quantile(y, shares, weights=weights, method="inverted_cdf")
            for cut in np.unique(cuts.clip(max=y.max() - 1)):
                yield Split(on_scale * (y > cut), on_scale)
    elif (side := Known.of(rows).side).any():
        yield from (
            Split(ones * (side == RIGHT), ones),
            Split(ones * (side != LEFT), ones),
        )
    elif family.support.whole:
        yield Split(ones * (y > 0), ones)


def _logistic(
    columns: np.ndarray, splits: list[Split], weights: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """An intercept for each split and then the shared slopes, with their standard errors."""
    count, size = len(splits), len(splits) + columns.shape[1]
    upper, total = (np.array(part) * weights for part in zip(*splits, strict=True))
    estimate = np.zeros(size)
    estimate[:count] = special.logit(upper.sum(axis=1) / total.sum(axis=1))
    best, step = -np.inf, np.zeros(size)
    for _ in range(_MOST_STEPS):
        eta = (estimate + step)[:count, None] + columns @ (estimate + step)[count:]
        if (height := np.sum(upper * eta - total * np.logaddexp(0, eta))) < best:
            step /= 2
            continue
        best, estimate, chance = height, estimate + step, special.expit(eta)
        residual, variance = upper - total * chance, total * chance * (1 - chance)
        cross = variance @ columns
        information = np.block(
            [
                [np.diag(variance.sum(axis=1)), cross],
                [cross.T, (columns.T * variance.sum(axis=0)) @ columns],
            ]
        )
        # The ridge keeps aliased and separated columns solvable, with a huge standard error.
        covariance = np.linalg.inv(
            information + (1e-13 * np.trace(information) + 1e-12) * np.eye(size)
        )
        score = np.r_[residual.sum(axis=1), residual.sum(axis=0) @ columns]
        step = covariance @ score
        if step @ score < 1e-3:
            break
    return estimate, np.sqrt(np.abs(np.diag(covariance)))
