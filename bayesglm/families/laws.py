"""Distributions over arrays of parameters: SciPy's, and truncated, inflated and categorical ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Array = np.ndarray
type Shape = tuple[int, ...]


class Law(ABC):
    """A distribution whose parameters broadcast against its argument."""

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

    def quantile(self, p: Any) -> Array:
        raise NotImplementedError

    def upper_quantile(self, q: Any) -> Array:
        """The y that is exceeded with probability q."""
        raise NotImplementedError

    def at(self, mask: Array) -> "Law":
        """The same law for the elements where `mask` holds, flattened."""
        raise NotImplementedError

    def log_between(self, low: Any, high: Any) -> Array:
        """log P(low < Y <= high), from whichever tail keeps its precision."""
        if np.all(np.isposinf(high)):
            return self.log_sf(low)
        if np.all(np.isneginf(low)):
            return self.log_cdf(high)
        below = self.log_cdf(low)
        from_left = log_diff_exp(self.log_cdf(high), below)
        return np.where(below < -0.7, from_left, log_diff_exp(self.log_sf(low), self.log_sf(high)))


def log_diff_exp(a: Array, b: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(a > b, a + np.log(-np.expm1(b - a)), -np.inf)


def just_below(y: Any) -> Array:
    """The point whose cdf is P(Y < y)."""
    return np.nextafter(y, -np.inf)


def _at(values: Any, mask: Array) -> Array:
    return np.broadcast_to(values, mask.shape)[mask]


@dataclass(frozen=True, eq=False)
class SciPyLaw(Law):
    """A distribution from `scipy.stats`, by name.

    `density` and `expected` are short cuts for the two methods that run over every draw and row.
    SciPy's generic versions are several times slower.
    """

    name: str
    args: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    expected: Any = None
    density: Callable[[Array], Array] | None = None

    @property
    def _scipy(self) -> Any:
        from scipy import stats

        return getattr(stats, self.name)

    def _call(self, method: str, *first: Any, **more: Any) -> Array:
        return getattr(self._scipy, method)(*first, *self.args, **self.options, **more)

    @property
    def discrete(self) -> bool:
        return hasattr(self._scipy, "logpmf")

    def log_density(self, y: Any) -> Array:
        if self.density:
            return self.density(y)
        return self._call("logpmf" if self.discrete else "logpdf", y)

    def log_cdf(self, y: Any) -> Array:
        return self._call("logcdf", y)

    def log_sf(self, y: Any) -> Array:
        return self._call("logsf", y)

    def quantile(self, p: Any) -> Array:
        return self._call("ppf", p)

    def upper_quantile(self, q: Any) -> Array:
        return self._call("isf", q)

    def mean(self) -> Array:
        return self._call("mean") if self.expected is None else self.expected

    def variance(self) -> Array:
        return self._call("var")

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._call("rvs", size=shape, random_state=rng)

    def at(self, mask: Array) -> Law:
        options = {key: _at(value, mask) for key, value in self.options.items()}
        return SciPyLaw(self.name, tuple(_at(arg, mask) for arg in self.args), options)


@dataclass(frozen=True, eq=False)
class Truncated(Law):
    """`base`, given that low < Y <= high."""

    base: Law
    low: Any
    high: Any = np.inf

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    def _log_mass(self) -> Array:
        return self.base.log_between(self.low, self.high)

    def log_density(self, y: Any) -> Array:
        inside = (y > self.low) & (y <= self.high)
        return np.where(inside, self.base.log_density(y) - self._log_mass(), -np.inf)

    def log_between(self, low: Any, high: Any) -> Array:
        low, high = (np.clip(end, self.low, self.high) for end in (low, high))
        return self.base.log_between(low, high) - self._log_mass()

    def log_cdf(self, y: Any) -> Array:
        return self.log_between(-np.inf, y)

    def log_sf(self, y: Any) -> Array:
        return self.log_between(y, np.inf)

    def quantile(self, p: Any) -> Array:
        return self._quantile(p, 1 - p)

    def upper_quantile(self, q: Any) -> Array:
        return self._quantile(1 - q, q)

    def _quantile(self, p: Any, q: Any) -> Array:
        mass = np.exp(self._log_mass())
        below = np.exp(self.base.log_cdf(self.low)) + p * mass
        above = np.exp(self.base.log_sf(self.high)) + q * mass
        y = np.where(below < 0.5, self.base.quantile(below), self.base.upper_quantile(above))
        return np.clip(y, np.floor(self.low) + 1 if self.discrete else self.low, self.high)

    def mean(self) -> Array:
        return self._moment(1)

    def variance(self) -> Array:
        return self._moment(2) - self._moment(1) ** 2

    def _moment(self, power: int) -> Array:
        if not self.discrete:
            # The tanh-sinh rule on the quantile function, which copes with its infinite ends.
            t = np.arange(-3, 3.1, 0.25)
            p = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
            nodes = zip(p, p[::-1], 0.25 * np.pi * np.cosh(t) * p * p[::-1], strict=True)
            return sum((w * self._quantile(p, q) ** power for p, q, w in nodes), np.array(0.0))
        mass = np.exp(self._log_mass())
        first = max(int(np.max(np.maximum(self.low, -1))) + 1, 0)
        if np.all(np.isposinf(self.high)) and (first <= 1 or np.all(mass > 1e-5)):
            # What is cut off is a short sum, where the tail that is kept may be a long one.
            mean = self.base.mean()
            total = mean if power == 1 else self.base.variance() + mean**2
            for k in range(1, first):
                total = total - (k <= self.low) * k**power * np.exp(self.base.log_density(k))
            return total / mass
        values = range(
            int(np.min(np.maximum(self.low, 0))), int(np.max(self.upper_quantile(1e-12))) + 1
        )
        return sum((k**power * np.exp(self.log_density(k)) for k in values), np.array(0.0))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        """By rejection while that is quick, then by the quantile function."""
        y = np.array(self.base.sample(rng, shape), dtype=float)
        for attempt in range(31):
            outside = (y <= self.low) | (y > self.high)
            if not outside.any():
                break
            rest, size = self.at(outside), int(outside.sum())
            last = attempt == 30
            y[outside] = rest.quantile(rng.random(size)) if last else rest.base.sample(rng, (size,))
        return y

    def at(self, mask: Array) -> "Truncated":
        return Truncated(self.base.at(mask), _at(self.low, mask), _at(self.high, mask))


@dataclass(frozen=True, eq=False)
class Inflated(Law):
    """`base`, mixed with extra mass at 0 and, for proportions, at 1."""

    base: Law
    zero: Any
    one: Any = 0.0

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    @property
    def _rest(self) -> Array:
        return 1 - self.zero - self.one

    def _mix(self, log_base: Array, with_zero: Any, with_one: Any) -> Array:
        extra = self.zero * with_zero + self.one * with_one
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(self._rest) + log_base, np.log(extra))

    def log_density(self, y: Any) -> Array:
        at_one = (y == 1) & np.any(self.one)
        if self.discrete:
            return self._mix(self.base.log_density(y), y == 0, at_one)
        atom = (y == 0) | at_one
        smooth = self.base.log_density(np.where(atom, 0.5, y))
        return self._mix(np.where(atom, -np.inf, smooth), y == 0, at_one)

    def log_cdf(self, y: Any) -> Array:
        return self._mix(self.base.log_cdf(y), y >= 0, y >= 1)

    def log_sf(self, y: Any) -> Array:
        return self._mix(self.base.log_sf(y), y < 0, y < 1)

    def quantile(self, p: Any) -> Array:
        inner = self.base.quantile(np.clip((p - self.zero) / self._rest, 0, 1))
        return np.where(p <= self.zero, 0, inner)

    def upper_quantile(self, q: Any) -> Array:
        inner = self.base.upper_quantile(np.clip((q - self.one) / self._rest, 0, 1))
        return np.where(q >= 1 - self.zero, 0, inner)

    def mean(self) -> Array:
        return self._rest * self.base.mean() + self.one

    def variance(self) -> Array:
        square = self.base.variance() + self.base.mean() ** 2
        return self._rest * square + self.one - self.mean() ** 2

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        u = rng.random(shape)
        return np.where(
            u < self.zero, 0, np.where(u > 1 - self.one, 1, self.base.sample(rng, shape))
        )

    def at(self, mask: Array) -> Law:
        return Inflated(self.base.at(mask), _at(self.zero, mask), _at(self.one, mask))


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
        return np.where(self._codes == np.asarray(y)[..., None], self.log_p, -np.inf).max(axis=-1)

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
