"""From the variables that Stan sampled back to the model's own parameters."""

from collections.abc import Mapping

import numpy as np

from bayesglm.core import Draws, Varying
from bayesglm.core.joint import JointEffects
from bayesglm.plan import joint_effects, matrices, sparse_effects
from bayesglm.plan.integrate import summary_from_rows
from bayesglm.plan.level_summaries import conditional_effects, current_summary
from bayesglm.plan.plan import Plan

# Few enough numbers at a time to stay in the processor's cache.
_CHUNK = 2**16


def parameters(plan: Plan, raw: Mapping[str, np.ndarray]) -> Draws:
    """Everything but the varying effects."""
    size = len(next(iter(raw.values())))
    if plan.whitening:
        free = plan.whitening.free(raw["q"])
        raw = plan.layout.constrain(_following(plan, free, raw) if plan.trends else free)
    draws = plan.layout.join(raw, size)
    if plan.overlap:
        draws |= plan.overlap.applied(draws)
    return plan.spec.with_derived(draws)


def _following(plan: Plan, free: np.ndarray, raw: Mapping[str, np.ndarray]) -> np.ndarray:
    """With the smooths' trends. A smooth that `raw` lacks is at its conditional mean."""
    assert plan.trends
    size = len(free)
    draws = plan.layout.join(plan.layout.constrain(free), size)
    for block in plan.trends.pulls:
        z = raw.get(f"z_{block.id}", np.zeros((size, block.size))).reshape(size, *block.shape)
        draws[f"r_{block.id}"] = _effects(plan, block, draws, np.empty((size, 0)), z)
    return plan.trends.applied(free, draws)


def recover(plan: Plan, raw: Mapping[str, np.ndarray], rng: np.random.Generator) -> Draws:
    """The model's draws. `raw` has a first axis of draws, and any `z_<id>` it lacks is drawn."""
    draws = parameters(plan, raw)
    size = len(next(iter(draws.values())))
    parts = matrices.location_parts(plan.spec, plan.design.take(slice(1))) if plan.summaries else []
    coefs = matrices.location_values(parts, draws)
    for block in plan.blocks:
        by_row = block is plan.integrated and block.id not in plan.summaries
        step = max(_CHUNK // (len(plan.design) if by_row else block.size), 1)
        step = max(step, 256) if block.in_sequence or (by_row and len(plan.design) < 4000) else step
        effects = np.empty((size, *block.shape))
        for start in range(0, size, step):
            at = slice(start, start + step)
            shape, given = effects[at].shape, raw.get(f"z_{block.id}")
            z = rng.standard_normal(shape) if given is None else given[at].reshape(shape)
            some = {name: values[at] for name, values in draws.items()}
            effects[at] = _effects(plan, block, some, coefs[at], np.asarray(z))
        draws[f"r_{block.id}"] = effects
    return plan.spec.with_derived(draws)


def _effects(
    plan: Plan, block: Varying, draws: Draws, coefs: np.ndarray, z: np.ndarray
) -> np.ndarray:
    if summary := plan.summaries.get(block.id):
        (information, score), mixing = current_summary(summary, coefs, draws), summary.mixing
    elif block is plan.integrated:
        (information, score), mixing = summary_from_rows(plan, draws), None
    elif plan.stand_in and block in plan.stand_in.integrated:
        return plan.stand_in.effects(block, draws, z)
    else:
        return block.from_standard(draws, z)
    if isinstance(block, JointEffects):
        return joint_effects.conditional_effects(block, draws, (information, score), mixing, z)
    if isinstance(summary, sparse_effects.ModeSummary):
        return sparse_effects.conditional_effects(summary, draws, score, z)
    if block.in_sequence:
        return block.from_standard(draws, z, (information, score))
    effects = conditional_effects(information, score, block.level_scales(draws), z)
    return effects if mixing is None else np.tensordot(effects, mixing, (1, 1)).swapaxes(1, 2)
