"""Cross-validation and information criteria."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesglm.errors import warn
from bayesglm.fit.base import FitBase

if TYPE_CHECKING:
    from bayesglm.assess.elpd import Loo


class Criteria(FitBase):
    def loo(self, *, integrate: bool = True) -> "Loo":
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling."""
        from bayesglm.assess.left_out import LeftOut
        from bayesglm.assess.loo import loo

        result = loo(LeftOut.of(self.posterior, integrate))
        if result.warning:
            warn(result.notes[-1])
        return result

    def loo_pit(self, seed: int | None = None, *, integrate: bool = True) -> pd.Series:
        """Each response's place, from 0 to 1, in its leave-one-out predictive distribution."""
        from bayesglm.assess.left_out import LeftOut
        from bayesglm.assess.loo import loo_pit

        values = loo_pit(LeftOut.of(self.posterior, integrate), np.random.default_rng(seed))
        return pd.Series(values, self.posterior.design.index, name="loo_pit")
