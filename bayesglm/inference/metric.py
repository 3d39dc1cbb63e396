"""A dense metric for a posterior that is longer in some directions than the pilot expected."""

import numpy as np

from bayesglm.inference.normal import evaluate
from bayesglm.stan.program import Program

# A variance this many times the pilot's marks a ridge. With a metric along it, chains mix quickly.
RIDGE = 9.0
_MOST_DENSE, _MOST_GRADIENTS = 500, 1000


def metric_along_ridges(program: Program, points: np.ndarray) -> np.ndarray | None:
    """An inverse metric from draws in the planned coordinates, if they show a ridge.

    A ridge is seldom one coordinate, so a diagonal metric cannot follow it. With A and B the
    covariances of the draws and of their gradients, the metric M solves M B M = A. For a normal
    posterior that is its covariance, however poorly the draws have mixed.
    """
    if (size := points.shape[1]) > _MOST_DENSE:
        return None
    if np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T)))[-1] < RIDGE:
        return None
    some = points[:: -(-len(points) // _MOST_GRADIENTS)]
    # Directions that few draws say little about stay as the pilot has them.
    ridge = np.eye(size) * size / (4 * len(some))
    draws, gradients = (np.cov(x.T) + ridge for x in (some, evaluate(program, some)[1]))
    root, inverse = _power(gradients, 0.5), _power(gradients, -0.5)
    metric = inverse @ _power(root @ draws @ root, 0.5) @ inverse
    return (metric + metric.T) / 2


def _power(matrix: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(min=1e-12 * values[-1]) ** power) @ vectors.T
