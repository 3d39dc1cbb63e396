"""Records that say what a posterior is, apart from how it is computed."""

from bayesglm.spec.model import (
    Autocorrelation,
    Coefficient,
    Monotonic,
    Predictor,
    Spec,
    Unknown,
    Varying,
    suffix,
)
from bayesglm.spec.rows import Design, Draws, Posterior

__all__ = [
    "Autocorrelation",
    "Coefficient",
    "Design",
    "Draws",
    "Monotonic",
    "Posterior",
    "Predictor",
    "Spec",
    "Unknown",
    "Varying",
    "suffix",
]
