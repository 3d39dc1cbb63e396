"""Averages over normal terms in the linear predictors."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy import special

from bayesglm.errors import warn
from bayesglm.predict.likelihood import Etas

MAX_NODES = 20_000
# A grid costs too much beyond this many dimensions.
_MAX_GRID_DIMENSIONS = 3

type Quantity = Callable[[Etas], np.ndarray]


@dataclass(frozen=True, eq=False)
class Spread:
    """A normal term with mean zero, by the covariance between each pair of linear predictors.

    Each covariance broadcasts to (draw, row), and a pair that is absent has none.
    """

    covariance: Mapping[tuple[str, str], np.ndarray] = field(default_factory=dict)

    @property
    def dpars(self) -> list[str]:
        return [a for a, b in self.covariance if a == b]

    def __bool__(self) -> bool:
        return bool(self.covariance)

    def __add__(self, other: "Spread") -> "Spread":
        mine = self.covariance
        return Spread({**mine, **{k: v + mine.get(k, 0) for k, v in other.covariance.items()}})

    def only(self, dpars: Collection[str]) -> "Spread":
        return Spread({k: v for k, v in self.covariance.items() if set(k) <= set(dpars)})

    def variance(self, dpar: str) -> np.ndarray:
        return np.maximum(self.covariance.get((dpar, dpar), 0.0), 0.0)

    def drawn(self, etas: Etas, rng: np.random.Generator) -> Etas:
        """`etas` with the term drawn afresh for each draw and row."""
        standard = [rng.standard_normal(etas[dpar].shape) for dpar in self.dpars]
        return self._shifted(etas, self._root(), standard)

    def average(self, quantity: Quantity, etas: Etas) -> np.ndarray:
        """The mean of a quantity that varies no faster than an inverse link does."""
        if not self:
            return quantity(etas)
        terms = (weight * quantity(at) for at, weight in self._nodes(etas, self._step()))
        return sum(terms, next(terms))

    def log_average(self, log_quantity: Quantity, etas: Etas) -> np.ndarray:
        """The log of a mean. A density may have a narrow peak, so the grid is refined to fit."""
        if not self:
            return log_quantity(etas)

        def total(step: float) -> np.ndarray:
            found = np.array(-np.inf)
            for at, weight in self._nodes(etas, step, beyond=3):
                found = np.logaddexp(found, np.log(weight) + log_quantity(at))
            return found

        step, count = self._step(), len(self.dpars)
        last = total(step)
        while count <= _MAX_GRID_DIMENSIONS and (20 / step) ** count <= MAX_NODES:
            step /= 2
            last, before = total(step), last
            # Halving the step at least squares the error, so this leaves about 1e-6.
            if np.allclose(last, before, rtol=0, atol=1e-3):
                return last
        if count <= _MAX_GRID_DIMENSIONS:
            warn(
                "the average over the terms left out is rough, because single rows say far more "
                "than the groups' spread does. Keep more of the terms in re_formula."
            )
        return last

    def _largest(self) -> float:
        return float(np.sqrt(max(self.variance(dpar).max() for dpar in self.dpars)))

    def _step(self) -> float:
        least = 12 / MAX_NODES ** (1 / max(len(self.dpars), 1.5))
        return max(0.7 / max(self._largest(), 0.8), least)

    def _nodes(self, etas: Etas, step: float, beyond: float = 0) -> Iterator[tuple[Etas, float]]:
        root = self._root()
        # An exponential mean moves the bulk of the integral outwards by the sd.
        reach = 6 + beyond + min(self._largest(), 12 / len(root) ** 2)
        for node, weight in zip(*_rule(len(root), step, reach), strict=True):
            yield self._shifted(etas, root, node), weight

    def _root(self) -> list[list[np.ndarray]]:
        """The rows of the Cholesky factor, for each draw and row. A variance may be zero."""
        dpars, root = self.dpars, []
        for i, a in enumerate(dpars):
            row: list[np.ndarray] = []
            root.append(row)
            for j, b in enumerate(dpars[: i + 1]):
                rest = self.covariance.get((a, b), 0) - sum(row[k] * root[j][k] for k in range(j))
                if i == j:
                    row.append(np.sqrt(np.maximum(rest, 0.0)))
                else:
                    row.append(rest / np.where(root[j][j] > 0, root[j][j], np.inf))
        return root

    def _shifted(self, etas: Etas, root: list[list[np.ndarray]], standard: Collection) -> Etas:
        moved = {
            dpar: sum((part * z for part, z in zip(row, standard, strict=False)), etas[dpar])
            for dpar, row in zip(self.dpars, root, strict=True)
        }
        return {**etas, **moved}


def _rule(dimensions: int, step: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a standard normal.

    An even grid converges geometrically in its step. For a logistic curve under a wide normal, it
    needs far fewer nodes than Gauss-Hermite does.
    """
    if dimensions > _MAX_GRID_DIMENSIONS:
        from scipy.stats import qmc

        nodes = special.ndtri(qmc.Sobol(dimensions, seed=0).random_base2(11))
        return np.r_[nodes, -nodes], np.full(2 * len(nodes), 0.5 / len(nodes))
    line = step * np.arange(-(reach // step), reach // step + 1)
    nodes = np.array(list(product(line, repeat=dimensions)))
    squares = np.sum(nodes**2, axis=1)
    weights = np.exp(-squares[squares <= reach**2] / 2)
    return nodes[squares <= reach**2], weights / weights.sum()
