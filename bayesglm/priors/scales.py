"""The locations and scales that default priors are made from."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesglm.families.family import Columns, Family
from bayesglm.families.links import LINKS, Link, inverse, log

_BRMS_SCALE = 2.5


class Scale(NamedTuple):
    """A linear predictor's prior centre, a typical value of it, and the size of a large change."""

    location: float
    start: float
    unit: float


def typical(family: Family, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The responses that say something about mu, on its scale, and which rows they are."""
    with np.errstate(divide="ignore", invalid="ignore"):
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
        centre = 0.0 - float(offset.mean())
        return Scale(centre, centre, 1.0)
    offset, mean = offset[known], _mean(family, link, y, columns.get("rate", known)[known])
    centre, shift = float(link.apply(np.array(mean))), float(offset.mean())
    if link is log:
        centre -= float(special.logsumexp(offset) - np.log(len(offset))) if offset.any() else 0
        positive = y[y > 0] if family.parameter("mu").support.upper > 1 else y[:0]
        unit = float(np.log(positive).std()) if len(positive) else 1.0
        return Scale(centre, centre, max(1.0, unit))
    if not link.has_units:
        return Scale(-shift + 0.0, centre - shift, 1.0)
    if link is inverse:
        return Scale(centre - shift, centre - shift, abs(centre) * max(1, spread(y) / abs(mean)))
    y = y / columns["rate"][known] if "rate" in columns else y
    linked = y if link.name == "identity" else link.apply(np.abs(y))
    return Scale(centre - shift, centre - shift, spread(linked - offset))


def _mean(family: Family, link: Link, y: np.ndarray, exposure: np.ndarray) -> float:
    """The mean response, moved off any value where the link is infinite."""
    if family.parameter("mu").support.upper == 1:
        return (float(y.sum()) + 0.5) / (len(y) + 1)
    if family.support.whole:
        return (float(y.sum()) + 0.5) / float(exposure.sum())
    mean = float(y.mean())
    if link.name == "identity" or mean > 0 or (link is inverse and mean < 0):
        return mean
    return float(np.abs(y).mean()) or 1.0


def brms_scale(
    family: Family, link: str, y: np.ndarray, offset: float = 0.0
) -> tuple[float, float]:
    """brms 2.23's location and scale: the rounded median and MAD of the linked response."""
    link = "log" if family.logged else link
    if link not in ("identity", "log", "inverse", "sqrt") or family.has_categories:
        return 0.0, _BRMS_SCALE
    with np.errstate(all="ignore"):
        z = LINKS[link].apply(np.where(y == 0, 0.1, y) if link in ("log", "inverse") else y)
        median = float(np.median(z))
        mad = 1.4826 * float(np.median(np.abs(z - median)))
    location = round(median, 1) if np.isfinite(median) else 0.0
    return location - offset, max(_BRMS_SCALE, round(mad, 1) if np.isfinite(mad) else 0)
