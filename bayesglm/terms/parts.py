"""What the terms of a formula add up to."""

from dataclasses import dataclass, field

import numpy as np

from bayesglm.spec import Autocorrelation, Predictor, Varying


@dataclass
class Parts:
    """Each kind of term adds its records here for the `Spec`, and its arrays for the `Design`."""

    predictors: dict[str, Predictor] = field(default_factory=dict)
    varying: list[Varying] = field(default_factory=list)
    autocorrelation: Autocorrelation | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    new_levels: dict[int, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
    last_id: int = 0

    def next_id(self) -> int:
        self.last_id += 1
        return self.last_id
