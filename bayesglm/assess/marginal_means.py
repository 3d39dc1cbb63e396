"""Predictions on a reference grid, averaged over the factors that are not of interest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from bayesglm.assess.grid import Grid, Variable, find, reference_grid, variables
from bayesglm.assess.means_table import Cells, check_size
from bayesglm.errors import BayesGLMError, listed, suggest
from bayesglm.formula.values import label
from bayesglm.predict.scenario import Scenario, Stream
from bayesglm.spec import Posterior, Spec
from bayesglm.terms.design import design_for


@dataclass(frozen=True)
class Quantity:
    """What is averaged: the arguments of `Fit.marginal_means` of the same names."""

    scale: str
    dpar: str | None
    marginal: bool


def cell_draws(
    posterior: Posterior, focal: Any, by: Any, at: Mapping[str, Any] | None, quantity: Quantity
) -> Cells:
    spec, known = posterior.spec, variables(posterior)
    focal, by = _predictors(known, focal), _predictors(known, by)
    if len({*focal, *by}) < len(focal + by):
        raise BayesGLMError(f"name each predictor once, not {listed(focal + by)}.")
    if quantity.scale not in ("link", "response"):
        raise BayesGLMError(f"scale is 'link' or 'response', not {quantity.scale!r}.")
    factors = [name for name, v in known.items() if v.role == "predictor" and v.levels]
    grid = reference_grid(known, dict.fromkeys(focal + by), at, factors)
    if groups := [n for n in at or {} if known[n].role == "group" and known[n].levels]:
        raise _only_in_groups(groups[0])
    axes = {name: grid.varied[name] for name in focal + by}
    count = prod(map(len, axes.values()))
    check_size(count * max(len(spec.levels), 1), posterior.size)

    per_trial = not any(known[name].role == "trials" for name in at or {})
    stream, about = _predictions(posterior, grid, quantity, per_trial)
    values = _averaged(stream, count)
    if not np.isfinite(values).all():
        raise BayesGLMError("some means are infinite or undefined here. Try scale='link'.")
    if values.ndim == 3:
        name = "category" + "_" * ("category" in axes)
        axes[name] = list(spec.levels[-values.shape[2] :])
    hidden = ("group", "trials") if per_trial else ("group",)
    held = {name: value for name, value in grid.held.items() if known[name].role not in hidden}
    notes = [about, *_conditions(spec, [n for n in grid.varied if n not in axes], held, quantity)]
    is_response = quantity.scale == "response"
    return Cells(values.reshape(len(values), -1), axes, len(focal), " ".join(notes), is_response)


def _predictors(known: Mapping[str, Variable], given: Any) -> list[str]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for name in names:
        if find(known, name).role == "group":
            raise _only_in_groups(name)
    return names


def _only_in_groups(name: str) -> BayesGLMError:
    return BayesGLMError(
        f"{name!r} is only in group or time-series terms, which marginal means leave out. "
        "For particular groups, use coef() or fitted(newdata)."
    )


def _predictions(
    posterior: Posterior, grid: Grid, quantity: Quantity, per_trial: bool
) -> tuple[Stream, str]:
    """The quantity for each row of the grid, and a sentence that names it."""
    spec, dpar = posterior.spec, _dpar(posterior.spec, quantity.dpar)
    design = design_for(spec, grid.table, series=False)
    left_out = {b.id: np.ones(len(b.coefs), bool) for b in spec.varying if b.kind == "group"}
    scenario = Scenario(
        posterior, design, left_out, quantity.marginal, zero_latent=not quantity.marginal
    )
    if quantity.scale == "link":
        link = spec.predictors[dpar].link if dpar else spec.link_name
        link = "log" if spec.family.logged and dpar in (None, "mu") and link == "identity" else link
        about = f"The linear predictor of {quantity.dpar or 'mu'}, on the {link} scale."
        return scenario.linpred(dpar), about
    if dpar:
        return scenario.parameter(dpar), f"The mean of {quantity.dpar}."
    if per_trial and "trials" in design:
        shares = scenario.stream(lambda chunk: chunk.epred() / chunk.design["trials"])
        return shares, "The probability of success."
    noun = "probability of each category" if spec.family.has_categories else "mean"
    return scenario.epred(), f"The {noun} of {spec.formula.response}."


def _dpar(spec: Spec, title: str | None) -> str | None:
    titles = {spec.family.parameter(name).title: name for name in spec.predictors}
    if title is not None and str(title) not in titles:
        hint = suggest(str(title), titles, "parameters with formulas")
        raise BayesGLMError(f"the model has no formula for {title!r}. {hint}")
    return None if title is None else titles[title]


def _averaged(stream: Stream, count: int) -> np.ndarray:
    """The mean over each of `count` equal runs of rows."""
    size, totals = stream.size // count, np.empty(0)
    for rows, values in stream:
        if not totals.size:
            totals = np.zeros((len(values), count, *values.shape[2:]))
        cells, starts = np.unique(rows // size, return_index=True)
        totals[:, cells] += np.add.reduceat(values, starts, axis=1)
    return totals / size


def _conditions(
    spec: Spec, averaged: Sequence[str], held: Mapping[str, Any], quantity: Quantity
) -> list[str]:
    notes = [f"Averaged with equal weights over {', '.join(averaged)}."] if averaged else []
    if held:
        shown = {n: f"{v:.4g}" if isinstance(v, float) else label(v) for n, v in held.items()}
        notes.append(f"At {', '.join(f'{name} = {text}' for name, text in shown.items())}.")
    if any(block.kind == "group" for block in spec.varying):
        notes.append(f"Group effects are {'averaged over' if quantity.marginal else 'zero'}.")
    return notes
