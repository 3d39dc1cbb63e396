"""Dispersed starting points, for each reason why a posterior can have several peaks.

A model with no such reason has none, and so pays nothing. See "Several peaks" in docs/methods.md.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import special

from bayesglm.core import Design, Draws, LinearForm, Parameter, Spec
from bayesglm.core.components import latin_hypercube
from bayesglm.core.joint import JointEffects
from bayesglm.families.family import Family
from bayesglm.plan.plan import Plan
from bayesglm.predict.linear import linear_predictor

# From a plan, one draw at its peak and a random generator: rows of free parameters.
type Starts = Callable[[Plan, Draws, np.random.Generator], np.ndarray]

_HEAVY_TAILED_PRIORS = ("student_t", "cauchy")
_SUBSETS, _ANCHORS, _MOST_ROWS, _MOST_COLUMNS = 60, 20, 2000, 200
_BEST_FITS = 2


def reasons(spec: Spec) -> list[Starts]:
    """A way to find starts for each thing in this model that can give it a second peak."""
    if spec.prior_only:
        return []
    curved = any(map(_has_curved_link, spec.each_response))
    found = {
        _through_rows: curved or any(own.family.several_peaks for own in spec.each_response),
        _coefficients: curved or _has_other_slopes(spec),
        _of_components: any(part.several_peaks for part in spec.components),
        _prior_medians: any(map(_can_conflict, spec.parameters)),
    }
    return [starts for starts, applies in found.items() if applies]


def _has_curved_link(spec: Spec) -> bool:
    """The default links and the probability links keep the log-likelihood concave."""
    link = spec.link("mu") if "mu" in spec.predictors else None
    return bool(link and not link.logs and link is not spec.family.parameter("mu").links[0])


def _has_other_slopes(spec: Spec) -> bool:
    """A row that fits badly can be explained by its mean, or by its sigma or its extra zeros."""
    sloped = (spec.family.parameter(dpar) for dpar, p in spec.predictors.items() if p.names)
    return any(one.role == "dpar" and not (one.is_main or one.is_separable) for one in sloped)


def _can_conflict(parameter: Parameter) -> bool:
    """Data that disagree with a heavy-tailed prior leave a peak at each."""
    stated = (target.density for target in parameter.targets if target.source == "user")
    return any(d.on or (parameter.is_location and d.name in _HEAVY_TAILED_PRIORS) for d in stated)


def _repeated(plan: Plan, peak: Draws, count: int, changes: Draws | None = None) -> np.ndarray:
    """The peak's free parameters, with any `changes` that keep within their bounds."""
    assert plan.whitening
    draws = {one.name: peak[one.name].repeat(count, axis=0) for one in plan.spec.parameters}
    free = plan.layout.unconstrain(draws | (changes or {}))
    return np.where(np.isfinite(free), free, plan.whitening.centre)


def _of_components(plan: Plan, peak: Draws, rng: np.random.Generator) -> np.ndarray:
    spec = plan.spec
    found = (part.other_starts(spec, peak, rng) for part in spec.components if part.several_peaks)
    return np.vstack([_repeated(plan, peak, len(next(iter(own.values()))), own) for own in found])


def _coefficients(plan: Plan, peak: Draws, rng: np.random.Generator) -> np.ndarray:
    count, changes = 8, {}
    for parameter in plan.spec.parameters:
        if parameter.is_location and parameter.kind != "ordered":
            units = np.array([target.unit for target in parameter.targets])
            moves = units * special.ndtri(latin_hypercube(count, parameter.size, rng))
            changes[parameter.name] = peak[parameter.name] + moves.reshape(
                count, *peak[parameter.name].shape[1:]
            )
    return _repeated(plan, peak, count, changes)


def _prior_medians(plan: Plan, peak: Draws, rng: np.random.Generator) -> np.ndarray:
    """Each such parameter at its prior's median, and at values that the data might favour."""
    starts, reach = [], np.sinh(np.linspace(-3, 3, 9)) / 3
    for parameter in filter(_can_conflict, plan.spec.parameters):
        for k, target in enumerate(parameter.targets):
            if (
                target.source == "user"
                and target.density.is_proper
                and not target.density.is_constant
            ):
                tried = np.r_[target.density.quantile(0.5), target.start + target.unit * reach]
                values = peak[parameter.name].repeat(len(tried), axis=0)
                values.reshape(len(tried), -1)[:, k] = tried
                starts.append(_repeated(plan, peak, len(tried), {parameter.name: values}))
    return np.vstack(starts)


def _through_rows(plan: Plan, peak: Draws, rng: np.random.Generator) -> np.ndarray:
    found = (
        [] if plan.spec.responses else [_row_fits(plan.spec, plan.family, plan.design, peak, rng)]
    )
    for one in (one for one in plan.spec.responses if "mu" in one.spec.predictors):
        own = _row_fits(one.spec, one.spec.family, one.design(plan.design), one.draws(peak), rng)
        found.append({one.joint_name(name): values for name, values in own.items()})
    starts = [_repeated(plan, peak, len(next(iter(own.values()))), own) for own in found if own]
    return np.vstack(starts) if starts else _coefficients(plan, peak, rng)


def shrunk_starts(plan: Plan, peak: Draws) -> Iterator[tuple[np.ndarray, Draws]]:
    """Free parameters, with effects, for the best few fits through rows.

    Under a shrinkage prior the slopes are effects, which no other start moves.
    """
    spec, design = plan.spec, plan.design
    blocks = [x for x in plan.sampled if isinstance(x, JointEffects) and x.is_sparse]
    if spec.responses or _through_rows not in reasons(spec) or "mu" not in spec.predictors:
        return
    loadings = ((x, x.loading("mu", design).toarray()) for x in blocks if x.dpars == ("mu",))
    if forms := [LinearForm("mu", f"r_{block.id}", columns) for block, columns in loadings]:
        found = _row_fits(spec, plan.family, design, peak, np.random.default_rng(0), forms)
        for k in range(_BEST_FITS if found else 0):
            own = {name: values[[k]] for name, values in found.items()}
            effects = {form.name: own.pop(form.name) for form in forms}
            yield _repeated(plan, peak, 1, own)[0], effects


def _row_fits(
    spec: Spec,
    family: Family,
    design: Design,
    peak: Draws,
    rng: np.random.Generator,
    effects: Sequence[LinearForm] = (),
) -> Draws:
    """Fits that pass through a few rows, each with the spread of the rows that it fits best.

    With many random subsets, some are free of outliers. Pulling the fit through
    one badly fitted row finds a second clump within a single cell.
    """
    forms = (term.linear_form(design) for term in spec.population if "mu" in term.dpars)
    parts = [form for form in forms if form and not form.compute] + list(effects)
    linked = spec.link("mu").apply(
        family.response_as_mu(design.columns) / design.columns.get("rate", 1)
    )
    residual = linked - linear_predictor(spec, design, peak, "mu")[0]
    weights = design.weights * np.isfinite(residual)
    if not weights.any() or not 0 < sum(part.matrix.shape[1] for part in parts) <= _MOST_COLUMNS:
        return {}
    even = weights.min() == weights.max() and len(design) <= _MOST_ROWS
    rows = (
        np.arange(len(design))
        if even
        else rng.choice(len(design), _MOST_ROWS, p=weights / weights.sum())
    )
    columns, residual = np.hstack([part.matrix[rows] for part in parts]), residual[rows]
    # In orthonormal columns, the shortest move is the one that disturbs the other rows least.
    to_coefficients = np.linalg.pinv(np.linalg.qr(columns, mode="r"), 1e-15)
    moves = np.vstack(list(_moves(columns @ to_coefficients, residual, rng))) @ to_coefficients.T
    # A quartile, so that a clump with under half of the rows still gets its own narrow spread.
    spread = 3 * np.quantile(np.abs(residual - moves @ columns.T), 0.25, axis=1)
    if effects:  # Each of these is costly to climb from, so the narrowest come first.
        moves, spread = moves[np.argsort(spread)], np.sort(spread)
    changes = {}
    for part, own in zip(
        parts, np.split(moves, np.cumsum([p.matrix.shape[1] for p in parts]), 1), strict=False
    ):
        changes[part.name] = peak[part.name] + own.reshape(len(own), *peak[part.name].shape[1:])
    return changes | _family_parameters(spec, peak, spread, rng)


def _moves(
    columns: np.ndarray, residual: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    rows, width = columns.shape
    subsets = rng.integers(rows, size=(_SUBSETS, width))
    yield np.einsum("sij,sj->si", np.linalg.pinv(columns[subsets], 1e-8), residual[subsets])
    ranks = np.linspace(0, 1, _ANCHORS) ** 2 * (rows - 1) / 2
    anchors = np.argsort(-np.abs(residual))[np.unique(ranks.astype(int))]
    lengths = np.maximum(np.sum(columns[anchors] ** 2, axis=1), 1e-300)
    yield columns[anchors] * (residual[anchors] / lengths)[:, None]


def _family_parameters(
    spec: Spec, peak: Draws, spread: np.ndarray, rng: np.random.Generator
) -> Draws:
    """Sigma at the spread, and heavy tails or a skew to either side."""
    changes: Draws = {}
    own = (one for one in spec.family.parameters if one.role == "dpar")
    for parameter in own if spec.family.several_peaks else ():
        name, lower = parameter.name, parameter.support.lower
        if name == "sigma":
            values = spread if spec.link_name == "identity" else np.full(len(spread), np.nan)
        else:
            values = (
                lower + rng.uniform(0.5, 2, len(spread))
                if np.isfinite(lower)
                else rng.uniform(-5, 5, len(spread))
            )
        if name in peak:
            changes[name] = values
        elif not parameter.is_main and f"Intercept_{name}" in peak:
            changes[f"Intercept_{name}"] = spec.link(name).apply(values)
    return changes
