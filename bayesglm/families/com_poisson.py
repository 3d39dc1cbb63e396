"""The Conway-Maxwell-Poisson family, for counts that vary less, or more, than a Poisson's.

A count's chance is in proportion to mu^y / (y!)^shape. That is log-concave, with its mode near
mu^(1 / shape).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesglm.families.count_laws import Counts
from bayesglm.families.counts import COUNTS
from bayesglm.families.family import Family, Values, concentration, mu
from bayesglm.families.laws import Law, Shape
from bayesglm.families.links import SOFT, identity, log, sqrt
from bayesglm.families.numerics import Array, quietly
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm
from bayesglm.families.support import POSITIVE

# Where shape times the mode is above this, and the variance above 2, the series for a large mode
# has an error below 1e-7.
_LARGE = 30
# Only a vague prior reaches a larger mode, at which doubles no longer tell counts apart.
_LARGEST_MODE = 1e15


class Sums(NamedTuple):
    """Over a range of counts: the log of the sum of the terms, and the mean and the variance."""

    log_total: Array
    mean: Array
    variance: Array


def _blocks() -> Iterator[tuple[int, int]]:
    """Distances from the peak, as a start and a size. Far out, one term stands for a block."""
    start = 1
    while start < 2**62:
        yield start, (size := max(start // (50 if start < 1e5 else 8), 1))
        start += size


def _summed(log_mu: Array, shape: Array, first: Array, last: Array) -> Sums:
    """For flat arrays, outwards from the largest term until the rest is lost to rounding."""
    peak = np.clip(np.floor(np.exp(log_mu / shape)), first, last)
    moments = np.zeros((3, len(peak)))
    moments[0] = 1
    for sign, room in ((1, last - peak), (-1, peak - first)):
        rows = np.flatnonzero(room > 0)
        log_term, before = np.zeros(len(rows)), np.zeros(len(rows))
        for start, size in _blocks():
            if not len(rows):
                break
            held = np.minimum(room[rows] - start + 1, size)
            at = sign * (start + (held - 1) / 2)
            # The ratio of neighbouring terms is mu / y^shape.
            slope = log_mu[rows] - shape[rows] * np.log(peak[rows] + (at + before + 1) / 2)
            log_term = log_term + (at - before) * slope
            mass = held * np.exp(log_term)
            moments[:, rows] += mass, mass * at, mass * at**2
            more = (log_term > -30) & (room[rows] >= start + size)
            rows, log_term, before = rows[more], log_term[more], at[more]
    shift = moments[1] / moments[0]
    top = peak * log_mu - shape * special.gammaln(peak + 1)
    variance = np.maximum(moments[2] / moments[0] - shift**2, 0)
    return Sums(top + np.log(moments[0]), peak + shift, variance)


def _expanded(log_mu: Array, shape: Array) -> Sums:
    """The series of Gaunt and others (2019) for a large mode, and its derivatives in log(mu)."""
    x, square = shape * np.exp(log_mu / shape), shape**2
    a = (square - 1) / (24 * x)
    b = a * (square + 23) / (48 * x)
    c = a * (5 * square**2 - 298 * square + 11237) / (17280 * x**2)
    series = 1 + a + b + c
    first, second = (a + 2 * b + 3 * c) / series, (a + 4 * b + 9 * c) / series
    front = x - (shape - 1) / 2 * (log_mu / shape + np.log(2 * np.pi)) - np.log(shape) / 2
    mean = (x - (shape - 1) / 2 - first) / shape
    return Sums(front + np.log(series), mean, (x + second - first**2) / square)


@dataclass(frozen=True, eq=False)
class ComPoisson(Counts):
    log_mu: Array
    shape: Array

    @quietly
    def _over(self, low: Any, high: Any) -> Sums:
        first, last = self.ends(low, high)
        log_mu, shape, first, last = np.broadcast_arrays(self.log_mu, self.shape, first, last)
        mode = np.exp(log_mu / shape)
        large = (shape * mode > _LARGE) & (mode > 2 * shape) & (first == 0) & np.isinf(last)
        found, rest = np.zeros((3, *log_mu.shape)), ~large & (first <= last) & (first < np.inf)
        found[0] = -np.inf
        found[:, large] = _expanded(log_mu[large], shape[large])
        found[:, rest] = _summed(log_mu[rest], shape[rest], first[rest], last[rest])
        return Sums(*found)

    @cached_property
    def _whole(self) -> Sums:
        return self._over(-np.inf, np.inf)

    def log_density(self, y: Any) -> Array:
        return y * self.log_mu - self.shape * special.gammaln(y + 1) - self._whole.log_total

    @quietly
    def log_between(self, low: Any, high: Any) -> Array:
        return np.minimum(self._over(low, high).log_total - self._whole.log_total, 0)

    def _log_tail(self, y: Array, upper: bool) -> Array:
        """The tail without the mode is summed, and the other is what it leaves."""
        is_low = np.log1p(y) * self.shape < self.log_mu
        small = self.log_between(np.where(is_low, -np.inf, y), np.where(is_low, y, np.inf))
        return np.where(is_low == upper, np.log(-np.expm1(small)), small)

    def mean(self) -> Array:
        return self._whole.mean

    def variance(self) -> Array:
        return self._whole.variance

    def mean_between(self, low: Any, high: Any) -> Array:
        return self._over(low, high).mean

    def variance_between(self, low: Any, high: Any) -> Array:
        return self._over(low, high).variance

    @quietly
    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        """By Devroye's (1987) bound on any log-concave count, or a normal for a huge mode."""
        parts = self.log_mu, self.shape, *self._whole
        log_mu, power, log_total, mean, variance = (
            np.broadcast_to(x, shape).ravel() for x in parts
        )
        mode = np.floor(np.exp(log_mu / power))
        y = np.round(np.abs(mean + np.sqrt(variance) * rng.standard_normal(len(mean))))
        top = mode * log_mu - power * special.gammaln(mode + 1)
        left = np.flatnonzero(power * mode < 1e9)
        while count := len(left):
            chance = np.exp(top[left] - log_total[left])
            flat, fall = 1 + chance / 2, rng.standard_exponential(count)
            fall *= rng.random(count) * (1 + flat) > flat
            distance = np.where(fall > 0, flat + fall, flat * rng.random(count)) / chance
            y[left] = tried = mode[left] + rng.choice([-1, 1], count) * np.round(distance)
            height = tried * log_mu[left] - power[left] * special.gammaln(tried + 1) - top[left]
            left = left[-rng.standard_exponential(count) - fall > height]
        return y.reshape(shape)


def _law(p: Values) -> Law:
    shape = np.clip(p["shape"], 1e-10, 1e6)
    return ComPoisson(np.minimum(p.log_mu(), shape * np.log(_LARGEST_MODE)), shape)


def _in_stan(setting: StanContext) -> StanLaw:
    given = f"{setting.log_mu}, {{shape}}"
    total = f"log_com_poisson_total({given})"

    def between(first: str, last: str) -> str:
        return f"(log_com_poisson_sum({first}, {last}, {given}) - {total})"

    kernel = f"{{y_real}} .* {setting.log_mu} - {{shape}} .* lgamma({{y_real}} + 1)"
    return StanLaw(
        (StanTerm(kernel, "each"), StanTerm(f"-log_com_poisson_totals({{y}}, {given})", "each")),
        between("0", "{y}"),
        between("{y} + 1", "1e300"),
        between=between("{first}", "{last}"),
        longest_sum=np.inf,
        functions={"log_com_poisson_total": {"large": _LARGE}},
    )


com_poisson = Family(
    "com_poisson",
    COUNTS,
    (
        replace(mu(POSITIVE, log, identity, sqrt, *SOFT), about="rate"),
        replace(
            concentration("shape", "underdispersion", "lognormal(0, 1.5)", start=1, power=0),
            is_multiplier=True,
        ),
    ),
    _in_stan,
    _law,
)

FAMILIES = (com_poisson,)
