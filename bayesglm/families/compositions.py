"""Families whose observation is a vector: counts of several categories, or shares of a whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from scipy import special

from bayesglm.errors import BayesGLMError
from bayesglm.families.categories import LogOdds, log_shares
from bayesglm.families.counts import COUNTS
from bayesglm.families.family import Family, Values
from bayesglm.families.laws import Law, Shape
from bayesglm.families.numerics import Array, bounded, log_rising, quietly
from bayesglm.families.proportions import beta
from bayesglm.families.stan_laws import StanContext, StanLaw, StanTerm
from bayesglm.families.support import PROPORTION, Columns

_PHI = beta.parameter("phi")
_COUNTS = replace(COUNTS, remedy="For shares of a whole, use the dirichlet family.")
_SHARES = replace(
    PROPORTION,
    remedy="Divide percentages by 100. For exact zeros, merge rare categories, or fit the counts "
    "behind the shares with dirichlet_multinomial.",
)


@dataclass(frozen=True, eq=False)
class Composition(Law):
    """Observations, means and variances have the categories on a last axis, as `log_p` does."""

    log_p: Array

    def log_cdf(self, y: Any) -> NoReturn:
        raise BayesGLMError(
            "a row of several categories has no single quantile. Use pp_check('intervals'), which "
            "takes one category at a time."
        )

    log_sf = log_cdf


@dataclass(frozen=True, eq=False)
class Multinomial(Composition):
    trials: Array

    @property
    def discrete(self) -> bool:
        return True

    def _log_orders(self, y: Any) -> Array:
        return special.gammaln(self.trials + 1) - special.gammaln(y + 1).sum(axis=-1)

    @quietly
    def log_density(self, y: Any) -> Array:
        terms = np.where(y > 0, y * self.log_p, 0)
        return self._log_orders(y) + terms.sum(axis=-1)

    def mean(self) -> Array:
        return self.trials[..., None] * np.exp(self.log_p)

    def variance(self) -> Array:
        return self.mean() * -np.expm1(self.log_p)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.multinomial(self.trials.astype(int), np.exp(self.log_p), shape)


@dataclass(frozen=True, eq=False)
class Dirichlet(Composition):
    """The shapes are `phi` times the mean shares."""

    phi: Array

    @property
    def discrete(self) -> bool:
        return False

    @property
    def shapes(self) -> Array:
        return bounded(self.phi[..., None] * self.mean())

    def log_density(self, y: Any) -> Array:
        shapes = self.shapes
        terms = (shapes - 1) * np.log(y) - special.gammaln(shapes)
        return special.gammaln(self.phi) + terms.sum(axis=-1)

    def mean(self) -> Array:
        return np.exp(self.log_p)

    def variance(self) -> Array:
        return self.mean() * -np.expm1(self.log_p) / (1 + self.phi[..., None])

    @quietly
    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        # A gamma(a) is a gamma(a + 1) times U^(1 / a), and so has a log that cannot underflow.
        shapes, size = self.shapes, (*shape, self.log_p.shape[-1])
        logs = np.log(rng.gamma(shapes + 1, size=size)) - rng.exponential(size=size) / shapes
        return np.exp(log_shares(logs))


@dataclass(frozen=True, eq=False)
class DirichletMultinomial(Multinomial):
    """A multinomial whose chances are drawn afresh for each row."""

    chances: Dirichlet

    @quietly
    def log_density(self, y: Any) -> Array:
        mixed = log_rising(self.chances.shapes, y).sum(axis=-1)
        return self._log_orders(y) + mixed - log_rising(self.chances.phi, self.trials)

    def variance(self) -> Array:
        widening = (self.trials + self.chances.phi) / (1 + self.chances.phi)
        return super().variance() * widening[..., None]

    def sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.multinomial(self.trials.astype(int), self.chances.sample(rng, shape))


def _multinomial(odds: LogOdds, p: Values) -> Multinomial:
    return Multinomial(odds.log_chances(p), np.asarray(p["trials"]))


def _dirichlet(odds: LogOdds, p: Values) -> Dirichlet:
    return Dirichlet(odds.log_chances(p), np.asarray(bounded(p["phi"])))


def _dirichlet_multinomial(odds: LogOdds, p: Values) -> DirichletMultinomial:
    chances = _dirichlet(odds, p)
    return DirichletMultinomial(chances.log_p, np.asarray(p["trials"]), chances)


def _column(code: int) -> str:
    return f"col({{y}}, {code})"


def _orders(odds: LogOdds) -> StanTerm:
    """The log of the multinomial coefficient."""
    counts = "".join(f" - lgamma({_column(code)} + 1)" for code in odds.codes)
    return StanTerm(f"lgamma({{trials_real}} + 1){counts}", "constant")


def _multinomial_in_stan(odds: LogOdds, _: StanContext) -> StanLaw:
    chosen = (StanTerm(f"{_column(code)} .* {text}", "each") for code, text in odds.stan.items())
    total = StanTerm(f"-{{trials_real}} .* {odds.stan_log_total}", "each")
    return StanLaw((*chosen, total, _orders(odds)))


def _shapes(odds: LogOdds) -> dict[str, tuple[str, str]]:
    found = {"log_total": (odds.stan_log_total, "log of the sum of the odds")}
    for code in odds.codes:
        share = (
            f"exp({odds.stan[code]} - {{log_total}})" if code in odds.stan else "exp(-{log_total})"
        )
        found[f"shape{code}"] = (f"{{phi}} .* {share}", f"phi times the mean of category {code}")
    return found


def _dirichlet_in_stan(odds: LogOdds, _: StanContext) -> StanLaw:
    terms = (
        StanTerm(f"({{shape{k}}} - 1) .* log({_column(k)}) - lgamma({{shape{k}}})", "each")
        for k in odds.codes
    )
    return StanLaw((*terms, StanTerm("lgamma({phi})", "each")), locals=_shapes(odds))


def _log_ways(shape: str, count: str) -> str:
    """log(Gamma(shape + count) / (Gamma(shape) count!)), in a form that holds for a huge shape."""
    return f"(-lbeta({shape}, {count} + 1) - log({shape} + {count}))"


def _dirichlet_multinomial_in_stan(odds: LogOdds, setting: StanContext) -> StanLaw:
    if "phi" in setting.shared:
        # Only a formula takes phi so far out that differences of lgamma would lose their digits.
        pairs = [(f"{{shape{k}}}", _column(k)) for k in odds.codes]
        rising = (StanTerm(f"lgamma({a} + {y}) - lgamma({a})", "each") for a, y in pairs)
        whole = StanTerm("lgamma({phi}) - lgamma({phi} + {trials_real})", "each")
        return StanLaw((*rising, whole, _orders(odds)), locals=_shapes(odds))
    terms = (StanTerm(_log_ways(f"{{shape{k}}}", _column(k)), "each") for k in odds.codes)
    total = StanTerm("-" + _log_ways("{phi}", "{trials_real}"), "each")
    return StanLaw((*terms, total), locals=_shapes(odds))


def _no_single_mean(columns: Columns) -> np.ndarray:
    return np.full(len(columns["y"]), np.nan)


_LAWS: dict[str, tuple[Callable[[LogOdds, StanContext], StanLaw], Callable[..., Law]]] = {
    "multinomial": (_multinomial_in_stan, _multinomial),
    "dirichlet": (_dirichlet_in_stan, _dirichlet),
    "dirichlet_multinomial": (_dirichlet_multinomial_in_stan, _dirichlet_multinomial),
}


def _family(name: str, levels: tuple[str, ...], reference: int = 1) -> Family:
    odds, (stan, law) = LogOdds(levels, reference), _LAWS[name]
    return Family(
        name,
        _SHARES if name == "dirichlet" else _COUNTS,
        odds.parameters if name == "multinomial" else (*odds.parameters, _PHI),
        partial(stan, odds),
        partial(law, odds),
        response_as_mu=_no_single_mean,
        response="nominal",
        is_vector=True,
        for_levels=partial(_family, name),
    )


FAMILIES = tuple(_family(name, ("1", "2")) for name in _LAWS)
