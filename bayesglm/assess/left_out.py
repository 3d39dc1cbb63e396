"""The distribution of a row's response, for each draw, as if the row had not been seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesglm.assess.unseen_effects import UnseenEffects, integrated_log_lik, unseen_effects
from bayesglm.assess.neighbours import Neighbours
from bayesglm.errors import BayesGLMError, listed
from bayesglm.families.family import Values
from bayesglm.predict.likelihood import parameter_values, row_log_lik
from bayesglm.predict.linear import linear_predictors, varying_part
from bayesglm.predict.series import one_step
from bayesglm.spec import Design, Posterior, Spec

_CHUNK = 2**19


class Chunk(NamedTuple):
    """Some rows, by position, with their log-likelihood and parameters, of shape (draw, row).

    An effect that is integrated out of `log_lik` takes a fresh value in each draw of `values`.
    """

    rows: np.ndarray
    design: Design
    log_lik: np.ndarray
    values: Values


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Scores each row of a posterior from the training rows other than itself."""

    posterior: Posterior
    training: np.ndarray
    effects: tuple[UnseenEffects, ...]
    neighbours: Neighbours | None

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        integrate: bool = True,
        past_only: bool = False,
        training: np.ndarray | None = None,
    ) -> "LeftOut":
        """`past_only` scores one step ahead, even where later rows of a series could count."""
        spec, design, structure = posterior.spec, posterior.design, posterior.spec.autocorrelation
        check_fitted(spec)
        training = np.ones(len(design), dtype=bool) if training is None else training
        neighbours = None
        if structure and structure.is_ar1:
            after = structure.cov and not past_only
            neighbours = Neighbours.of(
                design["series"], design["step"], training, structure.cov, after
            )
        effects = unseen_effects(spec, design, training) if integrate else ()
        return cls(posterior, training, effects, neighbours)

    def notes(self) -> tuple[str, ...]:
        """A sentence on anything special about what is left out."""
        if self.effects:
            names = listed(dict.fromkeys(one.block.name for one in self.effects))
            count = self._integrated.sum()
            which = "each row" if self._integrated.all() else f"{count} of the rows"
            return (
                f"The effect of {names} is integrated out of {which}, as no other row shares its "
                "level. integrate=False gives brms's figure, which is often far too good.",
            )
        if not self.posterior.spec.autocorrelation:
            return ()
        if self.neighbours and (self.neighbours.rows[1] >= 0).any():
            return (
                "Each row is scored given all other rows of its series, earlier and later. This "
                "measures filling a gap, not forecasting.",
            )
        return (
            "Each row is scored one step ahead, given the earlier rows of its series. Later rows "
            "still inform the parameters, so this is not a test of forecasting.",
        )

    @property
    def _integrated(self) -> np.ndarray:
        return np.any([np.zeros_like(self.training), *(one.rows for one in self.effects)], axis=0)

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[Chunk]:
        """All the rows, or those at these positions, a few at a time and in any order."""
        posterior = self.posterior
        rows = np.arange(len(posterior.design)) if rows is None else rows
        step = max(_CHUNK // posterior.size, 1)
        if posterior.spec.autocorrelation and not self.neighbours:
            yield from map(self._whole_series, _by_series(posterior.design, rows, step))
            return
        alone = self._integrated[rows]
        for some, score in ((rows[~alone], self._plain), (rows[alone], self._without_effects)):
            for start in range(0, len(some), step):
                yield score(some[start : start + step])

    def _values(self, rows: np.ndarray) -> tuple[Design, Values]:
        spec, draws, design = self.posterior.spec, self.posterior.draws, self._design(rows)
        return design, parameter_values(spec, design, draws, linear_predictors(spec, design, draws))

    def _design(self, rows: np.ndarray) -> Design:
        return self.posterior.design.take(rows)

    def _chunk(self, rows: np.ndarray, design: Design, values: Values) -> Chunk:
        return Chunk(rows, design, row_log_lik(self.posterior.spec.family, design, values), values)

    def _plain(self, rows: np.ndarray) -> Chunk:
        design, values = self._values(rows)
        if self.neighbours:
            near, unit = self.neighbours.take(rows), self._unit(values)
            residuals = map(self._residuals, near.rows)
            shift, spread = near.condition(self.posterior.draws["ar"], *residuals)
            mean = values["mu"] + unit * shift
            values = Values(values | {"mu": mean, "eta": mean, "sigma": values["sigma"] * spread})
        return self._chunk(rows, design, values)

    def _unit(self, values: Values) -> np.ndarray:
        """With `cov`, the residuals are correlated after each is divided by its sigma."""
        structure = self.posterior.spec.autocorrelation
        return values["sigma"] if structure and structure.cov else np.ones(())

    def _residuals(self, rows: np.ndarray) -> np.ndarray:
        if (rows < 0).all():
            return np.zeros(())
        design, values = self._values(rows)
        return (design["y"] - values["mu"]) / self._unit(values)

    def _whole_series(self, rows: np.ndarray) -> Chunk:
        spec, draws = self.posterior.spec, self.posterior.draws
        assert spec.autocorrelation
        design, values = self._values(rows)
        if self.training[rows].all():
            return self._chunk(rows, design, one_step(spec.autocorrelation, design, draws, values))
        raise NotImplementedError

    def _without_effects(self, rows: np.ndarray) -> Chunk:
        spec, draws, design = self.posterior.spec, self.posterior.draws, self._design(rows)
        dpar = self.effects[0].block.dpars[0]
        etas, variance = linear_predictors(spec, design, draws), np.zeros(())
        for one in self.effects:
            mean, own = one.prior(design, draws)
            drawn = varying_part(one.block, design, draws[f"r_{one.block.id}"], dpar)
            etas[dpar] += one.rows[rows] * (mean - drawn)
            variance = variance + one.rows[rows] * own
        sd = np.sqrt(variance)
        log_lik = integrated_log_lik(spec, design, draws, etas, dpar, sd)
        etas[dpar] += sd * _spread_evenly(len(sd))
        return Chunk(rows, design, log_lik, parameter_values(spec, design, draws, etas))


def check_fitted(spec: Spec) -> None:
    if spec.prior_only:
        raise BayesGLMError(
            "this fit ignored the data (sample_prior='only'), so there is no fit to score. Use "
            "pp_check() to look at the prior, or fit again with update(sample_prior=False)."
        )


def _spread_evenly(size: int) -> np.ndarray:
    """Standard normal quantiles in a fixed shuffle, which average better than random draws."""
    return special.ndtri((np.random.default_rng(0).permutation(size)[:, None] + 0.5) / size)


def _by_series(design: Design, rows: np.ndarray, step: int) -> list[np.ndarray]:
    """About `step` rows at a time, with no series split."""
    rows = rows[np.argsort(design["series"][rows], kind="stable")]
    starts = np.flatnonzero(np.diff(design["series"][rows], prepend=-1))
    _, first = np.unique(starts // step, return_index=True)
    return np.split(rows, starts[first][1:])
