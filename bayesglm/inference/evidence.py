"""The marginal likelihood, by bridge sampling in the planned program's coordinates."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from bayesglm.engines.stanli import load
from bayesglm.errors import PriorError, listed, warn
from bayesglm.inference.diagnostics import convergence
from bayesglm.inference.main_thread import on_main_thread
from bayesglm.inference.normal import Normal, evaluate
from bayesglm.inference.nuts import by_draw, sample_until_healthy
from bayesglm.inference.points import to_points
from bayesglm.inference.settings import Settings
from bayesglm.plan import Plan, make_plan
from bayesglm.plan.render import render
from bayesglm.spec import Design, Spec, Unknown
from bayesglm.stan.program import Program

_LARGE_ERROR = 0.3


@dataclass(frozen=True)
class MarginalLikelihood:
    """`log` is the log marginal likelihood, and `error` its Monte Carlo standard error."""

    log: float
    error: float

    def __repr__(self) -> str:
        return f"Log marginal likelihood: {self.log:.3f} (Monte Carlo error {self.error:.3f})"


@dataclass(frozen=True)
class BayesFactor:
    """`log` is the log Bayes factor, and `error` its Monte Carlo standard error."""

    log: float
    error: float

    @property
    def value(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return (
            f"Bayes factor for the first model over the second: {self.value:.4g} "
            f"(log {self.log:.3f}, Monte Carlo error {self.error:.3f})"
        )


def marginal_likelihood(spec: Spec, design: Design, settings: Settings) -> MarginalLikelihood:
    """Samples afresh, so that the result does not depend on how a fit was computed."""
    if flat := [slot.label for slot in spec.slots if not slot.density.is_proper]:
        raise PriorError(
            f"the marginal likelihood needs proper priors, but {listed(flat)} has a flat one. "
            "Give it a prior that says what values are plausible."
        )
    result, advice = on_main_thread(partial(_estimate, spec, design, settings))
    if advice:
        warn(f"The marginal likelihood rests on a run of NUTS. {advice}")
    if result.error > _LARGE_ERROR:
        warn(f"the marginal likelihood has an error of {result.error:.1f} or more. Raise draws.")
    return result


def _estimate(spec: Spec, design: Design, settings: Settings) -> tuple[MarginalLikelihood, str]:
    plan, rng = make_plan(spec, design), np.random.default_rng(settings.seed)
    program = render(plan)
    samples, tuning, health, _ = sample_until_healthy(plan, program, settings, rng)
    advice = health.advice(tuning.adapt_delta, tuning.max_treedepth)
    points = _unconstrained(plan, program, by_draw(samples))
    # The first draws of each chain fit the proposal, and the rest are bridged to it.
    early = np.arange(len(points)) % settings.draws < settings.draws // 4
    normal = Normal.fit(points[early], evaluate(program, points[early])[1], plan.layout.size)
    df = 5 + 10 * points.shape[1]
    exact, proposed = (
        evaluate(program, some)[0] - normal.log_pdf(some, df)
        for some in (points[~early], normal.sample_t(len(points), df, rng))
    )
    log, error = _bridge(exact, proposed, settings.chains)
    log += _dropped_constants(plan, program, design, points[0]) - sum(
        _log_prior_mass(unknown) for unknown in spec.unknowns
    )
    return MarginalLikelihood(float(log), error), advice


def _unconstrained(plan: Plan, program: Program, raw: dict[str, np.ndarray]) -> np.ndarray:
    if plan.whitening:
        return to_points(plan, raw)
    each = (dict(zip(raw, draw, strict=True)) for draw in zip(*raw.values(), strict=True))
    return np.array([load(program).unconstrain(draw) for draw in each])


def _bridge(exact: np.ndarray, proposed: np.ndarray, chains: int) -> tuple[float, float]:
    """Meng and Wong's optimal bridge, from log(target / proposal) at the draws of each."""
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


def _dropped_constants(plan: Plan, program: Program, design: Design, point: np.ndarray) -> float:
    """What the program leaves out: the likelihood's constants, and the whitening's volume."""
    whole = render(replace(plan, design=design, family=plan.spec.family, normalised=True))
    gap = evaluate(whole, point[None])[0] - evaluate(program, point[None])[0]
    return float(gap[0] + (np.linalg.slogdet(plan.whitening.root)[1] if plan.whitening else 0))


def _log_prior_mass(unknown: Unknown) -> float:
    """The log of what the program's prior integrates to, within the bounds and the order."""
    densities = [slot.density for slot in unknown.slots if not slot.density.is_constant]
    if unknown.kind in ("simplex", "correlation"):
        return 0.0
    if unknown.kind != "ordered":
        return sum(density.log_mass() for density in densities)
    if len(set(densities)) == 1:
        return -float(special.gammaln(len(densities) + 1))
    # The chance that independent draws come out in order, one threshold at a time.
    grid = np.unique([density.quantile(np.linspace(0, 1, 4002)[1:-1]) for density in densities])
    below = np.ones(len(grid))
    for density in densities:
        values = below * np.exp(density.log_pdf(grid))
        below = np.r_[0, np.cumsum(np.diff(grid) * (values[1:] + values[:-1]) / 2)]
    return float(np.log(below[-1]))
