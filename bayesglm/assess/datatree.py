"""A fit as the DataTree that ArviZ takes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesglm import __version__
from bayesglm.assess.group_tables import group_effects
from bayesglm.assess.sensitivity import log_priors
from bayesglm.inference import Result
from bayesglm.predict.scenario import Scenario
from bayesglm.spec import Posterior
from bayesglm.spec.names import distinct, level_names, sections

type Named = tuple[str, np.ndarray, Mapping[str, Any]]


def datatree(posterior: Posterior, result: Result, pointwise: bool) -> xr.DataTree:
    spec, design = posterior.spec, posterior.design
    response, rows = _name(str(spec.formula.response)), {"row": _row_labels(design.index)}
    response += "_" * (response in ("chain", "draw", "row"))
    groups: dict[str, list[Named]] = {
        "posterior": [*_parameters(posterior), *_effects(posterior)],
        "sample_stats": [(name, v.flatten(), {}) for name, v in result.statistics.items()],
        "log_prior": [(name, values, {}) for name, values in log_priors(posterior).items()],
    }
    if pointwise:
        scenario = Scenario(posterior, design, seed=result.run["seed"])
        groups["log_likelihood"] = [(response, scenario.log_lik().array(), rows)]
        groups["posterior_predictive"] = [(response, scenario.simulate().array(), rows)]
    tree = {name: _by_draw(some, posterior) for name, some in groups.items() if some}
    y = design["y"].astype(int if spec.family.support.whole else float)
    tree["observed_data"] = xr.Dataset({response: ("row", y)}, rows)
    attrs = {"inference_library": "bayesglm", "inference_library_version": __version__}
    return xr.DataTree.from_dict({name: part.assign_attrs(attrs) for name, part in tree.items()})


def _parameters(posterior: Posterior) -> Iterator[Named]:
    for section in sections(posterior.spec, posterior.draws):
        yield from ((name, x, {}) for name, x in zip(section.labels, section.values.T, strict=True))


def _effects(posterior: Posterior) -> Iterator[Named]:
    spec = posterior.spec
    for name, effects in group_effects(posterior).items():
        values = np.stack(list(effects.by_coef.values()), axis=-1)
        yield (
            f"r_{name}",
            values,
            {f"{name}_level": effects.levels, f"{name}_coef": list(effects.by_coef)},
        )
    for block in spec.varying:
        if block.kind != "group":
            dpar, coef = block.coefs[0]
            name = "err" if block.kind == "latent" else f"s_{spec.prefix(dpar)}{coef}"
            values = posterior.draws[f"r_{block.id}"][..., 0].copy()
            yield name, values, {f"{name}_level": level_names(block)}


def _by_draw(named: list[Named], posterior: Posterior) -> xr.Dataset:
    shape = {"chain": posterior.chains, "draw": posterior.size // posterior.chains}
    coords = {dim: np.arange(size) for dim, size in shape.items()}
    arrays = {}
    for name, (_, values, own) in zip(distinct(_name(n[0]) for n in named), named, strict=True):
        own = {_name(dim): labels for dim, labels in own.items()}
        arrays[name] = [*shape, *own], values.reshape(*shape.values(), *values.shape[1:])
        coords |= own
    return xr.Dataset(arrays, coords)


def _name(text: str) -> str:
    """A DataTree reads `/` as a path. brms spells it D."""
    return text.replace("/", "D")


def _row_labels(index: pd.Index) -> np.ndarray:
    """The data's index, or positions where ArviZ could not select by it or save it."""
    plain = isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM"
    usable = index.is_unique and not index.hasnans if index.nlevels == 1 else False
    return index.to_numpy() if usable and (plain or index.dtype == "str") else np.arange(len(index))
