"""A fit's parameters, priors and program."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.assess.group_tables import Effects, group_effects, population, with_population
from bayesglm.assess.summary import Summary, summarise
from bayesglm.errors import BayesGLMError
from bayesglm.fit.base import FitBase
from bayesglm.formula.model import Formula
from bayesglm.predict.intervals import table
from bayesglm.priors.table import prior_table
from bayesglm.spec import names


class Estimates(FitBase):
    @property
    def formula(self) -> Formula:
        """The model's formulas. `str()` gives their text."""
        return self.spec.formula

    @property
    def family(self) -> str:
        """The family's name."""
        return self.spec.family_name

    @property
    def nobs(self) -> int:
        """The number of rows fitted, after any with missing values were dropped."""
        return len(self.posterior.table)

    @property
    def devices(self) -> tuple[str, ...]:
        """A sentence on each way in which the program was made faster. None alters the model."""
        return self.result.devices

    def summary(
        self, prob: float = 0.95, *, interval: str = "eti", robust: bool = False
    ) -> Summary:
        """Every parameter but the group effects, with diagnostics, laid out as in brms.

        Parameters
        ----------
        prob
            The probability that each interval holds.
        interval
            `"eti"` for equal-tailed intervals, or `"hdi"` for highest-density ones.
        robust
            Whether to give medians and MADs in place of means and sds.

        Returns
        -------
        Summary
            It prints as text or HTML. Its `table` holds the numbers, unrounded.
        """
        return summarise(self.posterior, self.result, len(self.data), prob, interval, robust)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def fixef(
        self, prob: float = 0.95, *, interval: str = "eti", robust: bool = False
    ) -> pd.DataFrame:
        """The population-level coefficients: `mean`, `sd`, `lower` and `upper` for each.

        `interval="hdi"` gives highest-density intervals, and `robust=True` medians and MADs.
        """
        shared = population(self.posterior)
        return table(shared.values, pd.Index(shared.names), prob, interval, robust)

    def ranef(
        self, prob: float = 0.95, *, interval: str = "eti", robust: bool = False
    ) -> dict[str, pd.DataFrame]:
        """For each grouping factor, a table like `fixef`'s, indexed by (level, coef).

        These are departures from the population-level coefficients. `coef` gives the sums.
        """
        groups = self._groups()
        return {name: effects.table(prob, interval, robust) for name, effects in groups.items()}

    def coef(
        self, prob: float = 0.95, *, interval: str = "eti", robust: bool = False
    ) -> dict[str, pd.DataFrame]:
        """For each grouping factor, its levels' own coefficients, indexed by (level, coef).

        Each is the population-level coefficient plus that factor's effect, added draw by draw.
        The effects of other grouping factors are not included.
        """
        return {
            name: with_population(self.posterior, effects).table(prob, interval, robust)
            for name, effects in self._groups().items()
        }

    def as_draws_df(self) -> pd.DataFrame:
        """A row for each draw, chain by chain, and a column for each variable, named as in brms."""
        spec, draws = self.spec, self.posterior.draws
        blocks = [(section.labels, section.values) for section in names.sections(spec, draws)]
        for unknown in spec.unknowns:
            if unknown.slots[0].class_ == "Intercept":
                values = draws[unknown.name].reshape(self.posterior.size, -1)
                blocks.append(([slot.label for slot in unknown.slots], values))
        blocks += names.effect_columns(spec, draws)
        labels = names.distinct(label for some, _ in blocks for label in some)
        return pd.DataFrame(np.hstack([values for _, values in blocks]), columns=labels, copy=False)

    def prior_summary(self) -> pd.DataFrame:
        """The prior in force for each parameter, and whether it is yours or a default."""
        return prior_table(self.spec.slots)

    def stancode(self) -> str:
        """The Stan program that ran. With `standata()`, it runs in any Stan interface."""
        return self.result.code

    def standata(self) -> dict[str, Any]:
        """The data for `stancode()`, as numbers and NumPy arrays."""
        return deepcopy(self.result.data)

    def _groups(self) -> dict[str, Effects]:
        if not (groups := group_effects(self.posterior)):
            raise BayesGLMError("the model has no group terms such as (1 | g). Use fixef().")
        return groups
