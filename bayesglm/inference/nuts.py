"""Run NUTS on a plan, and mend, extend or repeat the run if its diagnostics fail."""

from dataclasses import replace

import numpy as np

from bayesglm.engines.run import Samples
from bayesglm.inference.chains import Chains, by_draw
from bayesglm.inference.correction import checked_spread, correction
from bayesglm.inference.diagnostics import Health
from bayesglm.inference.initial import InitialValues
from bayesglm.inference.metric import RIDGE, metric_along_ridges
from bayesglm.inference.sampler import Sampler, Tuning
from bayesglm.inference.settings import Settings
from bayesglm.inference.tuning import (
    LONG_PATH,
    PLAIN,
    RERUNS,
    first_tuning,
    is_near_miss,
    is_unsettled,
    needed_growth,
)
from bayesglm.plan import Plan
from bayesglm.plan.derivatives import are_coupled
from bayesglm.plan.points import to_points
from bayesglm.plan.recover import recover
from bayesglm.plan.render import render
from bayesglm.plan.sparse_effects import quickened
from bayesglm.plan.stand_ins.check import Check

# Below this many draws, R-hat and ESS fail for want of draws, and running again cannot help.
_ENOUGH_DRAWS = 2000
# Up to this share of divergences is mended in place, this many times. More call for a new run.
_STRAY, _MOST_MENDINGS = 0.002, 3
# A first run may have this share, so long as each mending leaves at most this part of them.
_MENDABLE, _LEFT_BY_MENDING = 0.04, 0.25
_LONGEST_PATH, _GROWTH_ON_RIDGES = 500, 4
# Draws in each chain of a trial run.
_TRIAL = 100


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
    tuning, reruns = first_tuning(plan, settings)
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
        again = bool(reruns) and (health.divergences > 0 or (may_extend and is_unsettled(health)))
        so_far = tuning.thin // settings.thin
        return again, needed_growth(health, steps, so_far) if may_extend else 1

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
        if not again and may_top_up and is_near_miss(health):
            notes.append(f"At first {faults}, so the chains went on by a third of their length.")
            samples, may_top_up = sampler.top_up(samples, tuning), False
            continue
        if again:
            warmup = reruns[0].warmup + (0 if plan.whitening else PLAIN.warmup)
            tuning, reruns = reruns[0]._replace(warmup=warmup, thin=tuning.thin), reruns[1:]
            notes.append(
                f"In run {len(RERUNS) - len(reruns)}, {faults}, so the sampler ran again with "
                f"warmup={warmup} and adapt_delta={tuning.adapt_delta}."
            )
            del samples
            samples, mendings = sampler.start(inits, tuning), _MOST_MENDINGS
            continue
        samples, tuning, growth = _extended(plan, sampler, samples, tuning, growth, steps)
        notes.append(
            f"At first {faults}, so the chains went on to {growth} times their length, with "
            f"thin={tuning.thin}."
        )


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


def _extended(
    plan: Plan, sampler: Sampler, samples: Samples, tuning: Tuning, growth: int, steps: float
) -> tuple[Samples, Tuning, int]:
    """Longer chains, their tuning, and how many times as long they are. Ridges may need less."""
    # Mixing this slow shows that the pilot's scales are off, so a metric is adapted first.
    adapts = tuning.metric == "unit_e" and (growth > 2 or steps > LONG_PATH)
    # A dense metric is worked out again, since there are now more draws to tell it from.
    may_be_dense = (adapts or tuning.metric == "dense_e") and steps <= LONG_PATH
    metric = _metric(plan, sampler, samples) if may_be_dense else None
    if metric is not None:
        tuning = tuning._replace(metric="dense_e")
        adapts, growth = False, min(growth, _GROWTH_ON_RIDGES)
    elif adapts:
        tuning = tuning._replace(warmup=RERUNS[0].warmup, adapt_delta=0.8, metric="diag_e")
    tuning = tuning._replace(thin=tuning.thin * growth)
    return sampler.extend(samples, tuning, growth, adapts, metric), tuning, growth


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
