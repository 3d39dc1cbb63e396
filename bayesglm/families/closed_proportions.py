"""Families for proportions whose exact 0s and 1s come from the same process as the rest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.families.derived_laws import Inflated, Truncated
from bayesglm.families.family import Family, FamilyParameter, Values, mu
from bayesglm.families.inflated import INSIDE, ONE, ZERO, only, zero_one_inflated_beta
from bayesglm.families.laws import Law, Shape, weighted
from bayesglm.families.links import SCALE_LINKS, identity, logit
from bayesglm.families.numerics import Array, log_beta_cdf, log_beta_front, log_expit, quietly
from bayesglm.families.positive_laws import Beta, Positive
from bayesglm.families.proportions import beta, beta_law
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm
from bayesglm.families.support import POSITIVE, PROPORTION, REAL

_FROM_0_TO_1 = zero_one_inflated_beta.support


@quietly
def _ordered(p: Values) -> Law:
    """Kubinec (2023): an ordinal model says whether y is 0, between or 1, on the beta's scale."""
    gap = np.exp(np.minimum(p["cutone"], 700))
    low = p["eta"] - p["cutzero"]
    rest = np.exp(log_expit(low) + log_expit(gap - low)) * -np.expm1(-gap)
    return Inflated(beta.law(p), rest, np.exp(log_expit(-low)), np.exp(log_expit(low - gap)))


def _ordered_in_stan(setting: StanContext) -> StanLaw:
    law = beta.stan(setting)
    between = "log_inv_logit({eta} - {cutzero}) + log1m_inv_logit({eta} - {upper_cut})"
    terms = (
        StanTerm("log1m_inv_logit({eta} - {cutzero})", "each", ZERO),
        StanTerm("log_inv_logit({eta} - {upper_cut})", "each", ONE),
        StanTerm(between, "each", INSIDE),
        StanTerm("log1m_exp(-exp({cutone}))", "each", INSIDE),
        *only(INSIDE, law),
    )
    cut = {"upper_cut": ("{cutzero} + exp({cutone})", "threshold for a 1")}
    return StanLaw(terms, locals={**law.locals, **cut})


def _cut(name: str, about: str, prior: str, start: float) -> FamilyParameter:
    return FamilyParameter(name, REAL, (identity,), about, prior, prior, prior, start)


ordbeta = Family(
    "ordbeta",
    _FROM_0_TO_1,
    (
        mu(PROPORTION, logit),
        beta.parameter("phi"),
        _cut("cutzero", "threshold for a 0", "normal(-2, 4)", -2),
        _cut("cutone", "log distance from there to the threshold for a 1", "normal(1.3, 1)", 1.3),
    ),
    _ordered_in_stan,
    _ordered,
    takes_ranges=False,
)


@dataclass(frozen=True, eq=False)
class Clipped(Positive):
    """`base` stretched from (0, 1) to (-excess, 1 + excess), and then clipped to [0, 1]."""

    base: Beta
    excess: Array

    def _shrunk(self, y: Any) -> Array:
        return (y + self.excess) / (1 + 2 * self.excess)

    def _clipped(self, x: Array) -> Array:
        return np.clip(x + (2 * x - 1) * self.excess, 0, 1)

    def log_density(self, y: Any) -> Array:
        x = self._shrunk(y)
        value = self.base.log_density(x) - np.log1p(2 * self.excess)
        value = self.base.patched(value, y == 0, Beta.log_cdf, x)
        value = self.base.patched(value, y == 1, Beta.log_sf, x)
        return np.where((y < 0) | (y > 1), -np.inf, value)

    def log_cdf(self, y: Any) -> Array:
        return self.base.log_cdf(np.select([y < 0, y >= 1], [0, 1], self._shrunk(y)))

    def log_sf(self, y: Any) -> Array:
        return self.base.log_sf(np.select([y < 0, y >= 1], [0, 1], self._shrunk(y)))

    def quantile(self, p: Any) -> Array:
        return self._clipped(self.base.quantile(p))

    def upper_quantile(self, q: Any) -> Array:
        return self._clipped(self.base.upper_quantile(q))

    def _parts(self) -> tuple[Array, Array, Truncated]:
        """The chance of a value between 0 and 1, that of a 1, and the base given the first."""
        inside = Truncated(self.base, self._shrunk(0), self._shrunk(1))
        return np.exp(inside.log_mass), np.exp(self.base.log_sf(inside.high)), inside

    @quietly
    def mean(self) -> Array:
        """That of the stretched beta, plus what clipping adds at 0, less what it takes at 1."""
        x, width, a, b = self._shrunk(0), 1 + 2 * self.excess, self.base.a, self.base.b

        def overhang(a: Array, b: Array) -> Array:
            # E(x - B), where B is below x. See DLMF 8.17.20 for I(a + 1, b).
            logs = np.log(x), np.log1p(-x)
            front = np.exp(log_beta_front(*logs, a, b)) / (a + b)
            return (x - a / (a + b)) * np.exp(log_beta_cdf(*logs, a, b)) + front

        return np.clip(width * (a / (a + b) - x + overhang(a, b) - overhang(b, a)), 0, 1)

    @quietly
    def variance(self) -> Array:
        between, one, inside = self._parts()
        zero, middle = np.maximum(1 - between - one, 0), self._clipped(inside.mean())
        within = (1 + 2 * self.excess) ** 2 * inside.variance()
        apart = zero * middle**2 + one * (1 - middle) ** 2
        return weighted(between, within + apart) + zero * one

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._clipped(self.base.sample(rng, shape))


def _extended_in_stan(setting: StanContext) -> StanLaw:
    """Kosmidis and Zeileis (2025). A 0 or a 1 has the chance of the beta's overhang there."""
    shrunk = "({y} + {kappa}) ./ (1 + 2 * {kappa})"
    terms = (
        StanTerm("log_beta_overhang({kappa}, {shape1}, {shape2})", "each", ZERO),
        StanTerm("log_beta_overhang({kappa}, {shape2}, {shape1})", "each", ONE),
        StanTerm(f"beta_{{lp}}df({shrunk} | {{shape1}}, {{shape2}})", rows=INSIDE),
        StanTerm("-log1p(2 * {kappa})", "each", INSIDE),
    )
    return StanLaw(terms, locals=beta.stan(setting).locals)


# The data say little against a large kappa with a large phi, so the weak prior has a light tail.
_KAPPA = FamilyParameter(
    "kappa",
    POSITIVE,
    SCALE_LINKS,
    "how far the beta reaches past 0 and 1",
    "gamma(0.01, 0.01)",
    "exponential(5)",
    start=0.1,
)
xbeta = replace(
    beta,
    name="xbeta",
    support=_FROM_0_TO_1,
    parameters=(*beta.parameters, _KAPPA),
    stan=_extended_in_stan,
    law=lambda p: Clipped(beta_law(p), np.clip(p["kappa"], 1e-250, 1e8)),
    takes_ranges=False,
)

FAMILIES = (ordbeta, xbeta)
