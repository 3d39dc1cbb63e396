"""A block's `LevelSummary` in Stan and in NumPy, and the normal conditional that it gives."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesglm.core import Draws, Varying
from bayesglm.core.joint import JointEffects
from bayesglm.core.sparse_effects import SparseEffects
from bayesglm.plan import joint_effects, sparse_effects
from bayesglm.plan.matrices import flat
from bayesglm.plan.plan import LevelSummary, Plan
from bayesglm.plan.products import Product
from bayesglm.stan.program import Fragment


def summary_fragments(plan: Plan, block: Varying) -> tuple[list[Fragment], dict[str, str]]:
    """The summary as data, and Stan for the block's current `score` and `information`."""
    id, summary = block.id, plan.summaries[block.id]
    stacked = summary.information.swapaxes(0, 1).reshape(len(summary.score), -1)
    data: dict[str, Any] = {
        f"information_{id}": stacked.squeeze(1) if len(block.coefs) == 1 else stacked
    }
    data[f"score_{id}"], score = summary.score, f"score_{id}"
    if summary.coupling.size:
        data[f"coupling_{id}"] = summary.coupling
        score += f" - coupling_{id} * coefs"
    products: list[Fragment] = []
    for other in (other for other in plan.blocks if other.id in summary.neighbours):
        about = f"how score_{id} falls as r_{other.id} rises"
        product = Product.of(f"coupling_{id}_{other.id}", about, summary.neighbours[other.id])
        effects = f"r_{other.id}" if len(other.coefs) == 1 else f"to_vector(r_{other.id})"
        score += product.times(effects, "-")
        products += product.fragments()
    context = block.context | {"coupled": summary.coupling.size}
    context["combined"] = isinstance(block, JointEffects | SparseEffects)
    if context["combined"]:
        data[f"M_{id}"] = len(summary.score)
    current = {"score": score, "information": f"information_{id}"}
    if summary.per_variance:
        current["score"] = f"({score}) / square(sigma)"
        if len(block.coefs) == 1:
            current["information"] += " / square(sigma)"
        else:  # The template divides the scale instead, so that the information stays data.
            current["over"] = " / sigma"
    return [Fragment("plan/level_summaries", context, data), *products], current


def conditional_fragments(plan: Plan, block: Varying) -> Iterator[Fragment]:
    fragments, current = summary_fragments(plan, block)
    yield from fragments
    if isinstance(block, JointEffects):
        summary = plan.summaries[block.id]
        yield from joint_effects.fragments(block, summary, current, integrated=False)
        return
    if isinstance(modes := plan.summaries[block.id], sparse_effects.ModeSummary):
        yield from sparse_effects.fragments(modes, current)
        return
    if block.in_sequence:
        yield from block.stan_effects(current)
        return
    if len(block.coefs) > 1:
        yield Fragment("functions/level_algebra")
        yield Fragment("functions/level_back_solve")
    mixing = plan.summaries[block.id].mixing
    data = {} if mixing is None else {f"mixing_{block.id}": mixing}
    is_early = bool(plan.trends and block in plan.trends.pulls)
    context = {"mixed": bool(data), "is_early": is_early}
    yield Fragment(
        "plan/conditioned_effects", block.conditioning(current) | context, data, is_early=is_early
    )


def current_summary(summary: LevelSummary, coefs: np.ndarray, draws: Draws) -> tuple[Any, Any]:
    """Each draw's information (draw, level, coef, coef) and score (draw, level, coef)."""
    # A smooth whose trend the coefficients follow has no coupling to them.
    score = summary.score - coefs[:, : summary.coupling.shape[1]] @ summary.coupling.T
    for id, matrix in summary.neighbours.items():
        score -= flat(draws[f"r_{id}"]) @ matrix.T
    information = summary.information[None]
    if summary.per_variance:
        variance = draws["sigma"][:, None] ** 2
        score, information = score / variance, information / variance[..., None, None]
    return information, score.reshape(len(score), -1, len(summary.information)).swapaxes(1, 2)


def conditional_effects(
    information: Any, score: Any, scale: np.ndarray, z: np.ndarray
) -> np.ndarray:
    """Effects that are `z` conditional sds from their conditional mean: (draw, level, coef)."""
    span = range(scale.shape[-1])
    if len(span) == 1:
        variance = 1 / (information[..., 0] + scale[..., 0] ** -2)
        return variance * score + np.sqrt(variance) * z
    root, u = _level_solve(information, score, scale)
    for i in reversed(span):
        u[i] = (u[i] + z[..., i] - sum(root[k, i] * u[k] for k in span[i + 1 :])) / root[i, i]
    return np.stack([sum(scale[..., a, k] * u[k] for k in span) for a in span], axis=-1)


def integrated_gain(information: Any, score: Any, scale: np.ndarray) -> np.ndarray:
    """For each draw, what integrating the effects out adds to the log-likelihood at 0."""
    root, solved = _level_solve(information, score, scale)
    terms = [u * u / 2 - np.log(root[k, k]) for k, u in enumerate(solved)]
    return np.sum(terms, axis=0).sum(axis=1)


def _level_solve(
    information: Any, score: Any, scale: np.ndarray
) -> tuple[dict[tuple[int, int], Any], list[Any]]:
    """The Cholesky factor of I + scale' information scale, and its inverse times scale' score.

    The loops run over a level's few coefficients, so each step covers all draws and levels.
    """
    span = range(scale.shape[-1])
    factor = [[scale[..., a, b] for b in span] for a in span]
    half = [[sum(information[..., a, b] * factor[b][j] for b in span) for j in span] for a in span]
    root: dict[tuple[int, int], Any] = {}
    u: list[Any] = []
    for i in span:
        for j in span[: i + 1]:
            rest = sum(factor[a][i] * half[a][j] for a in span)
            rest = rest - sum(root[i, k] * root[j, k] for k in span[:j])
            root[i, j] = np.sqrt(1 + rest) if i == j else rest / root[j, j]
        rest = sum(score[..., a] * factor[a][i] for a in span)
        u.append((rest - sum(root[i, k] * u[k] for k in span[:i])) / root[i, i])
    return root, u
