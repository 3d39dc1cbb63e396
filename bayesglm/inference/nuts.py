"""Run NUTS on a plan, and again with more care if a quick run's diagnostics fail."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesglm.engines import get_engine
from bayesglm.engines.run import Run, Samples
from bayesglm.engines.stanli import load, log_density
from bayesglm.errors import EngineError
from bayesglm.inference.diagnostics import Health
from bayesglm.inference.progress import progress_bar
from bayesglm.inference.result import Result
from bayesglm.inference.settings import Settings
from bayesglm.plan import Plan
from bayesglm.plan.pilot import starting_root
from bayesglm.plan.recover import parameters, recover
from bayesglm.plan.render import render
from bayesglm.stan.program import Program

_DEPTH = 10
# Below this many draws, R-hat and ESS fail for want of draws, and running again cannot help.
_ENOUGH_DRAWS = 2000


class Tuning(NamedTuple):
    warmup: int
    adapt_delta: float
    metric: str
    max_treedepth: int = _DEPTH
    thin: int = 1


_QUICK, _PLAIN = Tuning(100, 0.8, "unit_e"), Tuning(1000, 0.8, "diag_e")
_RERUNS = (Tuning(400, 0.95, "diag_e"), Tuning(1000, 0.995, "diag_e", 12))
# A near-normal posterior in few dimensions takes longer steps safely: 3 to a draw, in place of 5.
_BOLD, _MILD_SKEW = 0.65, 0.35
# A rerun for low ESS runs longer chains and thins them, unless each draw is already costly.
_MOST_THINNING, _LONG_PATH = 4, 64
_LONGEST_PATH = 500


def nuts(plan: Plan, settings: Settings) -> Result:
    program = render(plan)
    rng = np.random.default_rng(settings.seed)
    samples, tuning, health, notes = sample_until_healthy(plan, program, settings, rng)
    run = {"algorithm": "sampling", "engine": settings.engine, "seed": settings.seed}
    return Result(
        recover(plan, by_draw(samples), rng),
        settings.chains,
        samples.statistics,
        program.code,
        program.data,
        run | {name: value for name, value in tuning._asdict().items() if name != "metric"},
        plan.notes,
        tuple(notes),
        health.advice(tuning.adapt_delta, tuning.max_treedepth),
    )


def by_draw(samples: Samples) -> dict[str, np.ndarray]:
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in samples.values.items()}


def sample_until_healthy(
    plan: Plan, program: Program, settings: Settings, rng: np.random.Generator
) -> tuple[Samples, Tuning, Health, list[str]]:
    notes: list[str] = []
    tuning, reruns = _first_tuning(plan, settings)
    for attempt, rerun in enumerate((*reruns, None), 1):
        samples = sample(plan, program, settings, tuning, rng)
        draws = parameters(plan, by_draw(samples))
        health = Health.of(plan.spec, draws, samples.statistics, tuning.max_treedepth)
        faults = health.faults(least_bulk=health.draws / 4)
        steps = samples.statistics["n_steps"].mean()
        # Smaller steps cannot help paths that stay this long once the metric is adapted.
        stuck = tuning.metric != "unit_e" and steps > _LONGEST_PATH
        hopeless = stuck or (health.draws < _ENOUGH_DRAWS and not health.divergences)
        if not faults or hopeless or rerun is None:
            break
        shortfall = health.draws / 2 / np.clip(health.ess_bulk[0], 1, health.draws)
        most = _MOST_THINNING if steps < _LONG_PATH else 1
        longer = min(int(np.ceil(shortfall * tuning.thin / settings.thin)), most)
        warmup = rerun.warmup + (0 if plan.whitening else _PLAIN.warmup)
        tuning = rerun._replace(warmup=warmup, thin=settings.thin * longer)
        notes.append(
            f"In run {attempt}, {' and '.join(faults)}, so the sampler ran again with "
            f"warmup={warmup}, adapt_delta={tuning.adapt_delta} and thin={tuning.thin}."
        )
    return samples, tuning, health, notes


def _first_tuning(plan: Plan, settings: Settings) -> tuple[Tuning, tuple[Tuning, ...]]:
    """The first run, and the more careful ones that may follow if the user has set nothing."""
    first = (_QUICK if plan.whitening else _PLAIN)._replace(thin=settings.thin)
    chosen = {name: getattr(settings, name) for name in ("warmup", "adapt_delta", "max_treedepth")}
    if chosen := {name: value for name, value in chosen.items() if value is not None}:
        # With no second run to fall back on, the metric is adapted too.
        careful = first._replace(warmup=max(first.warmup, _RERUNS[0].warmup), metric="diag_e")
        return careful._replace(**chosen), ()
    if plan.whitening and not plan.sampled and np.all(np.abs(plan.whitening.skew) < _MILD_SKEW):
        first = first._replace(adapt_delta=_BOLD)
    return first, _RERUNS


def sample(
    plan: Plan, program: Program, settings: Settings, tuning: Tuning, rng: np.random.Generator
) -> Samples:
    run = Run(
        [_initial_values(plan, program, rng) for _ in range(settings.chains)],
        settings.draws,
        tuning.warmup,
        tuning.thin,
        int(rng.integers(2**31)),
        settings.usable_cores,
        tuning.adapt_delta,
        tuning.max_treedepth,
        tuning.metric,
        step_size=0.5,
    )
    with progress_bar(run.chains * run.iterations, "Sampling", settings.progress) as report:
        return get_engine(settings.engine).sample(program, replace(run, report=report))


def _initial_values(plan: Plan, program: Program, rng: np.random.Generator) -> dict[str, Any]:
    """A random point near typical values, drawn closer to them until it is possible."""
    layout, density = plan.layout, log_density(program)
    root = None if plan.whitening else starting_root(plan)
    for reach in 0.5 ** np.arange(12):
        q = rng.uniform(-reach, reach, layout.size)
        if root is None:
            values: dict[str, Any] = {"q": q}
        else:
            free = layout.start() + 2 * root @ q
            values = {name: value[0] for name, value in layout.constrain(free[None]).items()}
        for block in plan.sampled:
            shape = block.shape if len(block.coefs) > 1 else block.size
            values[f"z_{block.id}"] = rng.normal(0, reach, shape)
        if np.isfinite(density(load(program).unconstrain(values))[0]):
            return values
    raise EngineError(
        "no starting values give the data a probability above 0. Check that the priors' bounds "
        "and constants allow the data, and prefer the family's default link."
    )
