"""Run NUTS on a plan, and mend, extend or repeat the run if its diagnostics fail."""

from dataclasses import dataclass, replace

import numpy as np

from bayesglm.core import Draws
from bayesglm.engines.run import Samples
from bayesglm.inference.correction import checked_spread, correction
from bayesglm.inference.diagnostics import ESS_PER_CHAIN, LEAST_BFMI, Health
from bayesglm.inference.initial import InitialValues
from bayesglm.inference.metric import RIDGE, metric_along_ridges
from bayesglm.inference.result import Result
from bayesglm.inference.sampler import Sampler, Tuning
from bayesglm.inference.settings import Settings
from bayesglm.plan import Plan
from bayesglm.plan.derivatives import are_coupled
from bayesglm.plan.points import to_points
from bayesglm.plan.recover import recover
from bayesglm.plan.render import render
from bayesglm.plan.sparse_effects import has_large_block, quickened
from bayesglm.plan.stand_ins.check import Check
from bayesglm.stan.program import Program

# Below this many draws, R-hat and ESS fail for want of draws, and running again cannot help.
_ENOUGH_DRAWS = 2000

_QUICK, _PLAIN = Tuning(100, 0.8, "unit_e"), Tuning(1000, 0.8, "diag_e")
_RERUNS = (Tuning(400, 0.95, "diag_e"), Tuning(1000, 0.995, "diag_e", 12))
# A near-normal posterior in few dimensions takes longer steps safely: 3 to a draw, in place of 5.
_LOW_ADAPT_DELTA, _MILD_SKEW = 0.65, 0.35
# Up to this share of divergences is mended in place, this many times. More call for a new run.
_STRAY, _MOST_MENDINGS = 0.002, 3
# A first run may have this share, so long as each mending leaves at most this part of them.
_MENDABLE, _LEFT_BY_MENDING = 0.04, 0.25
# How many times its first length a chain may reach, if its paths are short and if they are long.
_MOST_GROWTH, _MOST_COSTLY_GROWTH = 8, 2
_LONG_PATH, _LONGEST_PATH = 64, 500
_GROWTH_ON_RIDGES, _NEAR_MISS = 4, 1.25
# Draws in each chain of a trial run.
_TRIAL = 100
# Chains that disagree by this much have not warmed up.
_UNSETTLED_RHAT = 1.1


@dataclass(frozen=True, eq=False)
class Chains:
    """The last run of NUTS on a plan. `notes` say what was done to it, and why."""

    plan: Plan
    program: Program
    samples: Samples
    draws: Draws
    tuning: Tuning
    health: Health
    notes: tuple[str, ...]

    @property
    def count(self) -> int:
        return self.health.chains

    @property
    def raw(self) -> dict[str, np.ndarray]:
        return by_draw(self.samples)

    @property
    def steps(self) -> float:
        """The mean number of gradients in a draw."""
        return float(self.samples.statistics["n_steps"].mean())

    @property
    def faults(self) -> str:
        """What calls for more sampling. It is stricter about ESS than a warning is."""
        return " and ".join(self.health.faults(least_bulk=self.health.draws / 4))

    @property
    def advice(self) -> str:
        return self.health.advice(self.tuning.adapt_delta, self.tuning.max_treedepth)

    def result(self, settings: Settings) -> Result:
        run = {"algorithm": "sampling", "engine": settings.engine, "seed": settings.seed}
        return Result(
            draws=self.draws,
            chains=self.count,
            statistics=self.samples.statistics,
            code=self.program.code,
            data=self.program.data,
            run=run | {name: x for name, x in self.tuning._asdict().items() if name != "metric"},
            devices=self.plan.notes,
            notes=self.notes,
            problems=self.advice,
        )


def by_draw(samples: Samples) -> dict[str, np.ndarray]:
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in samples.values.items()}


def sample_until_healthy(
    plan: Plan, settings: Settings, rng: np.random.Generator, near: Plan | None = None
) -> Chains:
    """A textbook plan's chains start at the peak of `near`, if that has one.

    Raises `Rejected` if the plan has a stand-in that fails its check.
    """
    plan = quickened(plan)
    sampler = Sampler(render(plan), settings, rng)
    inits = InitialValues(plan, sampler.program, near or plan)
    check = Check(plan, sampler.program, settings.usable_cores) if plan.stand_in else None
    tuning, reruns = _first_tuning(plan, settings)
    mendings = _MOST_MENDINGS if reruns else 0
    may_extend = bool(reruns) and settings.chains * settings.draws >= _ENOUGH_DRAWS
    notes, may_top_up = list[str](), True
    if may_extend and settings.draws > 2 * _TRIAL:
        samples, tuning = _first_run(plan, sampler, inits, tuning)
    else:
        samples = sampler.start(inits, tuning)

    def remedy(chains: Chains) -> tuple[bool, int]:
        """Whether to run again, and else how many times as long the chains should be."""
        health, steps = chains.health, chains.steps
        # Neither smaller steps nor more can help paths that stay this long with an adapted metric.
        if not chains.faults or (tuning.metric != "unit_e" and steps > _LONGEST_PATH):
            return False, 1
        again = bool(reruns) and (health.divergences > 0 or (may_extend and _is_unsettled(health)))
        return again, _growth(health, steps, tuning.thin // settings.thin) if may_extend else 1

    # Where the pilot's scales are off, a new run with an adapted metric is the better remedy.
    is_scaled = plan.whitening and samples.values["q"].var(axis=(0, 1)).max() < RIDGE / 2
    mendable = _MENDABLE if is_scaled or tuning.metric == "dense_e" else 0.0
    while True:
        diverging = samples.statistics["diverging"]
        if mendings and 0 < diverging.sum() <= max(max(_STRAY, mendable) * diverging.size, 1):
            mendable = _LEFT_BY_MENDING * diverging.mean()
            notes.append(
                f"{diverging.sum():.0f} of {diverging.size} transitions diverged, so each chain "
                "with one went back to the draw before it, and went on with shorter steps."
            )
            samples, mendings = sampler.mend(samples, tuning), mendings - 1
            continue
        draws, mendable = recover(plan, by_draw(samples), rng, settings.usable_cores), 0.0
        health = Health.of(plan.spec, draws, samples.statistics, tuning.max_treedepth)
        chains = Chains(plan, sampler.program, samples, draws, tuning, health, tuple(notes))
        if check:
            spread = checked_spread(check, chains.raw, samples.statistics["lp"], draws)
            if remedy(chains) == (False, 1):  # Weighing every draw is costly, so it comes last.
                chains = _corrected(chains, check, spread, rng)
        (again, growth), faults, steps = remedy(chains), chains.faults, chains.steps
        if not again and growth == 1:
            return chains
        del chains, draws  # They may be gigabytes.
        if not again and may_top_up and _is_near_miss(health):
            notes.append(f"At first {faults}, so the chains went on by a third of their length.")
            samples, may_top_up = sampler.top_up(samples, tuning), False
            continue
        if again:
            warmup = reruns[0].warmup + (0 if plan.whitening else _PLAIN.warmup)
            tuning, reruns = reruns[0]._replace(warmup=warmup, thin=tuning.thin), reruns[1:]
            notes.append(
                f"In run {len(_RERUNS) - len(reruns)}, {faults}, so the sampler ran again with "
                f"warmup={warmup} and adapt_delta={tuning.adapt_delta}."
            )
            del samples
            samples, mendings = sampler.start(inits, tuning), _MOST_MENDINGS
            continue
        # Mixing this slow shows that the pilot's scales are off, so a metric is adapted first.
        adapts = tuning.metric == "unit_e" and (growth > 2 or steps > _LONG_PATH)
        metric = _metric(plan, sampler, samples) if adapts and steps <= _LONG_PATH else None
        if metric is not None:
            tuning = tuning._replace(metric="dense_e")
            adapts, growth = False, min(growth, _GROWTH_ON_RIDGES)
        elif adapts:
            tuning = tuning._replace(warmup=_RERUNS[0].warmup, adapt_delta=0.8, metric="diag_e")
        tuning = tuning._replace(thin=tuning.thin * growth)
        notes.append(
            f"At first {faults}, so the chains went on to {growth} times their length, with "
            f"thin={tuning.thin}."
        )
        samples = sampler.extend(samples, tuning, growth, adapts, metric)


def _first_run(
    plan: Plan, sampler: Sampler, inits: InitialValues, tuning: Tuning
) -> tuple[Samples, Tuning]:
    """Conditioning ignores how the effects of two formulas trade off, so those get a trial run."""
    formulas = {dpar for block in plan.blocks for dpar in block.dpars}
    if len(formulas) < 2 or are_coupled(plan.spec) or not plan.whitening:
        return sampler.start(inits, tuning), tuning
    trial = sampler.start(inits, tuning, _TRIAL)
    if (metric := _metric(plan, sampler, trial)) is None:
        return sampler.extend(trial, tuning, 1, False, None), tuning
    tuning = tuning._replace(metric="dense_e")
    return sampler.restart(trial, tuning, metric), tuning


def _metric(plan: Plan, sampler: Sampler, samples: Samples) -> np.ndarray | None:
    if not plan.whitening:
        return None
    return metric_along_ridges(sampler.program, to_points(plan, by_draw(samples)))


def _corrected(chains: Chains, check: Check, spread: float, rng: np.random.Generator) -> Chains:
    """With the verdict on their stand-in, and any correction that it calls for."""
    statistics = chains.samples.statistics
    picks, note = correction(check, chains.raw, statistics["lp"], chains.draws, spread, rng)
    chains = replace(chains, notes=(*chains.notes, note))
    if picks is None:
        return chains
    draws = {name: values[picks] for name, values in chains.draws.items()}
    kept = {name: values.take(picks).reshape(values.shape) for name, values in statistics.items()}
    kept["diverging"] = statistics["diverging"]  # Each counts once, whether it is kept or not.
    health = Health.of(chains.plan.spec, draws, kept, chains.tuning.max_treedepth)
    samples = replace(chains.samples, statistics=kept)
    return replace(chains, samples=samples, draws=draws, health=health)


def _is_unsettled(health: Health) -> bool:
    """Whether it has a fault that longer chains would not cure."""
    rhat = np.fmax(health.rhat[0], health.effects_rhat[0])
    return bool(rhat > _UNSETTLED_RHAT) or health.bfmi < LEAST_BFMI or health.hits_depth


def _is_near_miss(health: Health) -> bool:
    """Whether a third more draws should do. R-hat's excess over 1 falls in step with the length."""
    shortfalls = (
        health.rhat_excess,
        health.draws / 4 / max(health.ess_bulk[0], 1),
        ESS_PER_CHAIN * health.chains / max(health.ess_tail[0], 1),
    )
    return max(shortfalls) < _NEAR_MISS


def _growth(health: Health, steps: float, so_far: int) -> int:
    """How many times as long the chains should be, for a bulk ESS of a third of the draws."""
    wanted = np.ceil(health.draws / 3 / np.clip(health.ess_bulk[0], 1, health.draws))
    most = _MOST_GROWTH if steps < _LONG_PATH else _MOST_COSTLY_GROWTH
    return min(max(int(wanted), 2), max(most // so_far, 1))


def _first_tuning(plan: Plan, settings: Settings) -> tuple[Tuning, tuple[Tuning, ...]]:
    """The first run, and the more careful ones that may follow if the user has set nothing."""
    first = (_QUICK if plan.whitening else _PLAIN)._replace(thin=settings.thin)
    chosen = {name: getattr(settings, name) for name in ("warmup", "adapt_delta", "max_treedepth")}
    if chosen := {name: value for name, value in chosen.items() if value is not None}:
        # With no second run to fall back on, the metric is adapted too.
        careful = first._replace(warmup=max(first.warmup, _RERUNS[0].warmup), metric="diag_e")
        return careful._replace(**chosen), ()
    if plan.whitening and not plan.sampled and np.all(np.abs(plan.whitening.skew) < _MILD_SKEW):
        first = first._replace(adapt_delta=_LOW_ADAPT_DELTA)
    if has_large_block(plan):  # Thousands of near-normal effects then need 15 steps, and not 31.
        first = first._replace(adapt_delta=_LOW_ADAPT_DELTA)
    return first, _RERUNS
