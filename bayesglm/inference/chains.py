"""A finished run of NUTS, with its diagnostics."""

from dataclasses import dataclass

import numpy as np

from bayesglm.core import Draws
from bayesglm.engines.run import Samples
from bayesglm.inference.diagnostics import Health
from bayesglm.inference.result import Result
from bayesglm.inference.sampler import Tuning
from bayesglm.inference.settings import Settings
from bayesglm.plan import Plan
from bayesglm.stan.program import Program


@dataclass(frozen=True, eq=False)
class Chains:
    """The last run of NUTS on a plan. `notes` say what was done to it, and why."""

    plan: Plan
    program: Program
    samples: Samples
    draws: Draws
    tuning: Tuning
    health: Health
    notes: tuple[str, ...]

    @property
    def count(self) -> int:
        return self.health.chains

    @property
    def raw(self) -> dict[str, np.ndarray]:
        return by_draw(self.samples)

    @property
    def steps(self) -> float:
        """The mean number of gradients in a draw."""
        return float(self.samples.statistics["n_steps"].mean())

    @property
    def faults(self) -> str:
        """What calls for more sampling. It is stricter about ESS than a warning is."""
        return " and ".join(self.health.faults(least_bulk=self.health.draws / 4))

    @property
    def advice(self) -> str:
        return self.health.advice(self.tuning.adapt_delta, self.tuning.max_treedepth)

    def result(self, settings: Settings) -> Result:
        run = {"algorithm": "sampling", "engine": settings.engine, "seed": settings.seed}
        return Result(
            draws=self.draws,
            chains=self.count,
            statistics=self.samples.statistics,
            code=self.program.code,
            data=self.program.data,
            run=run | {name: x for name, x in self.tuning._asdict().items() if name != "metric"},
            devices=self.plan.notes,
            notes=self.notes,
            problems=self.advice,
        )


def by_draw(samples: Samples) -> dict[str, np.ndarray]:
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in samples.values.items()}
