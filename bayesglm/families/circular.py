"""The von Mises family, for angles."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from bayesglm.errors import warn
from bayesglm.families.family import Family, concentration, mu
from bayesglm.families.laws import Law, Shape
from bayesglm.families.links import identity, tan_half
from bayesglm.families.numerics import Array, bounded, first_point, gauss_legendre, quietly
from bayesglm.families.stan_laws import StanLaw, StanTerm
from bayesglm.families.support import REAL, Columns, Support

# A little wider than the circle, for a pi that was rounded up.
ANGLES = Support(
    "angles in radians from -π to π",
    -3.1416001,
    3.1416001,
    remedy="For degrees, use np.deg2rad((y + 180) % 360 - 180).",
)


def wrapped(angle: Any) -> Array:
    """The same direction, from -pi to pi."""
    return angle - 2 * np.pi * np.round(angle / (2 * np.pi))


def resultant(columns: Columns) -> complex:
    """The mean of the angles as unit vectors, which has their mean direction."""
    return complex(np.average(np.exp(1j * columns["y"]), weights=columns.get("weights")))


def warn_of_the_cut(response: str, columns: Columns) -> None:
    """Under the tan_half link, no predictor can carry the mean direction through pi."""
    mean = resultant(columns)
    # Rayleigh's test, at a level of 0.001, says whether the angles have a direction at all.
    if abs(np.angle(mean)) > 0.8 * np.pi and len(columns["y"]) * abs(mean) ** 2 > 7:
        warn(
            f"{response} points near ±π (its mean direction is {np.angle(mean):.2f}), which the "
            "tan_half link cannot cross. Use link='identity', or measure from the opposite side."
        )


@dataclass(frozen=True, eq=False)
class VonMises(Law):
    """The mean is the mean direction. The cdf and the variance are of the turn away from it."""

    mu: Array
    kappa: Array

    @property
    def discrete(self) -> bool:
        return False

    def _log_at(self, turn: Any) -> Array:
        return -2 * self.kappa * np.sin(turn / 2) ** 2 - np.log(2 * np.pi * special.i0e(self.kappa))

    def _beyond(self, turn: Any, power: int = 0) -> Array:
        """The log integral of turn^power times the density, up to where it has fallen by e^30."""
        end = 2 * np.arcsin(np.minimum(np.sqrt(np.sin(turn / 2) ** 2 + 15 / self.kappa), 1))
        top, nodes = self._log_at(turn), gauss_legendre(turn, np.maximum(end, turn), 24)
        terms = (weight * at**power * np.exp(self._log_at(at) - top) for at, weight in nodes)
        return top + np.log(sum(terms))

    def log_density(self, y: Any) -> Array:
        return self._log_at(y - self.mu)

    @quietly
    def _log_above(self, turn: Array) -> Array:
        tail = self._beyond(np.abs(turn))
        return np.where(turn > 0, tail, np.log1p(-np.exp(tail)))

    def log_cdf(self, y: Any) -> Array:
        return self._log_above(wrapped(self.mu - y))

    def log_sf(self, y: Any) -> Array:
        return self._log_above(wrapped(y - self.mu))

    def quantile(self, p: Any) -> Array:
        def too_small(turn: Array) -> Array:
            return self._log_above(np.clip(-turn, -np.pi, np.pi)) < np.log(p)

        return wrapped(self.mu + first_point(too_small, False).clip(-np.pi, np.pi))

    def upper_quantile(self, q: Any) -> Array:
        return self.quantile(1 - q)

    def mean(self) -> Array:
        return self.mu

    @quietly
    def variance(self) -> Array:
        return 2 * np.exp(self._beyond(0.0, 2))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return wrapped(self.mu + rng.vonmises(0, self.kappa, shape))


def _typical_kappa(columns: Columns) -> float:
    """With no predictors, by the approximation of Banerjee and others (2005)."""
    length = float(np.clip(abs(resultant(columns)), 0.5, 1 - 1e-12))
    return length * (2 - length**2) / (1 - length**2)


_KAPPA = replace(
    concentration("kappa", "concentration", "lognormal({log_typical}, 3)", start=2, power=-1),
    brms="gamma(2, 0.01)",
    brms_intercept="normal(5, 0.8)",
    typical=_typical_kappa,
)
_TERMS = (
    StanTerm("{kappa} .* cos({y} - {mu})", "each"),
    StanTerm("-log(2 * pi()) - log_modified_bessel_first_kind(0, {kappa})", "each"),
)
von_mises = Family(
    "von_mises",
    ANGLES,
    (replace(mu(REAL, tan_half, identity), about="mean direction"), _KAPPA),
    lambda _: StanLaw(_TERMS),
    lambda p: VonMises(p["mu"], bounded(p["kappa"])),
    is_circular=True,
    takes_ranges=False,
)

FAMILIES = (von_mises,)
