"""The Wiener diffusion model of a choice between two answers, and of the time that it takes.

Evidence starts at `bias` times `bs`, drifts at the rate `mu` with unit variance, and stops at 0 or
`bs`. The formulas are in units where the boundaries are 1 apart: u is the time, w the distance from
the start to the boundary that is hit, and v the drift away from it. See Navarro and Fuss (2009).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.families.family import Family, FamilyParameter, Values, mu, probability
from bayesglm.families.laws import Law, Shape
from bayesglm.families.links import SCALE_LINKS, SOFT, identity, log
from bayesglm.families.numerics import Array, patched, quietly
from bayesglm.families.positive import NDT
from bayesglm.families.positive_laws import Positive
from bayesglm.families.stan_laws import RowSet, StanContext, StanLaw, StanTerm
from bayesglm.families.support import POSITIVE, REAL, Columns
from bayesglm.families.time_laws import InverseGaussian

# At this u, four terms of the series for short times and three of that for long times both leave
# an error below 1e-8.
_SWITCH = 0.4
_IMAGES, _WAVES = (0, -2, 2, -4), (1, 2, 3)
_SLOWEST = 1e-9


def _survived(u: Array, w: Array) -> Array:
    """For a short time, the chance that a path which reaches its boundary missed the other."""
    total = np.zeros(())
    for k in _IMAGES:
        decay = np.exp(-k * (k + 2 * w) / (2 * u))
        total = total + (w + k) / w * decay
    return total


def _waves(u: Array, w: Array, v: Array | None = None) -> Array:
    """The log of the series for long times. With `v`, each term is integrated from u on."""
    total = np.array(0.0)
    for k in _WAVES:
        term = k * np.sin(k * np.pi * w) * np.exp((1 - k**2) * np.pi**2 * u / 2)
        total = total + (term if v is None else 2 * term / (v**2 + (k * np.pi) ** 2))
    return np.log(np.pi * total) - np.pi**2 * u / 2


def _log_unopposed(u: Array, w: Array) -> Array:
    """The log density with no drift and only one boundary."""
    return np.log(w) - np.log(2 * np.pi) / 2 - 1.5 * np.log(u) - w**2 / (2 * u)


def _log_driftless(u: Array, w: Array) -> Array:
    short = _log_unopposed(u, w) + np.log(_survived(u, w))
    return patched(short, u > _SWITCH, _waves, u, w)


def _chance_by(u: Array, w: Array, v: Array) -> Array:
    """The chance of hitting the boundary by a short time: an inverse Gaussian for each image."""
    total, speed = np.array(0.0), np.abs(v)
    for k in _IMAGES:
        far = np.abs(w + k)
        reached = InverseGaussian(far / speed, far**2).log_cdf(u)
        total = total + np.sign(w + k) * np.exp(reached - v * w - speed * far)
    return total


def _time_moments(w: Array, v: Array) -> tuple[Array, Array]:
    """The mean and variance of u, given the boundary.

    Its Laplace transform is in proportion to sinh((1 - w) s) / sinh(s), with s^2 = v^2 + 2 theta.
    """

    def cumulants(width: Any) -> tuple[Array, Array]:
        x = np.abs(v) * width
        first = np.where(x < 0.02, 1 / 3 - x**2 / 45, (x / np.tanh(x) - 1) / x**2)
        second = (x / np.tanh(x) + (x / np.sinh(x)) ** 2 - 2) / x**4
        return width**2 * first, width**4 * np.where(x < 0.04, 2 / 45 - 8 * x**2 / 945, second)

    whole, rest = cumulants(1.0), cumulants(1 - w)
    return whole[0] - rest[0], whole[1] - rest[1]


def _draw_times(rng: np.random.Generator, w: Array, speed: Array) -> Array:
    """Given the boundary: a time to reach it alone, kept if the path missed the other one."""
    times, left = np.empty(len(w)), np.arange(len(w))
    while len(left):
        near = w[left]
        times[left] = u = InverseGaussian(near / speed[left], near**2).sample(rng, near.shape)
        kept = np.exp(_log_driftless(u, near) - _log_unopposed(u, near))
        left = left[rng.random(len(left)) > kept]
    return times


@dataclass(frozen=True, eq=False)
class Wiener(Positive):
    """The response time, whichever boundary is hit.

    With `upper`, which says for each row whether that was the upper one, the density is that of
    the time and the decision together. Where it is NaN, a draw is negative at the lower boundary.
    """

    drift: Array
    separation: Array
    delay: Array
    bias: Array
    upper: Array | None = None

    def _time(self, y: Any) -> Array:
        return np.maximum(y - self.delay, 0) / self.separation**2

    def _side(self, upper: Any) -> tuple[Array, Array]:
        """w and v."""
        v = self.drift * self.separation
        v = np.where(np.abs(v) < _SLOWEST, _SLOWEST, v)
        return np.where(upper, 1 - self.bias, self.bias), np.where(upper, -v, v)

    @quietly
    def chance(self, upper: bool) -> Array:
        """Of hitting that boundary first."""
        w, v = self._side(upper)
        speed = 2 * np.abs(v)
        return np.exp(-2 * np.maximum(v, 0) * w) * np.expm1(-speed * (1 - w)) / np.expm1(-speed)

    @quietly
    def _log_joint(self, y: Any, upper: Any) -> Array:
        u, w, v = np.broadcast_arrays(self._time(y), *self._side(upper))
        value = _log_driftless(u, w) - v * (w + v * u / 2) - 2 * np.log(self.separation)
        return np.where(u > 0, value, -np.inf)

    @quietly
    def log_density(self, y: Any) -> Array:
        if self.upper is None:
            return np.logaddexp(self._log_joint(y, False), self._log_joint(y, True))
        return self._log_joint(y, self.upper)

    @quietly
    def _log_tails(self, y: Any) -> tuple[Array, Array]:
        u, sides = self._time(y), (self._side(False), self._side(True))
        early, late = np.minimum(u, _SWITCH), np.maximum(u, _SWITCH)
        below = np.clip(_chance_by(early, *sides[0]) + _chance_by(early, *sides[1]), 0, 1)
        lower, upper = (_waves(late, w, v) - v * (w + v * late / 2) for w, v in sides)
        above = np.where(np.isinf(u), -np.inf, np.logaddexp(lower, upper))
        log_cdf = np.where(u > _SWITCH, np.log1p(-np.exp(above)), np.log(below))
        return log_cdf, np.where(u > _SWITCH, above, np.maximum(np.log1p(-below), above))

    def log_cdf(self, y: Any) -> Array:
        return self._log_tails(y)[0]

    def log_sf(self, y: Any) -> Array:
        return self._log_tails(y)[1]

    @quietly
    def _moments(self) -> tuple[Array, Array]:
        p, q = self.chance(False), self.chance(True)
        (a, within_a), (b, within_b) = (_time_moments(*self._side(up)) for up in (False, True))
        variance = p * within_a + q * within_b + p * q * (a - b) ** 2
        return self.delay + self.separation**2 * (p * a + q * b), self.separation**4 * variance

    def mean(self) -> Array:
        return self._moments()[0]

    def variance(self) -> Array:
        return np.maximum(self._moments()[1], 0)

    def ends(self, low: Any, high: Any) -> tuple[Array, Array]:
        return super().ends(np.maximum(low, np.minimum(self.delay, high)), high)

    def mean_between(self, low: Any, high: Any) -> Array:
        return Law.mean_between(replace(self, upper=None), low, high)

    @quietly
    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        upper = rng.random(shape) < self.chance(True)
        w, v = self._side(upper)
        u = _draw_times(rng, w.ravel(), np.abs(v).ravel()).reshape(shape)
        times = self.delay + self.separation**2 * u
        return (
            times if self.upper is None else np.where(np.isnan(self.upper) & ~upper, -times, times)
        )


def _law(p: Values) -> Law:
    separation, bias = np.clip(p["bs"], 1e-50, 1e50), np.clip(p["bias"], 1e-12, 1 - 1e-12)
    return Wiener(p["mu"], separation, p["ndt"], bias, p.get("dec"))


def _in_stan(_: StanContext) -> StanLaw:
    lower = RowSet("lower", "that end at the lower boundary", lambda c: c["dec"] == 0)
    upper = RowSet("upper", "that end at the upper boundary", lambda c: c["dec"] == 1)
    terms = (
        StanTerm("log_first_passage({u}, {bias}) - {v} .* {bias}", "each", lower),
        StanTerm("log_first_passage({u}, 1 - {bias}) + {v} .* (1 - {bias})", "each", upper),
        StanTerm("-0.5 * square({v}) .* {u}", "each"),
        StanTerm("-2 * log({bs})", "each"),
    )
    scaled = {
        "u": ("({y} - {ndt}) ./ square({bs})", "decision time, with the boundaries 1 apart"),
        "v": ("{mu} .* {bs}", "drift, likewise"),
    }
    return StanLaw(terms, locals=scaled, functions={"log_first_passage": {"switch": _SWITCH}})


def _root_time(columns: Columns) -> float:
    """The distance that the evidence wanders in a typical decision time."""
    mean = np.average(columns["y"], weights=columns.get("weights"))
    return float(np.sqrt(mean - 0.9 * columns["y"].min()))


_DRIFT = replace(
    mu(REAL, identity, log, *SOFT), about="drift rate", typical=lambda rows: 1 / _root_time(rows)
)
_SEPARATION = FamilyParameter(
    "bs",
    POSITIVE,
    SCALE_LINKS,
    "boundary separation",
    brms="gamma(1, 1)",
    weak="lognormal({log_typical}, 1.5)",
    brms_intercept="normal(-0.6, 1.3)",
    typical=lambda rows: 2 * _root_time(rows),
)
wiener = Family(
    "wiener",
    replace(POSITIVE, remedy="Give each time as it was measured, and the decision in dec()."),
    (
        _DRIFT,
        _SEPARATION,
        replace(NDT, about="non-decision time"),
        probability("bias", "starting point, as a share of bs", 0.5),
    ),
    _in_stan,
    _law,
    takes_ranges=False,
    needs=("dec",),
)

FAMILIES = (wiener,)
