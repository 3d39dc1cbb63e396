"""Search a posterior for its peaks, and give each a plan of its own."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from bayesglm.core import Draws
from bayesglm.families.links import sqrt
from bayesglm.plan import pilot
from bayesglm.plan.level_summaries import current_summary
from bayesglm.plan.matrices import flat, location_parts, location_values
from bayesglm.plan.mode import Objective, PilotFailed, climb
from bayesglm.plan.plan import Plan
from bayesglm.plan.shares import Share
from bayesglm.plan.starts import reasons, shrunk_starts
from bayesglm.predict.linear import linear_predictor

_MOST_CLIMBS, _MOST_PEAKS = 12, 8
# Chains cross a valley this shallow with ease, in units of log density.
_SHALLOW = 0.7
# A peak this far below the best in log mass could not get one draw in 20,000.
_NEGLIGIBLE = 10.0
# A low peak may still be a wide one, so its mass is measured unless it is this much lower.
_FAR_BELOW = 25.0


class _Point(NamedTuple):
    free: np.ndarray
    height: float


def find_peaks(plan: Plan, report: Callable[[], None]) -> list[Plan]:
    """A piloted plan for each peak that may hold some of the mass, the largest first.

    `report` is called as the work goes on. Raises `PilotFailed` if no peak is found.
    """
    if not (reasons(plan.spec) and 0 < plan.layout.size <= pilot.MOST_PARAMETERS):
        return [pilot.pilot(plan, report)]
    known = None if plan.blocks else pilot.objective_of(pilot.at_start(plan), report)
    try:
        found, failure = [first := _best_pilot(plan, report, known)], None
    except PilotFailed as error:
        found, failure, first = [], error, pilot.at_start(plan)
    with np.errstate(all="ignore"):
        for start in _other_tops(first, report, known):
            with suppress(PilotFailed):
                found = _with_peak(found, pilot.pilot(plan, report, start, objective=known))
    if failure and not found:
        raise failure
    found = list(filter(_is_upright, found)) or found
    for k, rough in enumerate(found if len(found) > 1 else ()):
        # The peaks' widths now decide their masses and shares, and a spike's is slow to settle.
        assert rough.peak
        with suppress(PilotFailed):
            found[k] = pilot.pilot(plan, report, rough.peak.centre, tolerance=0.25)
    found.sort(key=_log_mass, reverse=True)
    least = _log_mass(found[0]) - _NEGLIGIBLE - _doubt(plan)
    found = [one for one in found if _log_mass(one) >= least][:_MOST_PEAKS]
    if len(peaks := [one.peak for one in found if one.peak]) == 1:
        return found
    return [replace(one, share=Share(peaks, k)) for k, one in enumerate(found)]


def _best_pilot(plan: Plan, report: Callable[[], None], known: Objective | None) -> Plan:
    """From typical values, unless other shrunk coefficients lead to clearly more mass."""
    best = pilot.pilot(plan, report, objective=known)
    with np.errstate(all="ignore"):
        for start, effects in shrunk_starts(best, pilot.at_centre(best)):
            with suppress(PilotFailed):
                other = pilot.pilot(plan, report, start, effects=effects)
                best = other if _log_mass(other) > _log_mass(best) + 1 else best
    return best


def _doubt(plan: Plan) -> float:
    """How wrong a log mass may be, since the effects' conditionals are only roughly normal."""
    return float(sum(block.size for block in plan.sampled))


def _log_mass(plan: Plan) -> float:
    assert plan.peak
    return plan.peak.log_mass


def _other_tops(
    plan: Plan, report: Callable[[], None], known: Objective | None
) -> list[np.ndarray]:
    """The highest of the other points that climbs from dispersed starts end at."""
    assert plan.whitening
    draw = pilot.at_centre(plan)
    objective = known or pilot.objective_of(_with_effects_held(plan, draw), report, averaged=False)
    root, rng = (plan.peak or plan.whitening).root, np.random.default_rng(0)
    tops = [_Point(plan.peak.centre, objective(plan.peak.centre)[0])] if plan.peak else []
    count = len(tops)
    for starts in reasons(plan.spec):
        points = (_Point(free, objective(free)[0]) for free in starts(plan, draw, rng))
        possible = sorted((p for p in points if np.isfinite(p.height)), key=lambda p: -p.height)
        for start in _worth_climbing(objective, possible, tops):
            free = start.free + root @ climb(objective, start.free, root, plan.layout.hypers)
            top = _Point(free, objective(free)[0])
            if all(_is_apart(objective, top, other, _SHALLOW) for other in tops):
                tops.append(top)
    others = sorted(tops[count:], key=lambda top: -top.height)
    least = max((top.height for top in tops), default=0) - _FAR_BELOW - _doubt(plan)
    return [top.free for top in others if top.height > least][:_MOST_PEAKS]


def _with_effects_held(plan: Plan, draw: Draws) -> Plan:
    """Sampled effects follow the coefficients by a rule that holds only near this peak."""
    coefs = location_values(location_parts(plan.spec, plan.design), draw)
    held = dict(plan.summaries)
    for block in plan.sampled if plan.peak else ():
        summary = plan.summaries[block.id]
        information, score = current_summary(summary, coefs, draw)
        held[block.id] = replace(
            summary,
            information=information[0],
            score=flat(score)[0],
            coupling=0 * summary.coupling,
            neighbours={},
            per_variance=False,
        )
    return replace(plan, summaries=held)


def _worth_climbing(
    objective: Objective, starts: list[_Point], tops: list[_Point]
) -> Iterator[_Point]:
    """A spread of the starts, and any other that a valley parts from every top found so far."""
    always, climbs = {k * len(starts) // 8 for k in (0, 1, 3, 5)}, 0
    for rank, start in enumerate(starts):
        if rank in always or (
            climbs < _MOST_CLIMBS and all(_is_apart(objective, start, top, 0) for top in tops)
        ):
            climbs += 1
            yield start


def _is_apart(objective: Objective, new: _Point, top: _Point, depth: float) -> bool:
    """Whether a point is no mere part of a top's hill: it is higher, or a valley lies between.

    A climb can stop in a valley or on a shoulder, so a top may turn out not to be one.
    """
    shares = (0.5, 0.25, 0.75, 0.125, 0.875) if depth else (0.5, 0.25, 0.75)
    heights = (objective(new.free + share * (top.free - new.free))[0] for share in shares)
    floor = min(new.height, top.height) - depth
    return new.height > top.height + _SHALLOW or any(height < floor for height in heights)


def _with_peak(found: list[Plan], new: Plan) -> list[Plan]:
    """Add a peak unless it is known, and drop any that turn out to be only its flanks."""
    objective = pilot.objective_of(new)
    centres = [plan.peak.centre for plan in (new, *found) if plan.peak]
    top, *others = (_Point(centre, objective(centre)[0]) for centre in centres)
    if not all(_is_apart(objective, top, other, _SHALLOW) for other in others):
        return found
    kept = (_is_apart(objective, other, top, _SHALLOW) for other in others)
    return [*compress(found, kept), new]


def _is_upright(plan: Plan) -> bool:
    """A square root is positive. Every fit with that link has a mirror image, which is not."""
    if "mu" not in plan.spec.predictors or plan.spec.link("mu") is not sqrt:
        return True
    return bool(linear_predictor(plan.spec, plan.design, pilot.at_centre(plan), "mu").mean() > 0)
