"""Draws from a posterior's peaks, in proportion to their masses.

Each peak's share of the density gets its own chains, and bridge sampling measures its mass.
See "Several peaks" in docs/methods.md.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from bayesglm.core import Design, Spec
from bayesglm.core.names import reported
from bayesglm.inference.bridge import mass
from bayesglm.inference.chains import Chains
from bayesglm.inference.nuts import sample_until_healthy
from bayesglm.inference.result import Result
from bayesglm.inference.settings import Settings
from bayesglm.plan import Plan
from bayesglm.plan.plan import textbook

# A peak with less of the mass than this would get a handful of draws at most.
_LEAST_SHARE = 0.001
# Each of 4 chains needs this many draws to measure a mass to a few percent.
_DRAWS_TO_WEIGH = 500


def sample_peaks(plans: Sequence[Plan], design: Design, settings: Settings) -> Result:
    """`plans` has one for each peak. For the textbook program, they only weigh and start it."""
    rng, spec = np.random.default_rng(settings.seed), plans[0].spec

    def run(plan: Plan) -> Chains:
        if settings.reparameterize:
            return sample_until_healthy(plan, settings, rng)
        plain = replace(textbook(spec, design), share=plan.share)
        return sample_until_healthy(plain, settings, rng, near=plan)

    if len(plans) == 1:
        return run(plans[0]).result(settings)
    can_weigh = settings.reparameterize and settings.chains * settings.draws >= 4 * _DRAWS_TO_WEIGH
    kept = {name: getattr(settings, name) for name in ("engine", "cores", "progress")}
    weighing = settings if can_weigh else Settings(draws=_DRAWS_TO_WEIGH, **kept)
    runs = [sample_until_healthy(plan, weighing, rng) for plan in plans]
    shares = special.softmax(np.nan_to_num([mass(x, design, rng).log for x in runs], nan=-1e300))
    order = [k for k in np.argsort(-shares) if shares[k] >= _LEAST_SHARE]
    results = [(runs[k] if can_weigh else run(plans[k])).result(settings) for k in order]
    if len(results) == 1:
        return results[0]
    shares = shares[order] / shares[order].sum()
    mixed = _mixed(results, shares, rng)
    return replace(mixed, notes=(*mixed.notes, _note(spec, results, shares)))


def _mixed(results: Sequence[Result], shares: np.ndarray, rng: np.random.Generator) -> Result:
    """Give each chain the same number of draws from each peak, at random places."""
    first, (chains, length) = results[0], results[0].statistics["lp"].shape
    ranked = np.searchsorted(
        shares[:-1].cumsum(), (np.arange(chains * length) + 0.5) / (chains * length)
    )
    peaks = rng.permuted(ranked.reshape(length, chains).T, axis=1)
    draws = {name: values.copy() for name, values in first.draws.items()}
    statistics = {name: values.copy() for name, values in first.statistics.items()}
    for k, result in enumerate(results[1:], 1):
        own = peaks == k
        for name, values in result.draws.items():
            draws[name][own.ravel()] = values[own.ravel()]
        for name, values in result.statistics.items():
            statistics[name][own] = values[own]
    problems = next((result.problems for result in results if result.problems), "")
    return replace(first, draws=draws, statistics=statistics, problems=problems)


def _note(spec: Spec, results: Sequence[Result], shares: np.ndarray) -> str:
    """Say where the peaks are, by the parameter that parts them most clearly."""
    found = [reported(spec, result.draws) for result in results]
    labels, values = found[0].labels, np.array([one.values for one in found])
    medians, within = np.median(values, axis=1), values.std(axis=1).sum(axis=0)
    best = int(np.argmax(np.ptp(medians, axis=0) / np.where(within > 0, within, np.inf)))
    places = (
        f"{share:.1%} of its mass near {labels[best]} = {median:.4g}"
        for share, median in zip(shares, medians[:, best], strict=True)
    )
    return (
        f"The posterior has {'two' if len(shares) == 2 else len(shares)} peaks (modes), with "
        f"{' and '.join(places)}. Each was sampled by its own chains, and has draws in proportion "
        "to its mass. A mean can fall between peaks, so look at plot('dens')."
    )
