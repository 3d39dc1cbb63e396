"""What every predictive check starts from: the observed rows, their panels, and replicates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesglm.core import Design, Spec
from bayesglm.data.source import Source
from bayesglm.errors import BayesGLMError, rows
from bayesglm.families.support import Support
from bayesglm.formula.nodes import Name
from bayesglm.model.response import left_side
from bayesglm.plots import figure as fig
from bayesglm.predict.scenario import Scenario, thinned
from bayesglm.predict.weights import case_counts

# Numbers in one batch of whole replicates.
_BATCH_CELLS = 2**22
_MOST_CASES = 5_000_000
_MISSING = "(missing)"

# From values of shape (replicate, row) and the rows' weights.
type Reduction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def response_name(spec: Spec) -> str:
    node = left_side(spec.formula, spec.family)[0]
    return node.name if isinstance(node, Name) else str(node)


@dataclass(frozen=True, eq=False)
class Check:
    """Rows with their responses, and the draws that replicate them.

    `ndraws` is the user's choice, if there was one. Replicates are made in batches and reduced
    at once, so the memory needed does not grow with the draws.
    """

    scenario: Scenario
    data: Source
    group: str | None = None
    ndraws: int | None = None
    prob: float = 0.9

    @property
    def spec(self) -> Spec:
        return self.scenario.posterior.spec

    @property
    def design(self) -> Design:
        return self.scenario.design

    @property
    def y(self) -> np.ndarray:
        return self.design["y"]

    @property
    def weights(self) -> np.ndarray:
        return self.design.weights

    @property
    def response(self) -> str:
        return response_name(self.spec)

    @property
    def source(self) -> str:
        return "Replicated from the prior" if self.spec.prior_only else "Replicated"

    @property
    def support(self) -> Support:
        return self.spec.family.support

    @property
    def limits(self) -> tuple[float, float]:
        """The range of possible responses."""
        lower, upper = self.design.columns.get("lb", -np.inf), self.design.columns.get("ub", np.inf)
        return max(self.support.lower, np.min(lower)), min(self.support.upper, np.max(upper))

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of a binary or categorical response's values, from `first_code`."""
        return self.spec.levels or (("0", "1") if self.spec.family.response == "binary" else ())

    @property
    def first_code(self) -> int:
        return int(self.spec.family.has_categories)

    @property
    def cens(self) -> np.ndarray:
        return self.design.known.side

    @property
    def censored(self) -> np.ndarray:
        return self.design.known.censored

    @property
    def bounds(self) -> np.ndarray:
        """The two ends of what is known of each response, which are equal unless it is censored."""
        return np.array(self.design.known)

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """The positions of each panel's rows, by its title."""
        if self.group is None:
            return {"": np.arange(len(self.y))}
        codes, values = pd.factorize(self.data.column(self.group), sort=True)
        if len(values) > fig.MAX_PANELS:
            raise BayesGLMError(
                f"{self.group!r} has {len(values):,} values, and a figure holds {fig.MAX_PANELS} "
                "panels. Group by a coarser column, such as one from pd.qcut."
            )
        titles = [*fig.all_shown(values.tolist()), _MISSING]
        found = {k: np.flatnonzero(codes == k) for k in (*range(len(values)), -1)}
        return {f"{self.group} = {titles[k]}": at for k, at in found.items() if len(at)}

    def take(self, at: np.ndarray) -> "Check":
        scenario = replace(self.scenario, design=self.design.take(at))
        return replace(self, scenario=scenario, data=Source(self.data.table, self.data.kept[at]))

    def parts(self) -> Iterator["Check"]:
        """Each panel as a check of its own."""
        return (replace(self.take(at), group=None) for at in self.groups.values())

    def weighted(self, as_cases: bool) -> "Check":
        """Leave out rows of weight 0. With `as_cases`, whole weights become repeated rows.

        Other weights stay, so that each row is replicated once and counts in proportion.
        """
        weights = self.weights
        if "weights" not in self.design and weights.all():
            return self
        times = case_counts(self.design) if as_cases else (weights > 0).astype(int)
        if times.max() > 1 and times.sum() > _MOST_CASES:
            raise BayesGLMError(
                f"the weights stand for {times.sum():,} cases, and this check can replicate "
                f"{_MOST_CASES:,}. Use 'intervals', which takes each row once."
            )
        if not weights.any():
            raise BayesGLMError("every row has weight 0, so there is nothing to check.")
        cases = self.take(np.arange(len(weights)).repeat(times))
        columns = {**cases.design.columns, "weights": cases.weights / times.repeat(times)}
        design = replace(cases.design, columns=columns)
        return replace(cases, scenario=replace(cases.scenario, design=design))

    def with_default(self, ndraws: int) -> "Check":
        return replace(self, ndraws=self.ndraws or min(ndraws, self.scenario.posterior.size))

    def thinned(self) -> Scenario:
        posterior = self.scenario.posterior
        ndraws = self.ndraws or min(1000, posterior.size)
        return replace(self.scenario, posterior=thinned(posterior, ndraws))

    def view(self) -> tuple[float, float]:
        """A range that holds the data and the bulk of a typical replicate."""
        ends = np.quantile(self._batches[0], [0.002, 0.998], axis=1, method="nearest")
        shown = np.r_[self.bounds.ravel(), np.median(ends, axis=1)]
        return shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()

    def replicated(self, reduce: Reduction) -> list[np.ndarray]:
        """For each panel, `reduce` of its (replicate, row) values. A check can do this once."""
        first, rest = self._batches
        panels = [(at, self.weights[at]) for at in self.groups.values()]
        parts = [[reduce(y[:, at], w) for at, w in panels] for y in chain([first], rest)]
        return [np.concatenate(panel) for panel in zip(*parts, strict=True)]

    def compare(self, reduce: Reduction) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each panel, `reduce` of the data and of the replicates."""
        observed = [reduce(self.y[None, at], self.weights[at])[0] for at in self.groups.values()]
        return list(zip(observed, self.replicated(reduce), strict=True))

    @cached_property
    def _batches(self) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        scenario = self.thinned()
        posterior, rng = scenario.posterior, np.random.default_rng(scenario.seed)
        count = min(posterior.size, -(-posterior.size * len(self.y) // _BATCH_CELLS))

        def batch(k: int) -> np.ndarray:
            draws = {name: values[k::count] for name, values in posterior.draws.items()}
            some = replace(posterior, draws=draws, chains=1)
            part = replace(scenario, posterior=some, seed=int(rng.integers(2**63)))
            return part.simulate().array().astype(float, copy=False)

        return batch(0), map(batch, range(1, count))

    def require(self, holds: bool, type: str, what: str) -> None:
        if not holds:
            raise BayesGLMError(
                f"{type} is for {what}, which the {self.spec.family.name} family does not have. "
                "With no arguments, pp_check() picks a check that suits the response."
            )

    def require_order(self, type: str) -> None:
        self.require(self.spec.family.response != "nominal", type, "responses with an order")

    def require_uncensored(self, type: str) -> None:
        if self.censored.any():
            raise BayesGLMError(
                f"{type} needs every response, but {self.response!r} is censored in "
                f"{rows(self.design.index[self.censored].unique())}. Use 'km_overlay', "
                "'ecdf_overlay', 'intervals' or 'loo_pit', which allow for censoring."
            )

    def panels(self, sharex: bool = True, **options: Any) -> tuple[fig.Plot, list[Axes]]:
        return fig.panels(len(self.groups), sharex=sharex, **options)

    def finished(self, figure: fig.Plot, axes: list[Axes], x: str, y: str) -> fig.Plot:
        for ax, title in zip(axes, self.groups, strict=True):
            fig.title(ax, title)
        fig.label_axes(axes, x, y)
        fig.legend(figure, axes)
        return fig.finished(figure)
