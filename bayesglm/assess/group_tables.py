"""Group effects by grouping factor, alone or added to the population-level coefficients."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesglm.predict.intervals import table
from bayesglm.spec import Posterior
from bayesglm.spec.names import POPULATION, Section, level_names, sections


class Effects(NamedTuple):
    """One grouping factor's levels, and draws of shape (draw, level) for each coefficient."""

    levels: list[str]
    by_coef: dict[str, np.ndarray]

    def table(self, prob: float, interval: str, robust: bool) -> pd.DataFrame:
        parts = {c: table(v, self.levels, prob, interval, robust) for c, v in self.by_coef.items()}
        index = pd.MultiIndex.from_product([self.levels, list(parts)], names=["level", "coef"])
        return pd.concat(parts).swaplevel().reindex(index)


def population(posterior: Posterior) -> Section:
    found = sections(posterior.spec, posterior.draws)
    empty = Section(POPULATION, [], [], np.empty((posterior.size, 0)))
    return next((section for section in found if section.title == POPULATION), empty)


def group_effects(posterior: Posterior) -> dict[str, Effects]:
    spec = posterior.spec
    found: dict[str, Effects] = {}
    for block in spec.varying:
        if block.kind == "group":
            effects = found.setdefault(block.name, Effects(level_names(block), {}))
            for m, (dpar, name) in enumerate(block.coefs):
                effects.by_coef[spec.prefix(dpar) + name] = posterior.draws[f"r_{block.id}"][..., m]
    return found


def with_population(posterior: Posterior, effects: Effects) -> Effects:
    """Each level's own coefficients, including those that do not vary."""
    shared, own = population(posterior), dict(effects.by_coef)
    if "thresholds" in posterior.draws and "Intercept" in own:
        # Raising the linear predictor is the same as lowering every threshold.
        count = posterior.draws["thresholds"].shape[1]
        own |= dict.fromkeys(shared.names[:count], -own.pop("Intercept"))
    shape = posterior.size, len(effects.levels)
    totals = {
        name: np.broadcast_to(shared.values[:, [k]] + own.pop(name, 0.0), shape)
        for k, name in enumerate(shared.names)
    }
    return Effects(effects.levels, totals | own)
