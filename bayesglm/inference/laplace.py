"""A Laplace approximation, corrected and checked against the exact log density.

The plan already approximates the effects given the variances, and the variances' skewed posterior,
so in its coordinates the approximation is a standard normal. A few exact Markov steps then correct
its moments. If it is still not near normal, importance sampling corrects its shape.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from bayesglm.core.names import reported
from bayesglm.engines import get_engine
from bayesglm.engines.run import Run
from bayesglm.errors import EngineError
from bayesglm.inference.chains import by_draw
from bayesglm.inference.normal import Normal, evaluate
from bayesglm.inference.result import Result
from bayesglm.inference.settings import Settings
from bayesglm.plan import Plan
from bayesglm.plan.points import from_points, to_points
from bayesglm.plan.recover import parameters, recover
from bayesglm.plan.render import render
from bayesglm.stan.program import Program

_CHAINS, _BURN_IN, _STEPS, _MOST_BATCHES = 4, 6, 50, 6
# The corrected normal is accepted if its means are known to this many posterior sds, ...
_MOST_ERROR = 0.05
# ... it is this close to normal, and it is within this many standard errors of the exact draws.
_MOST_SKEWNESS, _MOST_KURTOSIS, _MOST_DISAGREEMENT = 0.5, 1.0, 4.0
# Importance sampling is tried in up to this many dimensions, unless the gradient is this smooth.
_MOST_WEIGHTED, _SMOOTH = 100, 0.2
_MOST_K, _LEAST_EFFECTIVE = 0.7, 2000


class Untrusted(Exception):
    """The approximation failed its own check, for the reason given."""


def laplace(plans: Sequence[Plan], settings: Settings) -> Result:
    """Independent draws from the corrected approximation, or `Untrusted`."""
    plan, *others = plans
    if others:
        raise Untrusted("the posterior has more than one peak")
    if not plan.whitening:
        raise Untrusted("the pilot fit failed")
    program, rng = render(plan), np.random.default_rng(settings.seed)
    points, check = _corrected(plan, program, settings, rng)
    return Result(
        recover(plan, from_points(plan, points), rng, settings.usable_cores),
        settings.chains,
        {},
        program.code,
        program.data,
        {"algorithm": "laplace", "engine": settings.engine, "seed": settings.seed},
        plan.notes,
        (check,),
    )


def _corrected(
    plan: Plan, program: Program, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    count, reason = settings.chains * settings.draws, ""
    for batch, (exact, gradients) in enumerate(_exact_draws(plan, program, settings, rng)):
        normal = Normal.fit(exact, gradients, plan.layout.size)
        if batch == 0 and exact.shape[1] <= _MOST_WEIGHTED and normal.roughness.max() > _SMOOTH:
            try:
                return _resampled(program, normal, count, rng)
            except Untrusted as failure:
                reason = f"{failure}, and "
        if (error := normal.error.max()) <= _MOST_ERROR:
            break
    else:
        raise Untrusted(f"{reason}the exact steps could not fix its means to {_MOST_ERROR} sd")
    skewness, kurtosis = (
        np.abs(x[: plan.layout.size]).max() for x in (normal.skewness, normal.kurtosis)
    )
    if skewness > _MOST_SKEWNESS or kurtosis > _MOST_KURTOSIS:
        raise Untrusted(
            f"{reason}the posterior is far from normal, with skewness up to {skewness:.1f} and "
            f"excess kurtosis up to {kurtosis:.1f}"
        )
    points = normal.sample_skewed(max(count, 1000), rng)
    if _disagreement(plan, exact, points) > _MOST_DISAGREEMENT:
        raise Untrusted(f"{reason}its means or sds disagree with those of the exact steps")
    return points[:count], (
        f"Laplace approximation, corrected and checked by {len(exact)} exact Markov steps. The "
        f"parameters' means are right to about {np.hypot(error, count**-0.5):.2f} posterior sd, "
        f"and the largest skewness corrected for was {skewness:.2f}."
    )


def _exact_draws(
    plan: Plan, program: Program, settings: Settings, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ever more draws of NUTS, started from the approximation, with their gradients."""
    size = plan.layout.size + sum(block.size for block in plan.sampled)
    last, points, gradients = 0.7 * rng.standard_normal((_CHAINS, size)), [], []
    # For a standard normal, this step size is accepted about nine times in ten.
    step = min(0.6, 1.4 * size**-0.25)
    for batch in range(_MOST_BATCHES):
        starts = from_points(plan, last)
        inits = [{name: values[k] for name, values in starts.items()} for k in range(_CHAINS)]
        skipped, seed = _BURN_IN * (batch == 0), int(rng.integers(2**31))
        run = Run(
            inits, skipped + _STEPS, 0, 1, seed, settings.usable_cores, 0.8, 8, "unit_e", step
        )
        try:
            samples = get_engine(settings.engine).sample(program, run)
        except EngineError as error:
            if np.isfinite(evaluate(program, last)[0]).all():
                raise
            raise Untrusted("it reaches impossible values") from error
        if samples.statistics["diverging"][:, skipped:].any():
            raise Untrusted("an exact step diverged")
        if samples.statistics["acceptance_rate"][:, skipped:].mean(axis=1).min() < 0.4:
            raise Untrusted("the exact steps were mostly rejected")
        chains = to_points(plan, by_draw(samples)).reshape(_CHAINS, -1, size)
        last = chains[:, -1]
        points.append(chains[:, skipped:].reshape(-1, size))
        gradients.append(evaluate(program, points[-1])[1])
        yield np.vstack(points), np.vstack(gradients)


def _resampled(
    program: Program, normal: Normal, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """Pareto-smoothed importance resampling, from a heavier-tailed copy of `normal`."""
    from arviz_stats.base import array_stats

    df, wanted = 5 + len(normal.mean) / 2, max(_LEAST_EFFECTIVE, count / 2)
    points, ratios = np.empty((0, len(normal.mean))), np.empty(0)
    for _ in range(_MOST_BATCHES):
        new = normal.sample_t(int(2 * wanted), df, rng)
        logs = evaluate(program, new)[0] - normal.log_pdf(new, df)
        points, ratios = (
            np.vstack([points, new[logs > -np.inf]]),
            np.r_[ratios, logs[logs > -np.inf]],
        )
        # ArviZ takes the negative of the log ratios.
        smoothed, k = array_stats.psislw(-ratios)
        weights = np.exp(smoothed) / np.exp(smoothed).sum()
        effective = 1 / np.sum(weights**2)
        if k <= _MOST_K and effective >= wanted:
            picks = np.searchsorted(weights.cumsum(), (np.arange(count) + rng.random()) / count)
            return points[rng.permutation(picks.clip(max=len(points) - 1))], (
                f"Laplace approximation, corrected by importance sampling. Pareto k is {k:.2f} "
                f"(reliable up to {_MOST_K}), with {effective:,.0f} effective draws."
            )
        if effective < len(points) / (4 * _MOST_BATCHES):
            break
    raise Untrusted(
        f"importance sampling gave Pareto k {k:.2f} with {effective:,.0f} effective draws"
    )


def _disagreement(plan: Plan, exact: np.ndarray, approximate: np.ndarray) -> float:
    """The largest gap in a reported parameter's mean or sd, in the exact draws' errors."""

    def values(points: np.ndarray) -> np.ndarray:
        return reported(plan.spec, parameters(plan, from_points(plan, points))).values

    truth, guess = values(exact), values(approximate)
    varies = np.ptp(guess, axis=0) > 0
    x = (truth[:, varies] - guess[:, varies].mean(axis=0)) / guess[:, varies].std(axis=0)
    gaps = np.abs([x.mean(axis=0), np.sqrt(2) * np.log(x.std(axis=0))])
    return float(gaps.max(initial=0) * np.sqrt(len(exact) / 3))
