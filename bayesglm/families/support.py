"""The values that a response or a parameter may take."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

type Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Support:
    """The values that a response or a parameter may take."""

    words: str
    lower: float = -np.inf
    upper: float = np.inf
    closed: tuple[bool, bool] = (False, False)
    whole: bool = False
    remedy: str = "Correct or drop those rows, or choose another family."

    def contains(self, y: np.ndarray) -> np.ndarray:
        above = (y > self.lower) | (self.closed[0] & (y == self.lower))
        below = (y < self.upper) | (self.closed[1] & (y == self.upper))
        return above & below & ((y == np.floor(y)) if self.whole else True)


REAL = Support("finite numbers")
POSITIVE = Support("numbers above 0", 0, remedy="For zeros, use hurdle_gamma or hurdle_lognormal.")
PROPORTION = Support(
    "numbers strictly between 0 and 1",
    0,
    1,
    remedy="Divide percentages by 100. For exact zeros or ones, use zero_inflated_beta or "
    "zero_one_inflated_beta.",
)
