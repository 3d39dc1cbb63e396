"""How NUTS is tuned at first, and how much more sampling a run's diagnostics call for."""

import numpy as np

from bayesglm.inference.diagnostics import ESS_PER_CHAIN, LEAST_BFMI, Health
from bayesglm.inference.sampler import Tuning
from bayesglm.inference.settings import Settings
from bayesglm.plan import Plan
from bayesglm.plan.sparse_effects import has_large_block

_QUICK, PLAIN = Tuning(100, 0.8, "unit_e"), Tuning(1000, 0.8, "diag_e")
RERUNS = (Tuning(400, 0.95, "diag_e"), Tuning(1000, 0.995, "diag_e", 12))
# A near-normal posterior in few dimensions takes longer steps safely: 3 to a draw, in place of 5.
_LOW_ADAPT_DELTA, _MILD_SKEW = 0.65, 0.35
# How many times its first length a chain may reach, if its paths are short and if they are long.
_MOST_GROWTH, _MOST_COSTLY_GROWTH = 8, 2
LONG_PATH = 64
# A near miss is cheap to mend, so an extension aims only a little above the ESS that it needs.
_NEAR_MISS, _MARGIN = 1.25, 1.15
# Chains that disagree by this much have not warmed up.
_UNSETTLED_RHAT = 1.1


def first_tuning(plan: Plan, settings: Settings) -> tuple[Tuning, tuple[Tuning, ...]]:
    """The first run, and the more careful ones that may follow if the user has set nothing."""
    first = (_QUICK if plan.whitening else PLAIN)._replace(thin=settings.thin)
    chosen = {name: getattr(settings, name) for name in ("warmup", "adapt_delta", "max_treedepth")}
    if chosen := {name: value for name, value in chosen.items() if value is not None}:
        # With no second run to fall back on, the metric is adapted too.
        careful = first._replace(warmup=max(first.warmup, RERUNS[0].warmup), metric="diag_e")
        return careful._replace(**chosen), ()
    if plan.whitening and not plan.sampled and np.all(np.abs(plan.whitening.skew) < _MILD_SKEW):
        first = first._replace(adapt_delta=_LOW_ADAPT_DELTA)
    if has_large_block(plan):  # Thousands of near-normal effects then need 15 steps, and not 31.
        first = first._replace(adapt_delta=_LOW_ADAPT_DELTA)
    return first, RERUNS


def is_unsettled(health: Health) -> bool:
    """Whether it has a fault that longer chains would not cure."""
    rhat = np.fmax(health.rhat[0], health.effects_rhat[0])
    return bool(rhat > _UNSETTLED_RHAT) or health.bfmi < LEAST_BFMI or health.hits_depth


def is_near_miss(health: Health) -> bool:
    """Whether a third more draws should do. R-hat's excess over 1 falls in step with the length."""
    shortfalls = (
        health.rhat_excess,
        health.draws / 4 / max(health.ess_bulk[0], 1),
        ESS_PER_CHAIN * health.chains / max(health.ess_tail[0], 1),
    )
    return max(shortfalls) < _NEAR_MISS


def needed_growth(health: Health, steps: float, so_far: int) -> int:
    """How many times as long the chains should be, for a bulk ESS of a quarter of the draws."""
    wanted = np.ceil(_MARGIN * health.draws / 4 / np.clip(health.ess_bulk[0], 1, health.draws))
    most = _MOST_GROWTH if steps < LONG_PATH else _MOST_COSTLY_GROWTH
    return min(max(int(wanted), 2), max(most // so_far, 1))
