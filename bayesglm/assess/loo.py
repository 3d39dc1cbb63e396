"""Leave-one-out cross-validation by Pareto-smoothed importance sampling."""

from concurrent.futures import Executor
from contextlib import suppress

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

from bayesglm.assess.elpd import Loo, by_row, log_mean, totals
from bayesglm.assess.left_out import LeftOut
from bayesglm.assess.refits import exact_loo
from bayesglm.errors import BayesGLMError, rows, warn
from bayesglm.families.laws import just_below
from bayesglm.inference import Settings
from bayesglm.predict.likelihood import censoring
from bayesglm.spec.rows import OBSERVED

_FEWEST_DRAWS = 25


def smoothed_weights(log_lik: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log weights of shape (draw, row) that leave each row out, and each row's Pareto k."""
    if len(log_lik) < _FEWEST_DRAWS:
        raise BayesGLMError(
            f"leaving rows out needs at least {_FEWEST_DRAWS} draws, and this fit has "
            f"{len(log_lik)}. Fit again with more draws."
        )
    with np.errstate(all="ignore"):
        weights, k = zip(*map(_smooth, np.ascontiguousarray(log_lik.T)), strict=True)
    return np.array(weights).T, np.array(k)


def _smooth(log_lik: np.ndarray) -> tuple[np.ndarray, float]:
    if (impossible := np.isneginf(log_lik)).any():
        return np.log(impossible / impossible.sum()), np.inf
    with suppress(ValueError):
        weights, k = array_stats.psislw(log_lik)
        if np.isfinite(k):
            return weights, float(k)
    # No tail can be fitted to equal weights, which is harmless, or if one draw has all the weight.
    weights = special.log_softmax(-log_lik)
    return weights, 0.0 if np.exp(weights.max()) * len(weights) < 10 else np.inf


def good_k(draws: int) -> float:
    return min(1 - 1 / np.log10(draws), 0.7)


def loo(left_out: LeftOut, refit: Settings | None = None, executor: Executor | None = None) -> Loo:
    """With settings to `refit` by, rows whose k is high are left out exactly."""
    posterior, notes = left_out.posterior, left_out.notes()
    elpd, within, k = np.empty((3, len(posterior.design)))
    for chunk, log_lik in left_out.chunks():
        weights, k[chunk.rows] = smoothed_weights(log_lik)
        elpd[chunk.rows] = special.logsumexp(weights + log_lik, axis=0)
        within[chunk.rows] = log_mean(log_lik)
    limit = good_k(posterior.size)
    high = np.flatnonzero(k > limit)
    if refit and len(high):
        elpd[high], k[high] = exact_loo(left_out, high, refit, executor), 0.0
        labels = rows(posterior.design.index[high])
        notes += (f"Pareto k was high in {labels}, so the model was refitted without each.",)
    elif len(high):
        remedy = "loo(reloo=True) to refit without each" if len(high) <= 20 else "kfold()"
        notes += (f"{_high_k(posterior.design.index[high], limit)} Use {remedy}.",)
        warn(notes[-1])
    return Loo(
        **totals(elpd, within - elpd, posterior, limit),
        warning=bool((k > limit).any()),
        pareto_k=by_row(k, posterior, "pareto_k"),
        p_loo_i=by_row(within - elpd, posterior, "p_loo_i"),
        notes=notes,
    )


def _high_k(labels: pd.Index, limit: float) -> str:
    return (
        f"Pareto k is above {limit:.2g} in {rows(labels)}, so the leave-one-out estimate is "
        "unreliable there."
    )


def loo_pit(left_out: LeftOut, rng: np.random.Generator) -> np.ndarray:
    """Each response's place in its leave-one-out predictive distribution."""
    posterior = left_out.posterior
    low, high, k = np.empty((3, len(posterior.design)))
    for chunk, log_lik in left_out.chunks():
        at, design = chunk.rows, chunk.design
        weights, k[at] = smoothed_weights(log_lik)
        ends = np.array([just_below(design["y"]), design["y"]])
        if "cens" in design:
            ends = np.where(design["cens"] != OBSERVED, censoring(design.columns), ends)
        with np.errstate(all="ignore"):
            law = chunk.law()
            low[at], high[at] = (np.exp(weights + law.log_cdf(end)).sum(axis=0) for end in ends)
    if (bad := k > (limit := good_k(posterior.size))).any():
        warn(_high_k(posterior.design.index[bad], limit))
    return np.clip(low + rng.random(len(low)) * (high - low), 0, 1)
