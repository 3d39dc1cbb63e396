"""From the variables that Stan sampled back to the model's own parameters."""

from collections.abc import Mapping

import numpy as np

from bayesglm.plan import matrices
from bayesglm.plan.integrate import summary_from_rows
from bayesglm.plan.plan import Plan
from bayesglm.plan.summaries import conditional_effects, current_summary
from bayesglm.predict.series import ar1_step, ar_from_partial
from bayesglm.spec import Draws, Varying

# Few enough numbers at a time to stay in the processor's cache.
_CHUNK = 2**16


def parameters(plan: Plan, raw: Mapping[str, np.ndarray]) -> Draws:
    """Everything but the varying effects."""
    size = len(next(iter(raw.values())))
    if plan.whitening:
        raw = plan.layout.constrain(plan.whitening.free(raw["q"]))
    draws = plan.layout.join(raw, size)
    return draws | {"ar": ar_from_partial(draws["pacf"])} if "pacf" in draws else draws


def recover(plan: Plan, raw: Mapping[str, np.ndarray], rng: np.random.Generator) -> Draws:
    """The model's draws. `raw` has a first axis of draws, and any `z_<id>` it lacks is drawn."""
    draws = parameters(plan, raw)
    size = len(next(iter(draws.values())))
    parts = matrices.location_parts(plan.spec, plan.design) if plan.summaries else []
    coefs = matrices.location_values(parts, draws)
    for block in plan.blocks:
        by_row = block is plan.integrated and block.id not in plan.summaries
        step = max(_CHUNK // (len(plan.design) if by_row else block.size), 1)
        step = (
            max(step, 256)
            if block.kind == "latent" or (by_row and len(plan.design) < 4000)
            else step
        )
        effects = np.empty((size, *block.shape))
        for start in range(0, size, step):
            at = slice(start, start + step)
            shape, given = effects[at].shape, raw.get(f"z_{block.id}")
            z = rng.standard_normal(shape) if given is None else given[at].reshape(shape)
            some = {name: values[at] for name, values in draws.items()}
            effects[at] = _effects(plan, block, some, coefs[at], np.asarray(z))
        draws[f"r_{block.id}"] = effects
    return draws


def _effects(
    plan: Plan, block: Varying, draws: Draws, coefs: np.ndarray, z: np.ndarray
) -> np.ndarray:
    mixing = block.root
    if summary := plan.summaries.get(block.id):
        (information, score), mixing = current_summary(summary, coefs, draws), summary.mixing
    elif block is plan.integrated:
        information, score = summary_from_rows(plan, draws)
    else:
        information, score = (
            np.zeros((1, 1, *[len(block.coefs)] * 2)),
            np.zeros((1, 1, len(block.coefs))),
        )
    if block.kind == "latent":
        return _latent(block, draws, information[..., 0, 0], score[..., 0], z[..., 0])[..., None]
    effects = conditional_effects(information, score, block.scale(draws), z)
    return effects if mixing is None else np.tensordot(effects, mixing, (1, 1)).swapaxes(1, 2)


def _latent(
    block: Varying, draws: Draws, information: np.ndarray, score: np.ndarray, z: np.ndarray
) -> np.ndarray:
    carry, spread = ar1_step(draws["ar"], block.gaps, stationary=True)
    precision = (draws[f"sd_{block.id}"] * spread) ** -2
    variance = 1 / (information + precision)
    values, pull = (
        (variance * score + np.sqrt(variance) * z).T.copy(),
        (carry * variance * precision).T,
    )
    for j in np.flatnonzero(block.gaps):
        values[j] += pull[j] * values[j - 1]
    return values.T
