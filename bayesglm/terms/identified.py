"""Find what would leave a model without a proper posterior, before Stan tries it."""

from collections.abc import Iterator, Mapping

import numpy as np

from bayesglm.errors import DataError, FormulaError, PriorError, listed, warn
from bayesglm.priors.scales import typical
from bayesglm.spec import Design, Spec, suffix


def find_problems(
    spec: Spec, design: Design, aliased: Mapping[str, dict[int, list[int]]]
) -> Iterator[Exception]:
    if all(slot.density.is_constant for slot in spec.slots) and not spec.varying:
        yield FormulaError("the model has no parameter left to estimate.")
    yield from _unusable_priors(spec)
    if spec.prior_only:
        return
    for dpar, columns in aliased.items():
        if columns:
            yield from _aliased(spec, dpar, columns)
    y, _ = typical(spec.family, design.columns)
    free = [u for u in spec.unknowns if u.variance_power and not u.name.startswith("sd_")]
    has_spread = any(slot.source == "default" for u in free for slot in u.slots)
    if has_spread and not spec.family.support.whole and "se" not in design:
        if len(y) and np.ptp(y) == 0:
            yield DataError(
                f"the response {spec.formula.response} has the one value {y[0]:g} in "
                f"{len(y)} row{'s' * (len(y) > 1)}, so its spread cannot be estimated. Check the "
                f"column, or give {free[0].name} a prior of your own."
            )


def _unusable_priors(spec: Spec) -> Iterator[Exception]:
    flat = [slot.label for slot in spec.slots if not slot.density.is_proper]
    if flat and spec.prior_only:
        yield PriorError(
            f"sampling from the prior needs proper priors, but {listed(flat)} has a flat one. "
            "Give it a prior, or use default_priors='weak'."
        )
    for unknown in spec.unknowns:
        densities = [slot.density for slot in unknown.slots]
        if unknown.kind == "simplex" and len(densities[0].args) not in (1, unknown.size):
            yield PriorError(
                f"the prior on {unknown.slots[0].label} needs 1 or {unknown.size} values."
            )
        if unknown.kind == "ordered" and any(
            d.is_constant or np.isfinite([d.lower, d.upper]).any() for d in densities
        ):
            yield PriorError("ordered thresholds take no bounds, bounded prior or constant.")


def _aliased(spec: Spec, dpar: str, columns: dict[int, list[int]]) -> Iterator[Exception]:
    names = [spec.prefix(dpar) + name for name in spec.predictors[dpar].names]
    slots = next(u.slots for u in spec.unknowns if u.name == "b" + suffix(dpar))
    described = [
        f"{names[k]!r} "
        + (f"is a combination of {listed(names[j] for j in parts)}" if parts else "is constant")
        for k, parts in columns.items()
    ]
    rest = f"; and {len(described) - 10} more" if len(described) > 10 else ""
    problem = f"the data cannot tell some coefficients apart (aliased): {'; '.join(described[:10])}{rest}."
    if all(slots[k].source == "user" and slots[k].density.is_proper for k in columns):
        warn(f"{problem} Only your priors separate them.")
    else:
        yield DataError(
            f"{problem} Drop a term, merge the levels of an empty cell, or give these "
            "coefficients priors of your own."
        )
