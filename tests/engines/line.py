"""One small model for the tests of faults to share, so that it is compiled once."""

import numpy as np

import bayesglm as bg


def data(level=0.0):
    x, noise = np.random.default_rng(1).normal(size=(2, 40))
    return {"x": x, "y": level + 2 * x + noise}


def fit(engine, level=0.0, **settings):
    return bg.brm("y ~ x", data(level), engine=engine, **{"seed": 1, "cores": 2} | settings)
