"""Check a stand-in at a run's own draws, and correct them by their weights if that is needed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesglm.core import Draws
from bayesglm.plan.stand_ins.check import MOST_SPREAD, NEGLIGIBLE, Check, Rejected

_USUAL_DRAWS = 4000
# Weights are reliable up to a Pareto k of 0.7, as in LOO. That index ignores their scale, so a
# stricter limit comes with a weight that holds this share of the whole, and none with small ones.
_MOST_K, _MOST_K_IF_HEAVY, _HEAVY_SHARE, _LARGE_WEIGHT = 0.7, 0.5, 0.002, 3.0
_FEWEST_TO_WEIGH = 400


class Correction(NamedTuple):
    """`picks` are the draws to keep, with repeats, or None if all stay as they are."""

    picks: np.ndarray | None
    note: str


def checked_spread(
    check: Check, raw: Mapping[str, np.ndarray], lp: np.ndarray, draws: Draws
) -> float:
    """The sd of the log weights at a few draws. `lp` is the sampler's, by chain.

    Raises `Rejected` if weights could not mend the draws.
    """
    some = np.unique(np.linspace(0, lp.size - 1, check.stand_in.checks).astype(int))
    few_raw, few = ({name: values[some] for name, values in part.items()} for part in (raw, draws))
    exact = check.stand_in.verified(few, check.cores)
    spread = float(check.log_weights(few_raw, exact, lp.take(some)).std())
    if spread > (MOST_SPREAD if lp.size >= _FEWEST_TO_WEIGH else NEGLIGIBLE):
        raise Rejected(f"its log weights have an sd of {spread:.2g}")
    return spread


def correction(
    check: Check,
    raw: Mapping[str, np.ndarray],
    lp: np.ndarray,
    draws: Draws,
    spread: float,
    rng: np.random.Generator,
) -> Correction:
    """What draws with that `spread` need. Raises `Rejected` if their weights are too uneven."""
    # More draws have a smaller Monte Carlo error for the stand-in's own to hide in.
    if spread <= NEGLIGIBLE * min(1, (_USUAL_DRAWS / lp.size) ** 0.5):
        return Correction(
            None,
            "A stand-in for the likelihood passed its check against the exact one: the log weights "
            f"have an sd of {spread:.2g}.",
        )
    logs = check.log_weights(raw, check.stand_in.exact(draws, check.cores), lp.ravel())
    weights = lp.size * special.softmax(logs)
    most = _MOST_K_IF_HEAVY if weights.max() > _HEAVY_SHARE * lp.size else _MOST_K
    if weights.max() > _LARGE_WEIGHT and (k := _pareto_k(logs)) > most:
        raise Rejected(f"its weights have a Pareto k of {k:.2f}")
    return Correction(
        _resample(weights.reshape(lp.shape), rng),
        "A stand-in for the likelihood was sampled, and the draws were corrected by their weights "
        f"under the exact one. The log weights have an sd of {logs.std():.2g}.",
    )


def _pareto_k(logs: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    return float(array_stats.psislw(-logs)[1])  # ArviZ takes the negative of the log weights.


def _resample(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling within each chain. It keeps their order, so ESS sees the repeats."""
    length, picks = weights.shape[1], []
    for k, own in enumerate(weights):
        places = (np.arange(length) + rng.random()) * own.mean()
        picks.append(k * length + np.searchsorted(own.cumsum()[:-1], places))
    return np.concatenate(picks)
