"""The distributions of `scipy.stats`, as laws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.laws import Array, Law, Shape, picked, quietly


@dataclass(frozen=True, eq=False)
class SciPyLaw(Law):
    """A distribution from `scipy.stats`, by name.

    The short cuts are for what runs over every draw and row. SciPy's generic methods are several
    times slower, and importing them takes longer than many fits.

    Attributes
    ----------
    expected, density
        The mean, and the log density.
    kernel
        Stein's kernel: times the density at y, it is the integral of (Y - mean) above y. It gives
        a truncated law's mean in closed form.
    """

    name: str
    args: tuple[Any, ...] = ()
    expected: Any = None
    density: Callable[[Array], Array] | None = None
    kernel: Callable[[Array], Array] | None = None

    @quietly
    def _call(self, method: str, *first: Any, **more: Any) -> Array:
        from scipy import stats

        return getattr(getattr(stats, self.name), method)(*first, *self.args, **more)

    @quietly
    def log_density(self, y: Any) -> Array:
        if self.density:
            return self.density(y)
        return self._call("logpmf" if self.discrete else "logpdf", y)

    @quietly
    def _log_tail(self, method: str, y: Any) -> Array:
        # SciPy's generic logcdf and logsf first solve for every element's median.
        value = np.array(np.log(np.maximum(self._call(method, y), 0)))
        if (underflown := (value < -700) & np.isfinite(y)).any():
            value[underflown] = self.at(underflown)._call("log" + method, picked(y, underflown))
        return value

    def log_cdf(self, y: Any) -> Array:
        return self._log_tail("cdf", y)

    def log_sf(self, y: Any) -> Array:
        return self._log_tail("sf", y)

    def mean(self) -> Array:
        return self._call("mean") if self.expected is None else self.expected

    def variance(self) -> Array:
        return self._call("var")

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._call("rvs", size=shape, random_state=rng)

    def at(self, mask: Array) -> "SciPyLaw":
        return type(self)(self.name, tuple(picked(arg, mask) for arg in self.args))


class Continuous(SciPyLaw):
    @property
    def discrete(self) -> bool:
        return False

    def quantile(self, p: Any) -> Array:
        return self._call("ppf", p)

    def upper_quantile(self, q: Any) -> Array:
        return self._call("isf", q)

    @quietly
    def moment_between(self, low: Any, high: Any, power: int) -> Array:
        if power != 1 or not self.kernel:
            return super().moment_between(low, high, power)
        log_mass, mean = self.log_between(low, high), self.mean()
        for sign, end in ((1, low), (-1, high)):
            # Where the density is 0 or undefined, the end cuts nothing off.
            shift = self.kernel(end) * np.exp(self.log_density(end) - log_mass)
            mean = mean + sign * np.where(np.isfinite(shift), shift, 0)
        return np.clip(mean, low, high)


class SkewNormal(Continuous):
    """SciPy integrates the short tail one element at a time, and fails there on a matrix."""

    # The short tail starts where z^2 (1 + alpha^2) passes this.
    FAR = 25

    @staticmethod
    def rule() -> tuple[Array, Array]:
        """Gauss-Laguerre nodes and log weights, for an integrand that falls like exp(-x)."""
        nodes, weights = np.polynomial.laguerre.laggauss(8)
        return nodes, np.log(weights) + nodes

    @quietly
    def _log_tail(self, method: str, y: Any) -> Array:
        sign, (alpha, location, scale) = 1 if method == "cdf" else -1, self.args
        z, alpha = np.broadcast_arrays(sign * (y - location) / scale, sign * alpha)
        value = np.array(np.log(special.ndtr(z) - 2 * special.owens_t(z, alpha)))
        rate = -z * (1 + alpha**2)
        far = (alpha > 0) & (z < 0) & (-z * rate > self.FAR) & np.isfinite(z)
        # There the difference is lost to rounding, and the density falls almost exponentially.
        nodes, log_weights = self.rule()
        x = z[far][:, None] - nodes / rate[far][:, None]
        logs = log_weights - x**2 / 2 + special.log_ndtr(alpha[far][:, None] * x)
        value[far] = special.logsumexp(logs, axis=1) - np.log(np.sqrt(np.pi / 2) * rate[far])
        return value


class Counts(SciPyLaw):
    @property
    def discrete(self) -> bool:
        return True

    @quietly
    def _log_tail(self, method: str, y: Any) -> Array:
        value = super()._log_tail(method, y)
        # Where SciPy underflows, the tail is all but geometric.
        if (lost := np.isneginf(value) & np.isfinite(y)).any():
            law, step = self.at(lost), 1 if method == "sf" else -1
            first = np.floor(picked(y, lost)) + (step > 0)
            near, far = (law._call("logpmf", k) for k in (first, first + step))
            value[lost] = np.where(near > -np.inf, near - np.log(-np.expm1(far - near)), -np.inf)
        return value

    @quietly
    def log_sf(self, y: Any) -> Array:
        if np.all(np.floor(y) == 0):  # Every hurdle asks for this.
            return np.log(-np.expm1(self.log_density(np.floor(y))))
        return super().log_sf(y)


class FiniteCounts(Counts):
    """Counts up to the first argument, whose tails SciPy would sum one element at a time."""

    def _log_tail(self, method: str, y: Any) -> Array:
        total = np.array(-np.inf)
        for k in range(int(np.max(self.args[0])) + 1):
            counted = (k <= y) if method == "cdf" else (k > y)
            total = np.logaddexp(total, np.where(counted, self.log_density(k), -np.inf))
        return total
