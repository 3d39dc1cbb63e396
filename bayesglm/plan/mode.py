"""The peak and curvature of a log density, found in coordinates that are whitened as it goes."""

from collections.abc import Callable

import numpy as np

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_MOST_ROUNDS, _MOST_STEPS = 25, 40
# Curvature is measured across this many sds, so that kinks and skew are averaged over.
_REACH = 0.7
# The widest sd, and the longest step, for a parameter on a log or logit scale.
_WIDEST, _LONGEST = 2.0, 2.0


class PilotFailed(Exception):
    """The pilot found no peak. The textbook program does not need one."""


def find_mode(
    objective: Objective, centre: np.ndarray, root: np.ndarray, hypers: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The peak, and a root of the inverse curvature there.

    The first `hypers` parameters keep depending on the root's first columns alone.
    """
    if not np.isfinite(objective(centre)[0]):
        raise PilotFailed("the starting values are impossible")
    for _ in range(_MOST_ROUNDS):
        precision = (
            curvature(objective, centre, root) + root[:hypers].T @ root[:hypers] / _WIDEST**2
        )
        values, own = _inverse_root(precision)
        root = root @ own
        move = climb(objective, centre, root, hypers)
        centre = centre + root @ move
        if np.abs(move).max() < tolerance and np.abs(np.log(values)).max() < min(
            2 * tolerance + 1, 4 * tolerance
        ):
            return centre, root
    raise PilotFailed("it did not converge")


def polished(
    objective: Objective, centre: np.ndarray, root: np.ndarray, hypers: int
) -> tuple[np.ndarray, np.ndarray]:
    """After one Newton step in the coefficients, with the first `hypers` parameters held."""
    basis = root[:, hypers:]
    basis = basis @ _inverse_root(curvature(objective, centre, basis))[1]
    return centre + basis @ (objective(centre)[1] @ basis), np.hstack([root[:, :hypers], basis])


def _inverse_root(precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its eigenvalues, made positive, and a lower triangular root of its inverse with those."""
    values, vectors = np.linalg.eigh(precision)
    values = np.maximum(np.abs(values), max(1e-4, 1e-12 * np.abs(values).max()))
    return values, np.linalg.cholesky((vectors / values) @ vectors.T)


def curvature(objective: Objective, centre: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Minus the Hessian along the columns of `basis`, from differences of the gradient."""
    rows = []
    for direction in basis.T:
        for reach in _REACH / 8.0 ** np.arange(8):
            change = (
                objective(centre - reach * direction)[1] - objective(centre + reach * direction)[1]
            )
            if np.isfinite(change).all():
                rows.append(change / (2 * reach))
                break
        else:
            raise PilotFailed("the peak is on the edge of what is possible")
    matrix = np.array(rows) @ basis
    return (matrix + matrix.T) / 2


def climb(objective: Objective, centre: np.ndarray, root: np.ndarray, hypers: int) -> np.ndarray:
    """BFGS in whitened coordinates. Unlike SciPy's, it limits its steps and backs off from NaN."""
    position, inverse = np.zeros(len(centre)), np.eye(len(centre))
    value, gradient = objective(centre)
    gradient = gradient @ root
    for _ in range(_MOST_STEPS):
        step = inverse @ gradient
        if step @ gradient < 0.003:
            break
        step /= max(1, np.abs(root[:hypers] @ step).max(initial=0) / _LONGEST)
        for _ in range(20):
            new_value, new_gradient = objective(centre + root @ (position + step))
            if new_value > value + 1e-4 * (step @ gradient):
                break
            step /= 3
        else:
            break
        change = gradient - new_gradient @ root
        if (bend := step @ change) > 0:
            turned = inverse @ change
            update = np.outer(step, (1 + change @ turned / bend) / 2 * step - turned) / bend
            inverse += update + update.T
        else:  # The slope grew steeper, as on the flank of a heavy tail, so longer steps are safe.
            inverse *= 3
        position, value, gradient = position + step, new_value, gradient - change
    return position
