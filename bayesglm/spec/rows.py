"""A model's rows as arrays, and its draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.spec.model import Spec

# By `Unknown.name`, and `r_<id>` for varying effects, of shape (level, coefficient).
# The first axis runs over draws, chain by chain.
type Draws = dict[str, np.ndarray]

LEFT, OBSERVED, RIGHT, INTERVAL = -1, 0, 1, 2


@dataclass(frozen=True, eq=False)
class Design:
    """Arrays with a first axis of rows.

    ======================== =============================================================
    y                        the response; categories are 1 to K
    trials, weights, se,     response additions, where the formula has them
    rate, cens, y2, lb, ub
    X, offset                population-level columns and offset; `X_sigma` and so on too
    Xmo_<id>                 whether the row has passed each step of a monotonic term
    level_<id>, Z_<id>       a varying block's level and columns; a smooth has only Z
    series, step             the place in a time series
    ======================== =============================================================

    A level beyond the block's own is new: `new_levels[id]` names those in order. A block that
    was left out has no arrays.
    """

    index: pd.Index
    columns: Mapping[str, np.ndarray]
    new_levels: Mapping[int, tuple[tuple[str, ...], ...]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def take(self, rows: Any) -> "Design":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, index=self.index[rows], columns=columns)


@dataclass(frozen=True, eq=False)
class Posterior:
    """A model, the rows it was fitted to, and its draws.

    `table` holds those rows' cleaned columns, in the order of `design`.
    """

    spec: Spec
    table: pd.DataFrame
    design: Design
    draws: Draws
    chains: int

    @property
    def size(self) -> int:
        """The number of draws, over all chains."""
        return len(next(iter(self.draws.values())))
