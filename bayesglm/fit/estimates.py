"""A fit's parameters, priors and program."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.fit.base import FitBase
from bayesglm.predict.intervals import table
from bayesglm.priors.table import prior_table
from bayesglm.spec import names


class Estimates(FitBase):
    def fixef(
        self, prob: float = 0.95, *, interval: str = "eti", robust: bool = False
    ) -> pd.DataFrame:
        """The population-level coefficients: `mean`, `sd`, `lower` and `upper` for each.

        `interval="hdi"` gives highest-density intervals, and `robust=True` medians and MADs.
        """
        population = self._population()
        return table(population.values, pd.Index(population.names), prob, interval, robust)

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

    def _population(self) -> names.Section:
        found = names.sections(self.spec, self.posterior.draws)
        empty = names.Section(names.POPULATION, [], [], np.empty((self.posterior.size, 0)))
        return next((section for section in found if section.title == names.POPULATION), empty)
