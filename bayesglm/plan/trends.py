"""Speed device: sample the smooths first, and let the coefficients follow them.

A smooth's bends can pass for its line, so the line's coefficient is known only as well as the
smooth's sd lets it be. That is a deep funnel. But the trend of line and bends together is known
whatever the sd. See "Trends" in docs/methods.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bayesglm.core import Draws, Varying
from bayesglm.core.joint import JointEffects
from bayesglm.plan.matrices import location_parts, location_values
from bayesglm.plan.plan import LevelSummary, Plan, is_smooth
from bayesglm.stan.program import Fragment

# The algebra costs the cube of the smooths' basis functions and the coefficients together.
_MOST_NUMBERS = 600
_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Trends:
    """The unconstrained coefficients move by `offset` plus each of `pulls` times its effects."""

    offset: np.ndarray
    pulls: Mapping[Varying, np.ndarray]

    def applied(self, free: np.ndarray, draws: Draws) -> np.ndarray:
        moves = (draws[f"r_{block.id}"][..., 0] @ pull.T for block, pull in self.pulls.items())
        moved = free.copy()
        moved[:, -len(self.offset) :] += sum(moves, self.offset)
        return moved

    def fragment(self) -> Fragment:
        data: dict[str, Any] = {"N_trend": len(self.offset), "trend_offset": self.offset}
        data |= {f"trend_{block.id}": pull for block, pull in self.pulls.items()}
        return Fragment("plan/trends", {"blocks": [block.context for block in self.pulls]}, data)


def has_trends(plan: Plan) -> bool:
    """Whether it has conditioned smooths, and coefficients that no `Overlap` may move."""
    effects = sum(block.size for block in _smooths(plan))
    coefficients = plan.layout.size - plan.layout.hypers
    overlaps = any(isinstance(block, JointEffects) for block in plan.blocks)
    return (
        bool(effects and coefficients) and effects + coefficients <= _MOST_NUMBERS and not overlaps
    )


def with_trends(plan: Plan, peak: Draws) -> tuple[Plan, np.ndarray]:
    """For a plan that is whitened linearly at its `peak`. It also gives the new, narrower root.

    Given the coefficients b, the summaries make the effects normal, with a covariance W and a mean
    that moves by G b. The pilot gives b the covariance S. So the effects' own covariance is
    V = W + G S G', and b's regression on them is S G' V^-1.
    """
    assert plan.whitening
    smooths, hypers, root = _smooths(plan), plan.layout.hypers, plan.whitening.root
    noise, on_coefs = _given_coefficients(plan, smooths, peak)
    own = root[hypers:, hypers:]
    moves = on_coefs @ _coefficient_slopes(plan)
    covariance = noise @ noise.T + moves @ moves.T
    pull = own @ linalg.solve(covariance, moves, assume_a="pos").T
    effects = np.concatenate([peak[f"r_{block.id}"].ravel() for block in smooths])
    places = _places(smooths)
    trends = Trends(-pull @ effects, {block: pull[:, places[block.id]] for block in smooths})
    # Given the effects, b has the precision S^-1 + G' W^-1 G.
    stacked = np.vstack([np.eye(len(own)), np.linalg.solve(noise, moves)])
    narrow = root.copy()
    narrow[hypers:, hypers:] = own @ np.linalg.inv(np.linalg.qr(stacked, mode="r"))
    summaries = {**plan.summaries, **_in_turn(plan, peak, effects, covariance)}
    return replace(plan, summaries=summaries, trends=trends), narrow


def _smooths(plan: Plan) -> list[Varying]:
    return [block for block in plan.sampled if is_smooth(block) and block.id in plan.summaries]


def _places(smooths: list[Varying]) -> dict[int, slice]:
    ends = np.cumsum([block.size for block in smooths])
    return {one.id: slice(end - one.size, end) for one, end in zip(smooths, ends, strict=True)}


def _variance_unit(summary: LevelSummary, peak: Draws) -> float:
    return float(peak["sigma"][0]) ** 2 if summary.per_variance else 1.0


def _given_coefficients(
    plan: Plan, smooths: list[Varying], peak: Draws
) -> tuple[np.ndarray, np.ndarray]:
    """A root of the effects' covariance, and their mean's slopes in the coefficients."""
    places, size = _places(smooths), sum(block.size for block in smooths)
    earlier, roots, slopes = np.eye(size), [], []
    for block in smooths:
        summary = plan.summaries[block.id]
        unit = _variance_unit(summary, peak)
        variances = 1 / (summary.information.ravel() / unit + block.level_precision(peak)[0, 0])
        mixing = np.eye(block.size) if summary.mixing is None else summary.mixing
        to_mean = mixing * variances / unit
        for id, matrix in summary.neighbours.items():
            earlier[places[block.id], places[id]] = to_mean @ matrix
        roots.append(mixing * np.sqrt(variances))
        slopes.append(-to_mean @ summary.coupling)
    inverse = np.linalg.inv(earlier)
    return inverse @ linalg.block_diag(*roots), inverse @ np.vstack(slopes)


def _coefficient_slopes(plan: Plan) -> np.ndarray:
    """Of the summaries' coefficients, along the coefficients' own columns of the pilot's root."""
    assert plan.whitening
    layout, steps = plan.layout, _STEP * plan.whitening.root[:, plan.layout.hypers :].T
    free = plan.whitening.centre + np.vstack([steps, -steps])
    draws = plan.spec.with_derived(layout.join(layout.constrain(free), len(free)))
    parts = location_parts(plan.spec, plan.design.take(slice(1)))
    above, below = np.split(location_values(parts, draws), 2)
    return (above - below).T / (2 * _STEP)


def _in_turn(
    plan: Plan, peak: Draws, effects: np.ndarray, covariance: np.ndarray
) -> dict[int, LevelSummary]:
    """For each smooth given only those before it, where all have this mean and covariance."""
    smooths = _smooths(plan)
    places, summaries = _places(smooths), {}
    whitener = linalg.solve_triangular(
        np.linalg.cholesky(covariance), np.eye(len(covariance)), lower=True
    )
    for k, block in enumerate(smooths):
        at, old = places[block.id], plan.summaries[block.id]
        unit, precision = _variance_unit(old, peak), whitener[at, at].T @ whitener[at]
        values, mixing = np.linalg.eigh(precision[:, at])
        rows = unit * mixing.T @ precision
        information = (values - block.level_precision(peak)[0, 0]).clip(min=0)
        summaries[block.id] = LevelSummary(
            information=unit * information[:, None, None],
            score=rows @ effects,
            coupling=np.empty((block.size, 0)),
            neighbours={x.id: sparse.csr_array(rows[:, places[x.id]]) for x in smooths[:k]},
            per_variance=old.per_variance,
            mixing=mixing,
        )
    return summaries
