"""The generalised extreme value family, for the largest value in each block of observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesglm.families.family import SIGMA, Family, FamilyParameter, Values, mu
from bayesglm.families.laws import CANCELLED, Law, Shape
from bayesglm.families.links import SOFT, identity, inverse, log, log1p
from bayesglm.families.numerics import Array, bounded, log_inv_cloglog, quietly
from bayesglm.families.real_laws import Scaled
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm, elementwise
from bayesglm.families.support import REAL, Support
from bayesglm.families.time_laws import log_tilted_gumbel

# With this added, a xi of exactly 0 gives the Gumbel limit and no other changes.
_NOT_ZERO = 1e-100
# Nearer to 0 than this, the moments' gamma functions cancel and their series take over.
_SMALL = 1e-5


@dataclass(frozen=True, eq=False)
class ExtremeValue(Scaled):
    """log(1 + xi Z) / xi is a standard Gumbel, so Z has a least or a greatest value."""

    xi: Array

    def _gumbel(self, z: Array) -> Array:
        return np.log1p(np.maximum(self.xi * z, -1)) / self.xi

    def _from_gumbel(self, w: Array) -> Array:
        return self.location + self.scale * np.expm1(self.xi * w) / self.xi

    def _log_density(self, z: Array) -> Array:
        w = self._gumbel(z)
        return np.where(np.isinf(w), -np.inf, -(1 + self.xi) * w - np.exp(-w))

    def _log_tail(self, z: Array, upper: bool) -> Array:
        w = self._gumbel(z)
        return log_inv_cloglog(-w) if upper else -np.exp(-w)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.expm1(self.xi * rng.gumbel(size=shape)) / self.xi

    @quietly
    def quantile(self, p: Any) -> Array:
        return self._from_gumbel(-np.log(-np.log(p)))

    @quietly
    def upper_quantile(self, q: Any) -> Array:
        return self._from_gumbel(-np.log(-np.log1p(-q)))

    @quietly
    def variance(self) -> Array:
        xi, first = self.xi, special.gammaln(1 - self.xi)
        plain = np.expm1(special.gammaln(1 - 2 * xi) - 2 * first) / xi**2
        spread = np.where(np.abs(xi) < 10 * _SMALL, np.pi**2 / 6 + 2 * special.zeta(3) * xi, plain)
        return np.where(xi < 0.5, self.scale**2 * np.exp(2 * first) * spread, np.inf)

    @quietly
    def ends(self, low: Any, high: Any) -> tuple[Array, Array]:
        least, greatest = self.quantile(0.0), self.upper_quantile(0.0)
        first = np.maximum(low, np.minimum(least, high))
        return super().ends(first, np.minimum(high, np.maximum(greatest, low)))

    def _growth(self, power: int, low: Any, high: Any, log_mass: Array) -> Array:
        """The mean of (1 + xi Z)^power over a range, or NaN if the whole law's is infinite."""
        share = np.where(power * self.xi < 1, power * self.xi, 0)
        ends = self._gumbel(self._standard(low)), self._gumbel(self._standard(high))
        log_part = special.gammaln(1 - share) + log_tilted_gumbel(share, *ends)
        return np.where(power * self.xi < 1, np.exp(log_part - log_mass), np.nan)

    def closed_mean(self, low: Any, high: Any, log_mass: Array) -> tuple[Array, Array]:
        mean = self.location + self.scale * (self._growth(1, low, high, log_mass) - 1) / self.xi
        mean = np.where((self.xi >= 1) & np.isposinf(high), np.inf, mean)
        narrowness = 1 + self.scale / (high - low)
        return mean, (1 - log_mass) * narrowness**2 / np.minimum(np.abs(self.xi), 1)

    @quietly
    def variance_between(self, low: Any, high: Any) -> Array:
        log_mass = self.log_between(low, high)
        mean, square = (self._growth(power, low, high, log_mass) for power in (1, 2))
        spread = np.where((self.xi >= 0.5) & np.isposinf(high), np.inf, square - mean**2)
        rough = ~(spread > CANCELLED * (1 - log_mass) * mean**2) & ~np.isinf(spread)
        rough |= high - low < 1e-3 * self.scale
        variance = np.where(np.isinf(spread), np.inf, spread * (self.scale / self.xi) ** 2)
        return self.patched(variance, rough, Law.variance_between, low, high)


@quietly
def _law(p: Values) -> Law:
    xi, sigma = np.minimum(p["xi"], 1e6) + _NOT_ZERO, bounded(p["sigma"])
    series = np.euler_gamma + xi * (np.euler_gamma**2 + np.pi**2 / 6) / 2
    shift = np.where(np.abs(xi) < _SMALL, series, np.expm1(special.gammaln(1 - xi)) / xi)
    return ExtremeValue(p["mu"], sigma, np.where(xi < 1, p["mu"] + sigma * shift, np.inf), xi=xi)


def _in_stan(_: StanContext) -> StanLaw:
    growth = "{tail} .* ({y} - {mu}) ./ {sigma}"
    # A bound may lie past the last possible value, where an observed response may not.
    bound = f"log1p(fmax({growth}, 1e-16 - 1)) ./ {{tail}}"
    w = f"log1p({growth}) ./ {{tail}}"
    return elementwise(
        (StanTerm(f"-(1 + {{tail}}) .* {w}\n    - exp(-{w}) - log({{sigma}})", "each"),),
        f"(-exp(fmin(-{bound}, 600)))",
        f"log_inv_cloglog(-{bound})",
        locals={"tail": (f"{{xi}} + {_NOT_ZERO}", "xi, with the Gumbel limit at 0")},
    )


_XI = FamilyParameter(
    "xi",
    Support("numbers above -1", -1),
    (log1p, identity),
    "weight of the upper tail",
    brms="normal(0, 2.5)",
    weak="normal(0, 0.5)",
    brms_intercept="normal(0, 4)",
    start=0.01,
)
FAMILIES = (
    Family(
        "gen_extreme_value",
        REAL,
        (mu(REAL, identity, log, inverse, *SOFT), SIGMA, _XI),
        _in_stan,
        _law,
    ),
)
