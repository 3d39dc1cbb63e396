"""From the variables that Stan sampled back to the model's own parameters."""

from collections.abc import Mapping

import numpy as np

from bayesglm.core import Draws, Varying
from bayesglm.core.joint import JointEffects
from bayesglm.plan import joint_effects, matrices, sparse_effects
from bayesglm.plan.integrate import summary_from_rows
from bayesglm.plan.level_summaries import conditional_effects, current_summary
from bayesglm.plan.plan import Plan
from bayesglm.predict.threads import mapped

# Few enough numbers at a time to stay in the processor's cache.
_CHUNK = 2**16
_FEWEST_IN_THREADS = 2**19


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


def recover(
    plan: Plan, raw: Mapping[str, np.ndarray], rng: np.random.Generator, cores: int = 1
) -> Draws:
    """The model's draws. `raw` has a first axis of draws, and any `z_<id>` it lacks is drawn."""
    draws = parameters(plan, raw)
    parts = matrices.location_parts(plan.spec, plan.design.take(slice(1))) if plan.summaries else []
    coefs = matrices.location_values(parts, draws)
    for block in plan.blocks:
        given = raw.get(f"z_{block.id}")
        draws[f"r_{block.id}"] = _in_chunks(plan, block, draws, coefs, given, rng, cores)
    return plan.spec.with_derived(draws)


def _in_chunks(
    plan: Plan,
    block: Varying,
    draws: Draws,
    coefs: np.ndarray,
    given: np.ndarray | None,
    rng: np.random.Generator,
    cores: int,
) -> np.ndarray:
    """The random numbers are drawn in order on this thread, so `cores` does not change them."""
    by_row = block is plan.integrated and block.id not in plan.summaries
    step = max(_CHUNK // (len(plan.design) if by_row else block.size), 1)
    step = max(step, 256) if block.in_sequence or (by_row and len(plan.design) < 4000) else step
    effects = np.empty((len(coefs), *block.shape))

    def standard(start: int) -> tuple[slice, np.ndarray]:
        shape = effects[at := slice(start, start + step)].shape
        return at, np.reshape(rng.standard_normal(shape) if given is None else given[at], shape)

    def fill(chunk: tuple[slice, np.ndarray]) -> None:
        at, z = chunk
        some = {name: values[at] for name, values in draws.items()}
        effects[at] = _effects(plan, block, some, coefs[at], z)

    is_large = block.is_integrable and effects.size > _FEWEST_IN_THREADS
    list(mapped(fill, map(standard, range(0, len(effects), step)), cores > 1 and is_large))
    return effects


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
