"""The priors in force, as a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesglm.priors.prior import Slot


def prior_table(slots: Sequence[Slot]) -> pd.DataFrame:
    """A row for each parameter, with the `class`, `coef`, `group` and `dpar` that select it."""
    return pd.DataFrame(
        [
            {
                "prior": str(slot.density),
                "class": slot.class_,
                "coef": slot.coef or "",
                "group": slot.group or "",
                "dpar": slot.dpar or "",
                "lb": slot.density.lower if np.isfinite(slot.density.lower) else np.nan,
                "ub": slot.density.upper if np.isfinite(slot.density.upper) else np.nan,
                "source": slot.source,
                "note": "at predictor means" if slot.at_means else "",
            }
            for slot in slots
        ],
        index=pd.Index([slot.label for slot in slots], name="parameter"),
    )
