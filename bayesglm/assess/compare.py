"""Put several models' estimates on one scale, and rank them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from arviz_stats import compare
from arviz_stats.utils import ELPDData

from bayesglm.assess.elpd import total
from bayesglm.assess.executors import labelled
from bayesglm.errors import DataError, rows
from bayesglm.spec import Posterior
from bayesglm.terms.design import names_in

# Each transform of a response that is recognised, and its derivative.
_TRANSFORMS = (
    (np.asarray, np.ones_like),
    (np.log, lambda y: 1 / y),
    (np.log2, lambda y: 1 / (y * np.log(2))),
    (np.log10, lambda y: 1 / (y * np.log(10))),
    (np.log1p, lambda y: 1 / (1 + y)),
    (np.sqrt, lambda y: 0.5 / np.sqrt(y)),
)
# What else must agree, with its value in a model that lacks it.
_SHARED = {"weights": 1.0, "cens": 0.0}


class Ranking(pd.DataFrame):
    """A comparison that prints every column, with no more digits than mean anything."""

    def __repr__(self) -> str:
        return self.to_string(float_format="{:.2f}".format, na_rep="")

    def _repr_html_(self) -> str:
        return self.to_html(float_format="{:.2f}".format, na_rep="")


class Alignment(NamedTuple):
    """A model's rows in the first model's order, and what to add to their log densities."""

    order: np.ndarray
    jacobian: np.ndarray


def align(posteriors: Mapping[Any, Posterior]) -> dict[Any, Alignment]:
    """Refuse models whose predictive densities are not of the same thing."""
    (first, lead), *_ = posteriors.items()
    orders = {name: _order(lead, other, (first, name)) for name, other in posteriors.items()}
    observed = {name: _observed(one).iloc[orders[name]] for name, one in posteriors.items()}
    for name, own in observed.items():
        _check_alike(observed[first], own, (first, name))
    if any(one.spec.levels for one in posteriors.values()):
        # Categories have the same probabilities whatever they are called.
        observed = {name: own.assign(y=own["y"].factorize()[0]) for name, own in observed.items()}
    scales = [own["y"].to_numpy() for own in observed.values()] + _untransformed(lead)
    for y in scales:
        jacobians = [_jacobian(y, own) for own in observed.values()]
        if (found := [one for one in jacobians if one is not None]) and len(found) == len(orders):
            return dict(zip(orders, map(Alignment, orders.values(), found), strict=True))
    responses = ", ".join(f"{n!r} has {p.spec.formula.response}" for n, p in posteriors.items())
    raise DataError(
        f"the models are fitted to different response values ({responses}), so their elpds cannot "
        "be compared. Fit them to the same data and the same response. A continuous response may "
        "also be its log, log2, log10, log1p or sqrt, where that has a finite slope."
    )


def _order(lead: Posterior, other: Posterior, names: tuple[Any, Any]) -> np.ndarray:
    ours, theirs = lead.design.index, other.design.index
    if ours.equals(theirs):
        return np.arange(len(ours))
    if len(ours) == len(theirs) and ours.is_unique and ours.isin(theirs).all():
        return theirs.get_indexer(ours)
    odd = list(dict.fromkeys([*ours[~ours.isin(theirs)], *theirs[~theirs.isin(ours)]]))
    detail = f"only one of them has {rows(odd)}" if odd else "their repeated index labels differ"
    raise DataError(
        f"{names[0]!r} and {names[1]!r} are fitted to different rows: {detail}. Fit both to the "
        "same table, after dropping the rows that lack a value for either."
    )


def _observed(posterior: Posterior) -> pd.DataFrame:
    """Each row's response, and whether its likelihood is a probability or a density."""
    design, support = posterior.design, posterior.spec.family.support
    table = pd.DataFrame({"y": design["y"]}, design.index)
    for name, absent in _SHARED.items():
        table[name] = design.columns.get(name, absent)
    edges = np.array([support.lower, support.upper])[list(support.closed)]
    return table.assign(
        is_probability=support.whole | np.isin(design["y"], edges) | table["cens"].ne(0).to_numpy()
    )


def _check_alike(ours: pd.DataFrame, theirs: pd.DataFrame, names: tuple[Any, Any]) -> None:
    for column in (*_SHARED, "is_probability"):
        if (odd := ~np.isclose(ours[column], theirs[column])).any():
            why = (
                f"their {column}() differ in {rows(ours.index[odd])}. Use the same for both"
                if column in _SHARED
                else "one gives a probability and the other a density, in "
                f"{rows(ours.index[odd])}. Compare discrete families only with discrete ones"
            )
            raise DataError(f"{names[0]!r} and {names[1]!r} cannot be compared: {why}.")


def _untransformed(posterior: Posterior) -> list[np.ndarray]:
    columns = (posterior.table.get(n.name) for n in names_in(posterior.spec.formula.response))
    return [one.to_numpy(dtype=float) for one in columns if pd.api.types.is_numeric_dtype(one)]


def _jacobian(y: np.ndarray, own: pd.DataFrame) -> np.ndarray | None:
    """What turns a model's log densities into those of `y`, if its response is made from `y`."""
    for transform, slope in _TRANSFORMS:
        with np.errstate(all="ignore"):
            terms = np.where(own["is_probability"], 0.0, own["weights"] * np.log(slope(1.0 * y)))
            same = np.abs(transform(y) - own["y"].to_numpy()) <= 1e-6 * np.ptp(own["y"])
        if same.all() and np.isfinite(terms).all():
            return terms
    return None


def ranking(
    results: Mapping[Any, ELPDData], alignments: Mapping[Any, Alignment], method: str
) -> pd.DataFrame:
    """ArviZ's comparison, unrounded and best first."""
    names = list(results)
    pointwise = np.array(
        [results[name].elpd_i.values[at] + extra for name, (at, extra) in alignments.items()]
    )
    for name, own in zip(names, pointwise, strict=True):
        if (lost := ~np.isfinite(own)).any():
            labels = results[names[0]].elpd_i["row"].values[lost].tolist()
            raise DataError(f"{name!r} gives no probability to {rows(labels)}, so it has no elpd.")
    # Stacking exponentiates these. Taking off each row's best avoids underflow and alters nothing.
    best = pointwise.max(axis=0)
    shifted = {
        k: replace(result, **total(own), elpd_i=result.elpd_i.copy(data=own - best))
        for k, (result, own) in enumerate(zip(results.values(), pointwise, strict=True))
    }
    with np.errstate(all="ignore"):
        table = labelled("compare", lambda: compare(shifted, method, round_to="none"))
    table.index = pd.Index([names[k] for k in table.index], name="model", tupleize_cols=False)
    table["jacobian"] = [alignments[name].jacobian.sum() for name in table.index]
    columns = ["elpd", "se", "p", "elpd_diff", "dse", "p_worse", "weight"]
    columns += ["jacobian"] * bool(table["jacobian"].any())
    return Ranking(table[columns].rename(columns={"dse": "se_diff"}))
