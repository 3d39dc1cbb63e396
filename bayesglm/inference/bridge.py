"""The mass of a posterior, or of one of its peaks, by bridge sampling in a plan's coordinates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesglm.core import Design
from bayesglm.engines.stanli import load
from bayesglm.inference.chains import Chains
from bayesglm.inference.diagnostics import convergence
from bayesglm.inference.normal import Normal, evaluate
from bayesglm.plan.logged import log_jacobian, logged
from bayesglm.plan.points import to_points
from bayesglm.plan.render import render


class Mass(NamedTuple):
    """The log of the integral of likelihood times prior, and that log's Monte Carlo error."""

    log: float
    error: float


def mass(chains: Chains, design: Design, rng: np.random.Generator) -> Mass:
    """`design` has the rows before any was collapsed. Priors are as the program states them."""
    program, points = chains.program, _unconstrained(chains)
    count, length = chains.samples.statistics["lp"].shape
    # The first draws of each chain fit the proposal, and the rest are bridged to it.
    early = np.arange(len(points)) % length < length // 4
    normal = Normal.fit(points[early], evaluate(program, points[early])[1], chains.plan.layout.size)
    df = 5 + 10 * points.shape[1]
    exact, proposed = (
        evaluate(program, some)[0] - normal.log_pdf(some, df)
        for some in (points[~early], normal.sample_t(len(points), df, rng))
    )
    log, error = _bridge(exact, proposed, count)
    return Mass(log + _dropped_constants(chains, design, points[0]), error)


def _unconstrained(chains: Chains) -> np.ndarray:
    raw = chains.raw
    if chains.plan.whitening:
        return to_points(chains.plan, raw)
    each = (dict(zip(raw, draw, strict=True)) for draw in zip(*raw.values(), strict=True))
    return np.array([load(chains.program).unconstrain(draw) for draw in each])


def _bridge(exact: np.ndarray, proposed: np.ndarray, chains: int) -> tuple[float, float]:
    """Meng and Wong's (1996) optimal bridge, from log(target / proposal) at the draws of each."""
    log = float(np.median(exact))
    balance = np.log(len(exact) / len(proposed))
    for _ in range(1000):
        at_proposed = special.expit(proposed - log + balance)
        at_exact = special.expit(log - exact - balance)
        change = np.log(at_proposed.sum() / at_exact.sum())
        log += change
        if abs(change) < 1e-8:
            break
    effective = np.nan_to_num(convergence(at_exact[:, None], chains)["ess_bulk"][0], nan=len(exact))
    parts = (at_proposed, len(proposed)), (at_exact, min(effective, len(exact)))
    return log, float(np.sqrt(sum(x.var() / x.mean() ** 2 / count for x, count in parts)))


def _dropped_constants(chains: Chains, design: Design, point: np.ndarray) -> float:
    """What the program leaves out: the likelihood's constants, and the whitening's volume."""
    plan = chains.plan
    whole = replace(plan, design=design, family=plan.spec.family, normalised=True)
    gap = evaluate(render(logged(whole)), point[None])[0] + log_jacobian(whole)
    gap -= evaluate(chains.program, point[None])[0]
    return float(gap[0] + (np.linalg.slogdet(plan.whitening.root)[1] if plan.whitening else 0))
