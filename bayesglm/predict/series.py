"""Autocorrelated residuals: what each row's past says about it."""

from typing import NamedTuple

import numpy as np

from bayesglm.families.family import Values
from bayesglm.spec import Autocorrelation, Design, Draws


class Lags(NamedTuple):
    """For each row, the row before it in its series and the steps since that one.

    A series' first row has `previous` -1 and `gap` 0. `order` sorts rows by series and time.
    """

    order: np.ndarray
    previous: np.ndarray
    gap: np.ndarray

    @classmethod
    def of(cls, design: Design) -> "Lags":
        series, step = design["series"], design["step"]
        order = np.lexsort((step, series))
        previous = np.full(len(order), -1)
        previous[order[1:]] = np.where(np.diff(series[order]) == 0, order[:-1], -1)
        return cls(order, previous, np.where(previous < 0, 0, step - step[previous]))

    def back(self, count: int) -> np.ndarray:
        """The rows 1 to `count` places earlier, or -1: of shape (count, row)."""
        found = [self.previous]
        while len(found) < count:
            found.append(np.where(found[-1] < 0, -1, self.previous[found[-1]]))
        return np.array(found)


def ar1_step(rho: np.ndarray, gap: np.ndarray, stationary: bool) -> tuple[np.ndarray, np.ndarray]:
    """Across each gap, the share of a residual that carries over and the new part's relative sd.

    `rho` has shape (draw, 1). A gap of 0 starts a series.
    """
    gaps, which = np.unique(gap, return_inverse=True)
    carry = np.where(gaps > 0, rho**gaps, 0.0)
    with np.errstate(all="ignore"):
        variance = (1 - carry**2) / (1 - rho**2)
    variance = np.where((gaps == 1) | ((gaps == 0) & (not stationary)), 1.0, variance)
    return carry[:, which], np.sqrt(variance)[:, which]


def innovations(
    structure: Autocorrelation, lags: Lags, draws: Draws, residual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The part of each residual that its past does not predict, and that part's relative sd."""
    if structure.is_ar1:
        carry, spread = ar1_step(draws["ar"], lags.gap, structure.cov)
        return residual - carry * residual[..., lags.previous], spread
    size = len(draws["ar" if structure.p else "ma"])
    # The extra last column is the zero that comes before each series.
    padded = np.zeros((size, residual.shape[-1] + 1))
    padded[:, :-1] = residual
    back = lags.back(max(structure.p, structure.q))
    if structure.q:
        for row in lags.order:
            padded[:, row] -= np.sum(draws["ma"] * padded[:, back[: structure.q, row]], axis=1)
    past = sum(draws["ar"][:, [k]] * padded[:, back[k]] for k in range(structure.p))
    return padded[:, :-1] - past, np.ones((1, 1))


def standardised(
    structure: Autocorrelation, lags: Lags, draws: Draws, residual: np.ndarray, sigma: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Innovations in units of their own sd, and that sd."""
    # With `cov`, the residuals are correlated after each is divided by its sigma.
    new, spread = innovations(
        structure, lags, draws, residual / sigma if structure.cov else residual
    )
    return new / (spread if structure.cov else sigma * spread), sigma * spread


def one_step(structure: Autocorrelation, design: Design, draws: Draws, values: Values) -> Values:
    """The parameters of each row's response, given the observed rows before it in its series."""
    y = design["y"]
    new, sd = standardised(structure, Lags.of(design), draws, y - values["mu"], values["sigma"])
    mean = y - new * sd
    return Values(values | {"mu": mean, "eta": mean, "sigma": sd})


def ar_from_partial(partial: np.ndarray) -> np.ndarray:
    """AR coefficients from partial autocorrelations, by the Durbin-Levinson recursion."""
    ar = partial[:, :1]
    for k in range(1, partial.shape[1]):
        ar = np.hstack([ar - partial[:, [k]] * ar[:, ::-1], partial[:, [k]]])
    return ar
