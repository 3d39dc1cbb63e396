"""The locations and scales that default priors are made from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesglm.families.circular import resultant
from bayesglm.families.family import Family
from bayesglm.families.known import Known
from bayesglm.families.links import LINKS, SOFT, Link, identity, inverse_square, log
from bayesglm.families.support import Columns
from bayesglm.priors.censored import censored_normal
from bayesglm.priors.density import Density
from bayesglm.priors.robust import Weights, mean_and_sd

_BRMS_SCALE = 2.5


class Scale(NamedTuple):
    """A linear predictor's prior centre, a typical value of it, and the size of a large change."""

    location: float
    start: float
    unit: float


def typical(family: Family, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The responses that say something about mu, on its scale, and which rows they are."""
    with np.errstate(divide="ignore", invalid="ignore"):
        y = family.response_as_mu(columns)
    known = np.isfinite(y)
    return y[known], known


def spread(values: np.ndarray, weights: Weights) -> float:
    """The sd or, for values that do not vary, their size."""
    if not len(values):
        return 1.0
    size = float(np.abs(values).max())
    return mean_and_sd(values, weights)[1] if np.ptp(values) > 0 else size or 1.0


def response_sd(family: Family, rows: Columns, offset: np.ndarray) -> float:
    """The sd of the response less `offset`, on mu's scale, as if no row were censored."""
    y, known = typical(family, rows)
    plain = spread(y - offset[known], _weights(rows, known))
    return max(plain, uncensored(family, rows, np.asarray, offset)[1])


def main_scale(family: Family, link: Link, rows: Columns, offset: np.ndarray) -> Scale:
    """Every figure here moves with the units of y, so the model does not depend on them."""
    if family.is_circular or family.parameters[0].typical:
        location, start, unit = _indirect_scale(family, link, rows)
        shift = float(np.average(offset, weights=rows.get("weights")))
        return Scale(location - shift, start - shift, unit)
    plain = _observed_scale(family, link, rows, offset)
    if any(parameter.is_multiplier for parameter in family.parameters):
        # The predictor is that parameter times the log mean, so it may lie much further out.
        return plain._replace(unit=max(plain.unit, 2 * abs(plain.location)))
    if link.logs or link.has_pole:
        return plain
    centre, sd = uncensored(family, rows, link.apply, offset)
    if not sd:
        return plain
    # A logarithm has no units, so a change of 1 is large whatever the limits are.
    return Scale(centre, plain.start, max(plain.unit, sd, float(family.is_log_scale)))


def _indirect_scale(family: Family, link: Link, rows: Columns) -> Scale:
    """For a mu that is not a mean of the responses: a direction, a drift or a hazard."""
    main = family.parameters[0]
    if not main.typical:
        centre = float(link.apply(np.array(np.angle(resultant(rows)))).clip(-10, 10))
        # A turn of one radian moves tan(mu / 2) by (1 + tan(mu / 2)^2) / 2.
        return Scale(centre, centre, 1.0 if link is identity else max(1, (1 + centre**2) / 2))
    size = main.typical(rows)
    # A drift may have either sign.
    centre = (
        0.0 if link is identity and main.support.lower < 0 else float(link.apply(np.array(size)))
    )
    return Scale(float(centre), float(centre), size if link.has_units else 1.0)


def any_direction(link: Link, centre: float) -> Density:
    """An intercept's prior that makes all directions equally likely, and counts each one once."""
    if link is identity:
        return Density("uniform", (centre - np.pi, centre + np.pi))
    return Density("student_t", (1.0, 0.0, 1.0))


def uncensored(
    family: Family, rows: Columns, link: Callable[[np.ndarray], np.ndarray], offset: np.ndarray
) -> tuple[float, float]:
    """The mean and sd of the linked response less `offset`. The sd is 0 if none is censored."""
    if not (known := Known.of(rows)).censored.any():
        return 0.0, 0.0

    def linked(y: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = family.response_as_mu({**rows, "y": y + family.support.whole / 2})
            return link(values / rows.get("rate", 1.0)) - offset

    low, high = (np.where(np.isinf(end), end, linked(end)) for end in known)
    if not (usable := (low <= high) & (np.isfinite(low) | np.isfinite(high))).any():
        return 0.0, 0.0
    return censored_normal(low[usable], high[usable], _weights(rows, usable))


def _weights(rows: Columns, chosen: np.ndarray) -> Weights:
    return rows["weights"][chosen] if "weights" in rows else None


def _observed_scale(family: Family, link: Link, rows: Columns, offset: np.ndarray) -> Scale:
    y, known = typical(family, rows)
    if family.has_categories or not len(y):
        centre = 0.0 - float(np.average(offset, weights=rows.get("weights")))
        return Scale(centre, centre, 1.0)
    offset, weights = offset[known], _weights(rows, known)
    counts = np.ones(len(y)) if weights is None else weights
    mean = _mean(family, link, y, rows.get("rate", known)[known], counts)
    centre, shift = float(link.apply(np.array(mean))), float(np.average(offset, weights=weights))
    if link is log:
        centre -= float(special.logsumexp(offset, b=counts / counts.sum())) if offset.any() else 0
        positive = (y > 0) & (family.parameter("mu").support.upper > 1)
        unit = mean_and_sd(np.log(y[positive]), counts[positive])[1] if positive.any() else 1.0
        return Scale(centre, centre, max(1.0, unit))
    if not link.has_units:
        return Scale(-shift + 0.0, centre - shift, 1.0)
    if link.has_pole:
        power = 2 if link is inverse_square else 1
        unit = abs(centre) * max(1, spread(y, weights) / abs(mean)) * power
        return Scale(centre - shift, centre - shift, unit)
    y = y / rows["rate"][known] if "rate" in rows else y
    if link in SOFT:
        return Scale(centre - shift, centre - shift, max(1.0, spread(y - offset, weights)))
    linked = y if link.name == "identity" else link.apply(np.abs(y))
    return Scale(centre - shift, centre - shift, spread(linked - offset, weights))


def _mean(
    family: Family, link: Link, y: np.ndarray, exposure: np.ndarray, counts: np.ndarray
) -> float:
    """The mean response, moved off any value where the link is infinite."""
    # Half a row, unless the weights are shares that sum to less than a row.
    half = min(float(counts.min()), 1.0) / 2 if counts.sum() < len(y) else 0.5
    if family.parameter("mu").support.upper == 1:
        return float(counts @ y + half) / float(counts.sum() + 2 * half)
    if family.support.whole:
        return float(counts @ y + half) / float(counts @ exposure)
    mean = float(np.average(y, weights=counts))
    if link.logs:
        return float(np.clip(mean, 0.01, 0.99))
    if link.name == "identity" or mean > 0 or (link.name == "inverse" and mean < 0):
        return mean
    return float(np.average(np.abs(y), weights=counts)) or 1.0


def brms_scale(
    family: Family, link: str, y: np.ndarray, offset: float = 0.0
) -> tuple[float, float]:
    """brms 2.23's location and scale: the rounded median and MAD of the linked response."""
    link = "log" if family.is_log_scale else link
    if link not in ("identity", "log", "inverse", "1/mu^2", "sqrt") or family.has_categories:
        return 0.0, _BRMS_SCALE
    with np.errstate(all="ignore"):
        z = LINKS[link].apply(y if link in ("identity", "sqrt") else np.where(y == 0, 0.1, y))
        median = float(np.median(z))
        mad = 1.4826 * float(np.median(np.abs(z - median)))
    location = round(median, 1) if np.isfinite(median) else 0.0
    return location - offset, max(_BRMS_SCALE, round(mad, 1) if np.isfinite(mad) else 0)
