"""Distributions over arrays of parameters, and the truncated, inflated and categorical ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Array = np.ndarray
type Shape = tuple[int, ...]

# For laws' methods, where a probability of 0 or an infinite bound is an ordinary value.
quietly = np.errstate(all="ignore")
_ROUNDING = 1e-12
_REJECTION_ROUNDS = 30


class Law(ABC):
    """A distribution whose parameters broadcast against its argument.

    A discrete law is on whole numbers from 0 up. A continuous one defines its own quantiles.
    """

    @property
    @abstractmethod
    def discrete(self) -> bool: ...

    @abstractmethod
    def log_density(self, y: Any) -> Array: ...

    @abstractmethod
    def log_cdf(self, y: Any) -> Array:
        """log P(Y <= y)."""

    @abstractmethod
    def log_sf(self, y: Any) -> Array:
        """log P(Y > y)."""

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def variance(self) -> Array: ...

    @abstractmethod
    def sample(self, rng: np.random.Generator, shape: Shape) -> Array: ...

    @abstractmethod
    def at(self, mask: Array) -> "Law":
        """The same law for the elements where `mask` holds, flattened."""

    @quietly
    def quantile(self, p: Any) -> Array:
        """The smallest y with P(Y <= y) of at least p."""
        return _first_count(lambda y: self.log_cdf(y) < np.log(p) - _ROUNDING)

    @quietly
    def upper_quantile(self, q: Any) -> Array:
        """The smallest y with P(Y > y) of at most q."""
        return _first_count(lambda y: self.log_sf(y) > np.log(q) + _ROUNDING)

    def log_between(self, low: Any, high: Any) -> Array:
        """log P(low < Y <= high), from whichever tail keeps its precision."""
        low, high = np.broadcast_arrays(low, high)
        if np.all(np.isposinf(high)):
            return self.log_sf(low)
        if np.all(np.isneginf(low)):
            return self.log_cdf(high)
        below = self.log_cdf(low)
        from_left = log_diff_exp(self.log_cdf(high), below)
        return np.where(below < -0.7, from_left, log_diff_exp(self.log_sf(low), self.log_sf(high)))

    def moment_between(self, low: Any, high: Any, power: int) -> Array:
        """The mean of Y to the power 1 or 2, given that low < Y <= high."""
        law = Truncated(self, low, high)
        return _summed_moment(law, power) if self.discrete else _integrated_moment(law, power)


@quietly
def log_diff_exp(a: Array, b: Array) -> Array:
    return np.where(a <= b, -np.inf, a + np.log(-np.expm1(b - a)))


def just_below(y: Any) -> Array:
    """The point whose cdf is P(Y < y)."""
    return np.nextafter(y, -np.inf)


def picked(values: Any, mask: Array) -> Array:
    return np.broadcast_to(values, mask.shape)[mask]


def _first_count(too_small: Callable[[Any], Array]) -> Array:
    """Bisection, which reaches further into the tails than SciPy's discrete quantiles."""
    high = np.zeros(np.shape(too_small(0.0)))
    low = high - 1
    while (short := too_small(high) & (high < 2**51)).any():
        low, high = np.where(short, high, low), np.where(short, 2 * high + 1, high)
    while np.any(high - low > 1):
        middle = np.ceil((low + high) / 2)
        short = too_small(middle)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return high


def _integrated_moment(law: "Truncated", power: int) -> Array:
    """The tanh-sinh rule on the quantile function, which copes with its infinite ends."""
    step = 0.25 / power**2  # A variance is a difference of moments, so needs more digits.
    t = np.arange(-3, 3.01, step)
    p = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    nodes = zip(p, p[::-1], step * np.pi * np.cosh(t) * p * p[::-1], strict=True)
    return sum((w * law.split_at(p, q) ** power for p, q, w in nodes), np.array(0.0))


@quietly
def _summed_moment(law: "Truncated", power: int) -> Array:
    base, mass, last_cut = law.base, np.exp(law.log_mass), int(np.max(np.maximum(law.low, 0)))
    if np.all(np.isposinf(law.high)) and (last_cut == 0 or np.all(mass > 1e-5)):
        # What is cut off is a short sum, where the tail that is kept may be a long one.
        total = base.mean() if power == 1 else base.variance() + base.mean() ** 2
        for k in range(1, last_cut + 1):
            total = total - (k <= law.low) * k**power * np.exp(base.log_density(k))
        return total / mass
    values = range(int(np.min(law.quantile(1e-13))), int(np.max(law.upper_quantile(1e-13))) + 1)
    return sum((k**power * np.exp(law.log_density(k)) for k in values), np.array(0.0))


@dataclass(frozen=True, eq=False)
class Truncated(Law):
    """`base`, given that low < Y <= high."""

    base: Law
    low: Any
    high: Any = np.inf

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    @cached_property
    def log_mass(self) -> Array:
        return self.base.log_between(self.low, self.high)

    @cached_property
    def _shares(self) -> tuple[Array, ...]:
        """The base's probabilities below, within and above the range."""
        logs = self.base.log_cdf(self.low), self.log_mass, self.base.log_sf(self.high)
        return tuple(map(np.exp, logs))

    def _within(self, y: Any) -> Array:
        return np.clip(y, self.low, self.high)

    @quietly
    def log_density(self, y: Any) -> Array:
        inside = (y > self.low) & (y <= self.high)
        return np.where(inside, self.base.log_density(y) - self.log_mass, -np.inf)

    @quietly
    def log_between(self, low: Any, high: Any) -> Array:
        return self.base.log_between(self._within(low), self._within(high)) - self.log_mass

    def log_cdf(self, y: Any) -> Array:
        return self.log_between(-np.inf, y)

    def log_sf(self, y: Any) -> Array:
        return self.log_between(y, np.inf)

    def quantile(self, p: Any) -> Array:
        return super().quantile(p) if self.discrete else self.split_at(p, 1 - p)

    def upper_quantile(self, q: Any) -> Array:
        return super().upper_quantile(q) if self.discrete else self.split_at(1 - q, q)

    def split_at(self, p: Any, q: Any) -> Array:
        """A continuous law's y with p below it and q above, from the more precise of the two."""
        before, mass, after = self._shares
        below, above = before + p * mass, after + q * mass
        y = np.where(below < 0.5, self.base.quantile(below), self.base.upper_quantile(above))
        # So far out that the mass underflows, all of it is next to the nearer bound.
        y = np.where(mass < 1e-280, np.where(before < 0.5, self.high, self.low), y)
        return np.clip(y, np.nextafter(self.low, np.inf), self.high)

    def mean(self) -> Array:
        return self.base.moment_between(self.low, self.high, 1)

    def variance(self) -> Array:
        return self.base.moment_between(self.low, self.high, 2) - self.mean() ** 2

    def moment_between(self, low: Any, high: Any, power: int) -> Array:
        return self.base.moment_between(self._within(low), self._within(high), power)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        """By rejection while that is quick, then by the quantile function."""
        y = np.array(self.base.sample(rng, shape), dtype=float).ravel()
        law, left, tried = self, np.arange(y.size), y.reshape(shape)
        for attempt in range(1, _REJECTION_ROUNDS + 1):
            outside = (tried <= law.low) | (tried > law.high)
            if not outside.any():
                break
            law, left = law.at(outside), left[outside.ravel()]
            if attempt < _REJECTION_ROUNDS:
                y[left] = tried = law.base.sample(rng, left.shape)
            else:
                y[left] = law.quantile(rng.random(left.shape))
        return y.reshape(shape)

    def at(self, mask: Array) -> "Truncated":
        return Truncated(self.base.at(mask), picked(self.low, mask), picked(self.high, mask))


@dataclass(frozen=True, eq=False)
class Inflated(Law):
    """`base`, mixed with extra mass at 0 and, for proportions, at 1."""

    base: Law
    zero: Any
    one: Any = 0.0

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    @cached_property
    def _rest(self) -> Array:
        return 1 - self.zero - self.one

    @quietly
    def _mix(self, log_base: Array, with_zero: Any, with_one: Any) -> Array:
        """The log of the base's share of a probability, plus the extra masses that count."""
        extra = self.zero * with_zero + self.one * with_one
        alone = np.log(self._rest) + log_base
        return np.where(extra > 0, np.log(extra + np.exp(alone)), alone)

    def log_density(self, y: Any) -> Array:
        at_zero, at_one = y == 0, (y == 1) & np.any(self.one)
        log_base = self.base.log_density(y)
        if not self.discrete:
            log_base = np.where(at_zero | at_one, -np.inf, log_base)
        return self._mix(log_base, at_zero, at_one)

    def log_cdf(self, y: Any) -> Array:
        return self._mix(self.base.log_cdf(y), y >= 0, y >= 1)

    def log_sf(self, y: Any) -> Array:
        return self._mix(self.base.log_sf(y), y < 0, y < 1)

    @quietly
    def quantile(self, p: Any) -> Array:
        inner = self.base.quantile(np.clip((p - self.zero) / self._rest, 0, 1))
        return np.where(p <= self.zero, 0, inner)

    @quietly
    def upper_quantile(self, q: Any) -> Array:
        inner = self.base.upper_quantile(np.clip((q - self.one) / self._rest, 0, 1))
        return np.where(q >= 1 - self.zero, 0, inner)

    def mean(self) -> Array:
        return self._rest * self.base.mean() + self.one

    def variance(self) -> Array:
        square = self.base.variance() + self.base.mean() ** 2
        return self._rest * square + self.one - self.mean() ** 2

    @quietly
    def moment_between(self, low: Any, high: Any, power: int) -> Array:
        zero, one = self.zero * ((low < 0) & (high >= 0)), self.one * ((low < 1) & (high >= 1))
        rest = self._rest * np.exp(self.base.log_between(low, high))
        total = np.where(rest > 0, rest * self.base.moment_between(low, high, power), 0)
        return (total + one) / (rest + zero + one)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        u, plain = rng.random(shape), self.base.sample(rng, shape)
        return np.where(u < self.zero, 0, np.where(u > 1 - self.one, 1, plain))

    def at(self, mask: Array) -> Law:
        return Inflated(self.base.at(mask), picked(self.zero, mask), picked(self.one, mask))


@dataclass(frozen=True, eq=False)
class Categorical(Law):
    """Categories 1 to K, with their log probabilities on the last axis."""

    log_p: Array

    @property
    def discrete(self) -> bool:
        return True

    @property
    def probabilities(self) -> Array:
        return np.exp(self.log_p)

    @property
    def _codes(self) -> Array:
        return np.arange(1, self.log_p.shape[-1] + 1)

    def _total(self, chosen: Array) -> Array:
        return np.logaddexp.reduce(np.where(chosen, self.log_p, -np.inf), axis=-1)

    def log_density(self, y: Any) -> Array:
        found = np.array(-np.inf)
        for code in self._codes:
            found = np.where(y == code, self.log_p[..., code - 1], found)
        return found

    def log_cdf(self, y: Any) -> Array:
        return self._total(self._codes <= np.asarray(y)[..., None])

    def log_sf(self, y: Any) -> Array:
        return self._total(self._codes > np.asarray(y)[..., None])

    def mean(self) -> Array:
        return self.probabilities @ self._codes

    def variance(self) -> Array:
        return self.probabilities @ self._codes**2 - self.mean() ** 2

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        passed = rng.random(shape)[..., None] > self.probabilities.cumsum(axis=-1)[..., :-1]
        return 1 + passed.sum(axis=-1)

    def at(self, mask: Array) -> Law:
        return Categorical(np.broadcast_to(self.log_p, (*mask.shape, len(self._codes)))[mask])
