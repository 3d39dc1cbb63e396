"""The pilot: a quick fit that sets the whitening and the effects' conditionals.

The pilot climbs the planned program's own log density, so it knows every prior and family without
a second copy of them. A poor pilot costs speed and never correctness.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesglm.core import Draws
from bayesglm.engines.stanli import InvalidProgram, log_density
from bayesglm.errors import EngineError
from bayesglm.plan.condition import Conditioner
from bayesglm.plan.low_rank import MANY_COEFFICIENTS, LowRankRoot
from bayesglm.plan.mode import Objective, PilotFailed, find_mode, polished
from bayesglm.plan.overlap import find_overlap
from bayesglm.plan.plan import Plan
from bayesglm.plan.recover import recover
from bayesglm.plan.render import render
from bayesglm.plan.shares import Peak
from bayesglm.plan.trends import has_trends, with_trends
from bayesglm.plan.whitening import Whitening, refine

_MOST_ROUNDS = 6
MOST_PARAMETERS = 5000
# A tolerance, in sds, that one round of the search for a peak usually meets.
_ROUGH = 5
# A well-conditioned effect has a curvature of about 1.
_WALL = 20.0
_CONDITIONED = "are sampled around their conditional mean."
_FOLLOWING = "The coefficients follow the trends of the smooths."
_WHITENED = "The parameters are whitened by a pilot fit."


def pilot(
    plan: Plan,
    report: Callable[[], None] = lambda: None,
    start: np.ndarray | None = None,
    tolerance: float = 0.5,
    root: np.ndarray | None = None,
    effects: Draws | None = None,
    objective: Objective | None = None,
) -> Plan:
    """Whiten the parameters and, in turn with that, condition the varying effects.

    It climbs from `start`, or from typical values, to within `tolerance` sds of a peak. `root` is
    a guess at that of the covariance, and `effects` at some blocks'. It calls `report` as it goes.
    A plan with no blocks may be given its `objective`, which saves loading its program again.
    """
    if not 0 < plan.layout.size <= MOST_PARAMETERS:
        raise PilotFailed(f"it takes 1 to {MOST_PARAMETERS} parameters")
    try:
        with np.errstate(all="ignore"):
            centre = plan.layout.start() if start is None else start
            root = starting_root(plan) if root is None else root
            plan = _fit(plan, report, centre, root, tolerance, effects or {}, objective)
    except InvalidProgram:
        raise
    except (np.linalg.LinAlgError, EngineError) as error:
        raise PilotFailed(str(error)) from error
    notes = [
        note for note in plan.notes if not note.endswith((_CONDITIONED, _FOLLOWING, _WHITENED))
    ]
    if conditioned := [block.name for block in plan.sampled if block.id in plan.summaries]:
        notes.append(f"The effects of {', '.join(conditioned)} {_CONDITIONED}")
    return replace(plan, notes=(*notes, *([_FOLLOWING] if plan.trends else []), _WHITENED))


def _fit(
    plan: Plan,
    report: Callable[[], None],
    centre: np.ndarray,
    root: np.ndarray,
    tolerance: float,
    effects: Draws,
    known: Objective | None,
) -> Plan:
    layout = plan.layout
    conditioner = Conditioner(plan) if plan.sampled and not plan.spec.prior_only else None
    for round in range(_MOST_ROUNDS):
        plan = _centred(plan, conditioner, centre, root, {} if round else effects)
        objective, before = known or objective_of(plan, report), centre
        rough = conditioner is not None and round == 0
        centre, root = find_mode(
            objective, centre, root, layout.hypers, _ROUGH if rough else tolerance
        )
        if not conditioner or (
            not rough and np.abs(np.linalg.solve(root, centre - before)).max() < 1.5
        ):
            break
    linear = Whitening.linear(layout, centre, root)
    if not plan.overlap and (found := find_overlap(plan, linear)):
        plan = replace(plan, whitening=linear, overlap=found)
        objective = objective_of(plan, report)
        centre, root = find_mode(objective, centre, root, layout.hypers, tolerance)
    peak = Peak(centre, root, objective(centre)[0] + np.linalg.slogdet(root)[1])
    if has_trends(plan):
        # A nearly straight smooth's trend is a small difference. Summaries from before the last
        # move, or a rough peak, would swamp it.
        plan = _centred(plan, conditioner, centre, root, {})
        centre, root = polished(objective_of(plan, report), centre, root, layout.hypers)
        plan = replace(plan, whitening=Whitening.linear(layout, centre, root))
        plan, root = with_trends(plan, at_centre(plan))
        objective = objective_of(plan, report)
        centre, root = find_mode(objective, centre, root, layout.hypers, _ROUGH)
    whitening = refine(Whitening.linear(layout, centre, root), objective)
    return replace(plan, whitening=whitening, peak=peak)


def _centred(
    plan: Plan,
    conditioner: Conditioner | None,
    centre: np.ndarray,
    root: np.ndarray,
    effects: Draws,
) -> Plan:
    """The plan whitened about `centre`, with its effects conditioned there."""
    plan = replace(plan, whitening=Whitening.linear(plan.layout, centre, root))
    if not conditioner:
        return plan
    summaries = conditioner.condition(at_centre(plan) | effects).summaries
    return replace(plan, summaries=summaries, trends=None)


def at_start(plan: Plan) -> Plan:
    """The plan whitened about typical values, for want of a peak."""
    return replace(
        plan, whitening=Whitening.linear(plan.layout, plan.layout.start(), starting_root(plan))
    )


def starting_root(plan: Plan) -> np.ndarray:
    """A guess at the posterior's scale, from the number of rows and the predictors alone."""
    rows = 1 if plan.spec.prior_only else len(plan.design)
    root = np.eye(plan.layout.size) * min(0.3, rows**-0.5)
    sample = plan.design.take(slice(None, None, max(1, rows // 5000)))
    forms = {f.name: f for term in plan.spec.population if (f := term.linear_form(sample))}
    for declaration, at in plan.layout.slices.items():
        form, units = (
            forms.get(declaration.parameter.name),
            np.array([target.unit for target in declaration.targets]),
        )
        if declaration.bounds or not declaration.parameter.is_location:
            continue
        root[at, at] *= units
        if form and declaration.parameter.kind == "vector" and not plan.spec.prior_only:
            columns = form.matrix[:, declaration.positions] * units * np.sqrt(rows / len(sample))
            unit = plan.spec.predictors[form.dpar].unit
            stacked = np.vstack([columns / unit, 3 * np.eye(len(units))])
            root[at, at] = units[:, None] * np.linalg.inv(np.linalg.qr(stacked, mode="r"))
    return root


def at_centre(plan: Plan) -> Draws:
    """One draw, with every parameter and effect at its centre."""
    raw = {f"z_{block.id}": np.zeros((1, block.size)) for block in plan.blocks}
    return recover(plan, raw | {"q": np.zeros((1, plan.layout.size))}, np.random.default_rng(0))


def objective_of(
    plan: Plan, report: Callable[[], None] = lambda: None, averaged: bool = True
) -> Objective:
    """The log density of the free parameters, with the effects roughly averaged out.

    Averaging over effects at +1 and -1 conditional sds is exact for their variances. Without
    `averaged`, they stay at their conditional means. So does one with a wall that near, since the
    wall would swamp the average.
    """
    assert plan.whitening
    centre, root, size = plan.whitening.centre, plan.whitening.root, plan.layout.size
    linear, hypers = Whitening.linear(plan.layout, centre, root), plan.layout.hypers
    if size - hypers < MANY_COEFFICIENTS:
        inverse = np.linalg.inv(root)
    else:  # Any root will do here, and a diagonal one is far quicker.
        scales = np.linalg.norm(root, axis=1)
        diagonal = LowRankRoot.of_diagonal(scales[hypers:])
        linear = replace(linear, root=np.diag(scales), low_rank=diagonal)
        inverse = sparse.diags_array(1 / scales, format="csr")
    density = log_density(render(replace(plan, whitening=linear)))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], sum(block.size for block in plan.sampled))
    if averaged and len(signs):
        below, above = (density(np.r_[np.zeros(size), k * signs])[1][size:] for k in (-1, 1))
        signs = np.where(np.abs(below - above) / 2 < _WALL, signs, 0)
    is_paired = averaged and signs.any()
    point, mirror = (np.r_[centre, k * signs * is_paired] for k in (1, -1))

    def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
        report()
        point[:size] = inverse @ (free - centre)
        value, slope = density(point)
        if is_paired:
            mirror[:size] = point[:size]
            other_value, other_slope = density(mirror)
            value, slope = (value + other_value) / 2, (slope + other_slope) / 2
        return value, slope[:size] @ inverse

    return objective
