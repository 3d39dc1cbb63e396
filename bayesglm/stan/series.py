"""Fragments for autocorrelated residuals."""

from collections.abc import Iterator

import numpy as np

from bayesglm.predict.series import Lags
from bayesglm.spec import Autocorrelation, Design
from bayesglm.stan.program import Fragment


def series(structure: Autocorrelation, design: Design) -> Iterator[Fragment]:
    lags = Lags.of(design)
    if structure.is_ar1:
        gaps, which, counts = np.unique(lags.gap, return_inverse=True, return_counts=True)
        data = {"N_gaps": len(gaps), "gaps": gaps, "gap": which + 1, "gap_counts": counts * 1.0}
        yield Fragment("functions/ar1")
        yield Fragment(
            "ar1_residuals",
            {"cov": structure.cov},
            data | {"previous": np.maximum(lags.previous, 0) + 1},
        )
    else:
        back = lags.back(max(structure.p, structure.q))
        data = {"back": np.where(back < 0, len(design), back) + 1}
        order = {"time_order": lags.order + 1} if structure.q else {}
        yield Fragment("arma_residuals", {"p": structure.p, "q": structure.q}, data | order)


def standardised(structure: Autocorrelation | None, residual: str, sigma: str) -> str:
    """Stan for a residual's innovations, in units of their own sd."""
    if structure is None:
        return f"({residual}) ./ {sigma}"
    if structure.cov:
        return f"innovations(({residual}) ./ {sigma}, carry, spread_by_gap[gap], previous)"
    if structure.is_ar1:
        return f"innovations({residual}, carry, spread_by_gap[gap], previous) ./ {sigma}"
    arguments = ["ar"] * bool(structure.p) + ["ma", "time_order"] * bool(structure.q)
    return f"innovations({residual}, {', '.join(arguments)}, back) ./ {sigma}"


def log_scale(structure: Autocorrelation | None, sigma: str, varies: bool, weighted: bool) -> str:
    """Stan for the sum of the logs of those sds."""
    if weighted:
        text = f"dot_product(weights, log({sigma}))" if varies else f"sum(weights) * log({sigma})"
    else:
        text = f"sum(log({sigma}))" if varies else f"N * log({sigma})"
    if structure and structure.is_ar1:
        return f"({text} + dot_product(gap_counts, log(spread_by_gap)))"
    return text
