"""The arguments of `brm` that decide how the posterior is computed."""

import os
import secrets
from dataclasses import dataclass, replace
from numbers import Integral, Real

from bayesglm.engines import engine_name
from bayesglm.errors import BayesGLMError, listed
from bayesglm.spec import Spec

ALGORITHMS = ("sampling", "laplace")
MAX_DRAWN_NUMBERS = 1_000_000_000
_LARGEST = 2**31 - 1
_RANGES = {
    "chains": (1, 1000),
    "draws": (1, _LARGEST),
    "warmup": (0, _LARGEST),
    "thin": (1, _LARGEST),
    "cores": (1, _LARGEST),
    "seed": (0, 2**128),
    "max_treedepth": (1, 30),
}


@dataclass(frozen=True)
class Settings:
    """`None` leaves the choice to the plan."""

    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    thin: int = 1
    cores: int | None = None
    seed: int | None = None
    adapt_delta: float | None = None
    max_treedepth: int | None = None
    engine: str | None = None
    algorithm: str = "sampling"
    reparameterize: bool = True
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name not in ("chains", "draws", "thin"):
                continue
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                limit = f"from {least} " + ("up" if most >= _LARGEST else f"to {most}")
                raise BayesGLMError(f"{name} must be a whole number {limit}, not {value!r}.")
            object.__setattr__(self, name, int(value))
        delta = self.adapt_delta
        if delta is not None and not (isinstance(delta, Real) and 0 < float(delta) < 1):
            raise BayesGLMError(f"adapt_delta must be between 0 and 1, not {delta!r}.")
        if self.algorithm not in ALGORITHMS:
            raise BayesGLMError(
                f"algorithm is one of {listed(ALGORITHMS)}, not {self.algorithm!r}."
            )
        if self.draws * self.thin + (self.warmup or 0) > _LARGEST:
            raise BayesGLMError(f"a chain can run at most {_LARGEST:,} iterations.")
        object.__setattr__(self, "engine", engine_name(self.engine))

    @property
    def usable_cores(self) -> int:
        allowed = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        return min(self.cores or allowed or 1, self.chains)

    def seeded(self) -> "Settings":
        return replace(self, seed=secrets.randbits(31)) if self.seed is None else self

    def check_memory(self, spec: Spec) -> None:
        width = sum(u.size for u in spec.unknowns) + sum(block.size for block in spec.varying)
        if (numbers := self.chains * self.draws * (width + 7)) > MAX_DRAWN_NUMBERS:
            raise BayesGLMError(
                f"{self.chains * self.draws:,} draws of {width:,} parameters would take "
                f"{numbers * 8 / 1e9:,.0f} GB, and the limit is "
                f"{MAX_DRAWN_NUMBERS * 8 / 1e9:.0f} GB. Keep fewer draws, and use thin= if the "
                "chains must be long."
            )
