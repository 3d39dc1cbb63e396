"""A model's log-likelihood in Stan and in NumPy, at the same parameter values."""

import numpy as np
import pytest

from bayesglm.engines.stanli import load
from bayesglm.predict.likelihood import log_lik
from bayesglm.predict.linear import linear_predictors
from bayesglm.stan.program import assemble
from bayesglm.textbook import likelihood, parameters, predictors
from bayesglm.textbook.layout import Layout


def programs(spec, design, tuned=False, normalised=True):
    """The likelihood of a model with no varying effects, and its parameters' declarations alone."""
    declared = list(parameters.declarations(spec, Layout(spec), False))
    rows = [
        *likelihood.response(spec, spec.family, design),
        *predictors.terms(spec, spec.components, design, ()),
        *predictors.predictors(spec, {}),
        *likelihood.likelihood(spec, spec.family, design, tuned, normalised),
    ]
    return assemble([], declared + rows), assemble([], declared)


def in_stan(spec, design, point, tuned=False, normalised=True):
    """The log-likelihood and its gradient, as a function of a step away from `point`."""
    whole, jacobian = map(load, programs(spec, design, tuned, normalised))

    def evaluate(step=0.0, point=point):
        centre = whole.unconstrain(point)
        (a, da), (b, db) = (model.log_prob_grad(centre + step) for model in (whole, jacobian))
        return a - b, da - db

    return evaluate


def in_numpy(spec, design, point):
    """Each row's term."""
    draws = {name: np.asarray(value, dtype=float)[None] for name, value in point.items()}
    return log_lik(spec, design, draws, linear_predictors(spec, design, draws))[0]


def check_agreement(spec, design, point, tuned=False):
    """Stan's value is NumPy's, and its gradient is that of its value."""
    evaluate = in_stan(spec, design, point, tuned)
    value, gradient = evaluate()
    assert np.isfinite(value)
    assert value == pytest.approx(in_numpy(spec, design, point).sum(), abs=1e-6)
    steps = 1e-4 * np.eye(len(gradient))
    differences = [(evaluate(step)[0] - evaluate(-step)[0]) / 2e-4 for step in steps]
    # Stan approximates the derivative of normal_lcdf to about 5 digits.
    assert gradient == pytest.approx(differences, rel=2e-4, abs=2e-3)
