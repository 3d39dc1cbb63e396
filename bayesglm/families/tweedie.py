"""The Tweedie family, for amounts that may be exactly 0. Its variance is phi mu^power.

The response is the sum of a Poisson number of gamma values. See Dunn and Smyth (2005).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesglm.families.family import Family, FamilyParameter, Values, mu
from bayesglm.families.inflated import ABOVE_ZERO
from bayesglm.families.laws import Law, Shape
from bayesglm.families.links import SCALE_LINKS, SOFT, identity, inverse, log, logitm1, sqrt
from bayesglm.families.numerics import Array, log_gamma_peak, log_gamma_tail, quietly
from bayesglm.families.positive_laws import Positive
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm
from bayesglm.families.support import POSITIVE, Columns, Support

# From this many events on, terms one sd apart give their sum to 8 digits, as the trapezoid rule
# does for any smooth bell.
_MANY = 40
_MOST_STEPS = 200

type Term = Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Tweedie(Positive):
    """Y / exp(`log_unit`) is the sum of gamma(`shape`, 1) values, exp(`log_rate`) on average."""

    log_rate: Array
    log_unit: Array
    shape: Array

    @quietly
    def _over_events(self, y: Any, term: Term, pick: Callable[[Array, Array], Array]) -> Array:
        """The log mean, over numbers of events from 1 up, of exp(term(log x, their shape)).

        The terms are log-concave. They peak at `pick` of the number that best explains y and the
        mean number.
        """
        log_x = np.log(np.clip(y, 1e-300, 1e300)) - self.log_unit
        size = np.broadcast(log_x, self.log_rate, self.shape).shape
        log_x, log_rate, shape = (
            np.broadcast_to(x, size).ravel() for x in (log_x, self.log_rate, self.shape)
        )
        best = (log_rate + shape * (log_x - np.log(shape))) / (1 + shape)
        peak = np.clip(np.round(np.exp(pick(best, log_rate))), 1, 1e15)
        # Where the Poisson's own peak counts, the other factor is flat or y is near the mean.
        spread = np.where(np.abs(np.exp(best) - peak) > 9 * np.sqrt(peak), 1, 1 + shape)
        stride = np.where(peak > _MANY, np.maximum(np.floor(np.sqrt(peak / spread)), 1), 1)
        total = np.full(len(peak), -np.inf)
        for sign, first in ((1, 0), (-1, 1)):
            rows = np.arange(len(peak))
            for step in range(first, _MOST_STEPS):
                count = peak[rows] + sign * step * stride[rows]
                rows, count = rows[count >= 1], count[count >= 1]
                if not len(rows):
                    break
                value = _log_gamma_density(log_rate[rows], count) - np.log(count)
                value += term(log_x[rows], count * shape[rows])
                total[rows] = np.logaddexp(total[rows], value)
                rows = rows[value > total[rows] - 22]
        return (total + np.log(stride)).reshape(size)

    @quietly
    def log_density(self, y: Any) -> Array:
        value = self._over_events(y, _log_gamma_density, lambda best, _: best) - np.log(y)
        return np.where(y > 0, value, np.where(y == 0, -np.exp(self.log_rate), -np.inf))

    def _log_below(self, y: Array) -> Array:
        some = self._over_events(y, lambda x, a: log_gamma_tail(x, a, False), np.minimum)
        return np.logaddexp(-np.exp(self.log_rate), some)

    def _log_above(self, y: Array) -> Array:
        return self._over_events(y, lambda x, a: log_gamma_tail(x, a, True), np.maximum)

    @quietly
    def _log_tail(self, y: Any, upper: bool) -> Array:
        """The smaller tail is summed, and the other is what it leaves."""
        inside = (y > 0) & (y < np.inf)
        is_low = np.where(inside, (y < self.mean()) & (self.log_rate > 0), y <= 0)
        small = np.where(y == 0, -np.exp(self.log_rate), np.full(is_low.shape, -np.inf))
        small = self.patched(small, inside & is_low, Tweedie._log_below, y)
        small = np.minimum(self.patched(small, inside & ~is_low, Tweedie._log_above, y), 0)
        return np.where(is_low == upper, np.log(-np.expm1(small)), small)

    def log_cdf(self, y: Any) -> Array:
        return self._log_tail(y, False)

    def log_sf(self, y: Any) -> Array:
        return self._log_tail(y, True)

    @quietly
    def mean(self) -> Array:
        return self.shape * np.exp(self.log_rate + self.log_unit)

    @quietly
    def variance(self) -> Array:
        return self.shape * (1 + self.shape) * np.exp(self.log_rate + 2 * self.log_unit)

    @quietly
    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        # Past this many events, the sum is its mean to 7 digits.
        log_rate = np.minimum(self.log_rate, 33)
        total = rng.standard_gamma(rng.poisson(np.exp(log_rate), shape) * self.shape)
        return np.exp(np.log(total) + self.log_unit + self.log_rate - log_rate)


def _log_gamma_density(log_x: Array, shape: Array) -> Array:
    """That of log(x), about its peak so that large terms do not cancel."""
    ratio = log_x - np.log(shape)
    return log_gamma_peak(shape) + shape * (ratio - np.expm1(ratio))


@quietly
def _law(p: Values) -> Law:
    power, log_mu = np.clip(p["power"], 1 + 1e-9, 2 - 1e-9), p.log_mu()
    log_phi = np.log(np.clip(p["phi"], 1e-250, 1e250))
    log_rate = (2 - power) * log_mu - log_phi - np.log(2 - power)
    log_unit = (power - 1) * log_mu + log_phi + np.log(power - 1)
    return Tweedie(log_rate, log_unit, (2 - power) / (power - 1))


def _in_stan(setting: StanContext) -> StanLaw:
    log_mu = setting.log_mu
    size = f"-{{y}} .* exp((1 - {{power}}) .* {log_mu}) ./ (({{power}} - 1) .* {{phi}})"
    events = f"-exp((2 - {{power}}) .* {log_mu}) ./ ((2 - {{power}}) .* {{phi}})"
    series = StanTerm("log_tweedie_series({y}, {phi}, {power})", "single", ABOVE_ZERO)
    if setting.shared >= {"phi", "power"}:
        series = StanTerm("log_tweedie_rows({y}, {phi}, {power})", "each", ABOVE_ZERO)
    terms = (
        StanTerm(events, "each"),
        StanTerm(size, "each", ABOVE_ZERO),
        series,
    )
    return StanLaw(terms, functions={"log_tweedie_series": {"many": _MANY}})


def _moments(columns: Columns) -> tuple[float, float, float]:
    """The mean, the variance and the power, if the rows were all alike.

    The mean number of events is -log P(0), and is also 1 / ((2 - power) CV^2).
    """
    y, weights = columns["y"], columns.get("weights")
    mean = float(np.average(y, weights=weights)) or 1.0
    variance = float(np.average((y - mean) ** 2, weights=weights)) or mean**2
    zeros = np.clip(np.average(y == 0, weights=weights), 1e-3, 1 - 1e-3)
    return mean, variance, float(np.clip(2 + mean**2 / variance / np.log(zeros), 1.3, 1.7))


def _typical_phi(columns: Columns) -> float:
    mean, variance, power = _moments(columns)
    return float(variance / mean**power)


_WIDE = "lognormal({log_typical}, 4)"
_PARAMETERS = (
    mu(POSITIVE, log, identity, inverse, sqrt, *SOFT),
    FamilyParameter("phi", POSITIVE, SCALE_LINKS, "dispersion", _WIDE, _WIDE, typical=_typical_phi),
    FamilyParameter(
        "power",
        Support("numbers strictly between 1 and 2", 1, 2),
        (logitm1, identity),
        "power of mu in the variance",
        "uniform(1, 2)",
        "uniform(1, 2)",
        "logistic(0, 1)",
        typical=lambda columns: _moments(columns)[2],
    ),
)
tweedie = Family(
    "tweedie",
    Support("numbers from 0 up", 0, closed=(True, False)),
    _PARAMETERS,
    _in_stan,
    _law,
    takes_ranges=False,
)

FAMILIES = (tweedie,)
