"""What the terms of a formula add up to."""

from dataclasses import dataclass, field

import numpy as np

from bayesglm.errors import FormulaError
from bayesglm.spec import Autocorrelation, Predictor, Varying

MAX_BLOCKS = 500


@dataclass
class Parts:
    """Each kind of term adds its records here for the `Spec`, and its arrays for the `Design`."""

    predictors: dict[str, Predictor] = field(default_factory=dict)
    varying: list[Varying] = field(default_factory=list)
    autocorrelation: Autocorrelation | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    new_levels: dict[int, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
    last_id: int = 0

    @property
    def cells(self) -> int:
        return sum(values.size for values in self.columns.values())

    def next_id(self) -> int:
        self.last_id += 1
        if self.last_id > MAX_BLOCKS:
            raise FormulaError(
                f"the model has more than {MAX_BLOCKS} group terms, smooths and monotonic terms. "
                "Use fewer; each level of a smooth's by= counts as one."
            )
        return self.last_id
