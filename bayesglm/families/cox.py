"""Proportional hazards, with a baseline that is a weighted sum of M-splines (Ramsay 1988).

Each spline integrates to 1 between the outer knots, and the weights sum to 1. So `mu` is the
cumulative hazard at the last knot.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesglm.families.family import Family, Values, mu
from bayesglm.families.laws import Law, Shape
from bayesglm.families.links import SOFT, identity, log
from bayesglm.families.numerics import Array, gauss_legendre, log_inv_cloglog, quietly
from bayesglm.families.positive_laws import Positive
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm
from bayesglm.families.support import POSITIVE, Columns, Support

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

# The first spline's integral up to a first knot above 0. It is too small to move a fit, and keeps
# an earlier time possible for a row that the fit has not seen.
_BEFORE = 1e-3


@lru_cache(maxsize=16)
def integrated_splines(knots: tuple[float, ...]) -> "PPoly":
    """Each spline's integral from 0, on a last axis. The outer knots repeat as often as the order.

    After the last knot the hazard is constant, at its average since the middle knot. Its value at
    the very end rests on too few events to carry forward.
    """
    from scipy.interpolate import BSpline, PPoly

    sequence, order = np.array(knots), knots.count(knots[0])
    size, breaks = len(knots) - order, np.unique(sequence)
    heights = np.diag(order / (sequence[order:] - sequence[:-order]))
    integral = BSpline(sequence, heights, order - 1).antiderivative()
    # In powers of the time since each break, the highest first
    factorials = np.cumprod([1, *range(1, order + 1)])
    pieces = np.stack([integral(breaks, k) / factorials[k] for k in range(order, -1, -1)])
    since = min(breaks[(len(breaks) - 1) // 2], (breaks[0] + breaks[-1]) / 2)
    pieces[:-1, -1] = 0
    pieces[-2, -1] = (1 - integral(since)).clip(min=0) / (breaks[-1] - since)
    if breaks[0] > 0:
        early = np.zeros((order + 1, 1, size))
        early[-2, 0, 0] = _BEFORE / breaks[0]
        pieces[-1, :, 0] += _BEFORE
        pieces, breaks = np.concatenate([early, pieces], axis=1), np.r_[0, breaks]
    return PPoly(pieces, np.r_[breaks, 2 * breaks[-1]])


def _horner(coefficients: Array, x: Array) -> Array:
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


@dataclass(frozen=True, eq=False)
class Cox(Positive):
    """`weights` has one for each spline on its last axis."""

    log_mu: Array
    weights: Array
    splines: "PPoly"

    def at(self, mask: Array) -> Self:
        weights = np.broadcast_to(self.weights, (*mask.shape, self.weights.shape[-1]))[mask]
        return replace(self, log_mu=np.broadcast_to(self.log_mu, mask.shape)[mask], weights=weights)

    def _baseline(self, y: Any, derivative: int = 0) -> Array:
        """The cumulative baseline hazard, or its derivative."""
        basis = self.splines(np.clip(y, 0, 1e60), derivative)
        return np.einsum("...k,...k->...", basis, self.weights).clip(min=0)

    def _log_cumulative(self, y: Any) -> Array:
        return np.where(np.isposinf(y), np.inf, self.log_mu + np.log(self._baseline(y)))

    @quietly
    def log_density(self, y: Any) -> Array:
        value = self.log_mu + np.log(self._baseline(y, 1)) + self.log_sf(y)
        return np.where(y >= 0, value, -np.inf)

    @quietly
    def log_cdf(self, y: Any) -> Array:
        return log_inv_cloglog(self._log_cumulative(y))

    @quietly
    def log_sf(self, y: Any) -> Array:
        return -np.exp(self._log_cumulative(y))

    def _pieces(self) -> Iterator[tuple[float, float, Array]]:
        """Each piece's start, end and polynomial for the cumulative baseline."""
        ends = [*self.splines.x[1:-1], np.inf]
        for k, end in enumerate(ends):
            yield self.splines.x[k], end, np.inner(self.splines.c[:, k], self.weights)

    def _time_at(self, baseline: Array) -> Array:
        """When the cumulative baseline reaches a value: its piece, and then bisection."""
        size = np.broadcast_shapes(np.shape(baseline), self.weights.shape[:-1])
        own = np.zeros((len(self.splines.c), *size))
        start, width = np.zeros(size), np.zeros(size)
        for first, last, polynomial in self._pieces():
            passed = np.broadcast_to((polynomial[-1] <= baseline) | (first == 0), size)
            for k, coefficient in enumerate(polynomial):
                np.copyto(own[k, ...], coefficient, where=passed)
            start, width = np.where(passed, first, start), np.where(passed, last - first, width)
        x, step = np.zeros(size), np.where(np.isinf(width), 0, width)
        for _ in range(20):
            step = step / 2
            x = x + step * (_horner(own, x + step) < baseline)
        # Over what is left, as after the last knot, the curve is a line.
        step = np.where(np.isinf(width), start, step)
        below, above = _horner(own, x), _horner(own, x + step)
        return start + x + step * np.where(above > below, (baseline - below) / (above - below), 0)

    @quietly
    def quantile(self, p: Any) -> Array:
        return self._time_of(-np.log1p(-p))

    @quietly
    def upper_quantile(self, q: Any) -> Array:
        return self._time_of(-np.log(q))

    def _time_of(self, hazard: Array) -> Array:
        """When the cumulative hazard reaches this value."""
        log_baseline = np.log(hazard) - self.log_mu
        return self._time_at(np.exp(log_baseline))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.quantile(rng.random(shape))

    @quietly
    def _moments(self, low: Any, high: Any) -> tuple[Array, Array]:
        """Over a range, by a Gauss rule in each piece until the survival has fallen by e^22."""
        low, rate = np.maximum(low, 0), np.exp(np.clip(self.log_mu, -100, 100))
        before = self._baseline(low)
        high = np.clip(self._time_at(before + 22 / rate), low, high)
        mass, first, second = np.zeros((3, *high.shape))
        for start, end, polynomial in self._pieces():
            ends = np.clip(low, start, end) - start, np.clip(high, start, end) - start
            slope = np.stack([k * polynomial[-1 - k] for k in range(len(polynomial) - 1, 0, -1)])
            for x, weight in gauss_legendre(*ends, 16) if np.any(ends[0] < ends[1]) else ():
                log_survival = np.minimum(rate * (before - _horner(polynomial, x)), 0)
                part, since = weight * _horner(slope, x) * np.exp(log_survival), start + x - low
                mass, first, second = mass + part, first + part * since, second + part * since**2
        mean, square = (np.where(mass > 0, total / mass, 0) for total in (first, second))
        return low + mean, np.maximum(square - mean**2, 0)

    def mean_between(self, low: Any, high: Any) -> Array:
        return self._moments(low, high)[0]

    def variance_between(self, low: Any, high: Any) -> Array:
        return self._moments(low, high)[1]

    def mean(self) -> Array:
        return self.mean_between(0.0, np.inf)

    def variance(self) -> Array:
        return self.variance_between(0.0, np.inf)


def _law(p: Values) -> Law:
    return Cox(p.log_mu(), p["sbhaz"], integrated_splines(tuple(p["knots"].tolist())))


def _in_stan(setting: StanContext) -> StanLaw:
    """The hazard at each event. `bhaz()` adds every row's chance of surviving its time at risk."""
    return StanLaw((StanTerm(f"{setting.log_mu} + log({{bhaz}})", "each"),), own_ranges=True)


def _typical_total(columns: Columns) -> float:
    """The cumulative hazard over the follow-up, if the hazard were constant."""
    y, weights = columns["y"], columns.get("weights")
    events = np.average(np.isfinite(columns.get("high", y)), weights=weights) + 0.5 / len(y)
    at_risk = np.average(y - np.maximum(columns.get("lb", 0), 0), weights=weights)
    return float(events * y.max() / at_risk) if at_risk > 0 else 1.0


cox = Family(
    "cox",
    Support("times from 0 up", 0, closed=(True, False)),
    (replace(mu(POSITIVE, log, identity, *SOFT), about="relative hazard", typical=_typical_total),),
    _in_stan,
    _law,
    needs=("bhaz",),
)

FAMILIES = (cox,)
