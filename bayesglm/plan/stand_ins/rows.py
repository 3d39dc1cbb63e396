"""The exact likelihood of each row, as a function of mu's linear predictor."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.core import Design, Draws, LinearForm, Varying
from bayesglm.families.choice import FamilyChoice
from bayesglm.plan.derivatives import are_coupled
from bayesglm.plan.matrices import location_values
from bayesglm.plan.plan import Plan
from bayesglm.predict.likelihood import parameter_values, row_log_lik
from bayesglm.predict.linear import linear_predictor, linear_predictors
from bayesglm.predict.threads import mapped

# Few enough numbers at a time to stay in the processor's cache.
CHUNK = 2**15


def has_plain_rows(plan: Plan) -> bool:
    """Whether the rows are independent, every predictor is linear, and only mu has effects."""
    spec, row = plan.spec, plan.design.take(slice(1))
    forms = [term.linear_form(row) for term in spec.population if not term.is_constant]
    return (
        "mu" in spec.predictors
        and type(spec.choice) is FamilyChoice  # A custom family's density is slow to reach.
        and not spec.family.is_vector
        and not (spec.prior_only or spec.residuals or spec.series or are_coupled(spec))
        and not any(list(part.stan_density(spec, row)) for part in spec.components)
        and all(form and not form.compute for form in forms)
        and all(block.dpars == ("mu",) and block.loads.is_fixed for block in spec.varying)
    )


def has_like_levels(block: Varying) -> bool:
    """Whether each row has one level, and the levels are independent with one normal prior."""
    return block.is_integrable and block.is_rotatable


def in_threads[T, R](task: Callable[[T], R], items: Iterable[T], cores: int) -> list[R]:
    """NumPy's work on long arrays runs in parallel. The results do not depend on `cores`."""

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            return task(item)

    return list(mapped(quietly, items, in_threads=cores > 1))


@dataclass(frozen=True, eq=False)
class Rows:
    """For a plan that `has_plain_rows`."""

    plan: Plan

    @cached_property
    def forms(self) -> list[LinearForm]:
        """The population-level terms of mu."""
        forms = (term.linear_form(self.plan.design) for term in self.plan.spec.population)
        return [form for form in forms if form and form.dpar == "mu"]

    @property
    def columns(self) -> np.ndarray:
        return np.hstack([np.empty((len(self.plan.design), 0)), *(f.matrix for f in self.forms)])

    def coefficients(self, draws: Draws) -> np.ndarray:
        return location_values(self.forms, draws)

    @cached_property
    def further(self) -> np.ndarray:
        """The places of the free parameters that may reach the rows other than through mu."""
        plan = self.plan
        known = {form.name for form in self.forms}
        known |= {f"{name}_{block.id}" for block in plan.blocks for name in ("sd", "L")}
        places = (at for one, at in plan.layout.slices.items() if one.parameter.name not in known)
        return np.array([k for at in places for k in range(at.start, at.stop)], dtype=int)

    def parameters(self, free: np.ndarray) -> Draws:
        """From rows of unconstrained numbers."""
        layout = self.plan.layout
        return self.plan.spec.with_derived(layout.join(layout.constrain(free), len(free)))

    def at(self, design: Design, draw: Draws) -> Callable[[np.ndarray], np.ndarray]:
        """The rows' log densities as a function of mu's predictor, with all else at one draw."""
        spec = self.plan.spec
        others = {d: linear_predictor(spec, design, draw, d) for d in spec.predictors if d != "mu"}

        def log_lik(eta: np.ndarray) -> np.ndarray:
            values = parameter_values(spec, design, draw, others | {"mu": eta})
            return row_log_lik(self.plan.family, design, values)

        return log_lik

    def log_lik(self, draws: Draws, cores: int) -> np.ndarray:
        """The whole log-likelihood at each draw of the parameters and effects."""
        spec, design, count = self.plan.spec, self.plan.design, len(next(iter(draws.values())))
        step = 16
        size = 4 * CHUNK // step
        pieces = [design.take(slice(k, k + size)) for k in range(0, len(design), size)]

        def total(start: int) -> np.ndarray:
            some = {name: values[start : start + step] for name, values in draws.items()}
            sums = np.zeros(min(step, count - start))
            for rows in pieces:
                values = parameter_values(spec, rows, some, linear_predictors(spec, rows, some))
                sums += row_log_lik(self.plan.family, rows, values).sum(axis=-1)
            return sums

        return np.concatenate(in_threads(total, range(0, count, step), cores))
