"""The coefficients follow the smooths, so a smooth's sd makes no funnel."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.engines.stanli import load, log_density
from bayesglm.plan import make_plan
from bayesglm.plan.plan import textbook
from bayesglm.plan.render import render
from benchmarks import hard_models
from tests import zoo
from tests.plan.test_exactness import density_gaps


def gentle_curve(rows=400):
    """So nearly straight that the smooths' sds may be next to 0."""
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-2, 2, (2, rows))
    z = 0.6 * x + 0.8 * z
    eta = 0.5 * x + 0.15 * np.sin(2 * x) + 0.2 * z
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.arange(rows) % 5,
            "y": rng.normal(eta),
            "count": rng.poisson(np.exp(eta + 1)),
            "rating": 1 + np.digitize(eta + rng.logistic(size=rows), [-1, 0, 1]),
        }
    )


def plan_of(formulas, family="gaussian", **options):
    learned = zoo.ZooModel(formulas, family, options=options).learn(gentle_curve())
    return make_plan(learned.spec, learned.design)


@pytest.mark.parametrize(
    ("formulas", "family", "options"),
    [
        (("y ~ s(x, k = 5) + s(z, k = 4) + (1|g)",), "gaussian", {}),
        (("y ~ s(x, k = 5)", "sigma ~ s(z, k = 4)"), "gaussian", {}),
        (("rating ~ s(x, k = 5) + (1|g)",), "cumulative", {}),
        (("count ~ s(x, k = 5) + z",), "poisson", {"prior": bg.prior("normal(0, 2)", lb=0)}),
    ],
)
def test_the_posterior_is_kept(formulas, family, options):
    plan = plan_of(formulas, family, **options)
    assert plan.trends
    plain = textbook(plan.spec, plan.design)
    assert np.ptp(density_gaps(plain, plan, render(plan))) < 1e-5
    assert np.ptp(density_gaps(plain, replace(plan, trends=bent(plan)), render(plan))) > 1e-3


def bent(plan):
    return replace(plan.trends, offset=plan.trends.offset + 0.01)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
@pytest.mark.parametrize("distance", [-3, 0, 2])
def test_the_rest_stays_standard_normal_at_any_sd(response, family, distance):
    plan = plan_of((f"{response} ~ s(x) + z",), family)
    program, hypers = render(plan), plan.layout.hypers
    density, steps = log_density(program), np.eye(load(program).n_unconstrained)
    point = distance * steps[0]
    slopes = [density(point - step)[1] - density(point + step)[1] for step in steps[hypers:] / 2]
    curvatures = np.linalg.eigvalsh(np.array(slopes)[:, hypers:])
    assert np.abs(np.log(curvatures)).max() < np.log(1.5)
    assert np.abs(density(point)[1][hypers:]).max() < 0.5


def test_nearly_straight_smooths_stay_centred_far_up_their_sds():
    given = hard_models.smooths(np.random.default_rng(2))
    learned = zoo.ZooModel((given["formula"],)).learn(given["data"])
    plan = make_plan(learned.spec, learned.design)
    program, hypers = render(plan), plan.layout.hypers
    density, steps = log_density(program), np.eye(load(program).n_unconstrained)
    assert max(np.abs(density(3 * step)[1][hypers:]).max() for step in steps[8:20]) < 0.5


def test_the_draws_match_the_textbook_programs():
    given = "count ~ s(x, k = 5)", gentle_curve(150), "poisson"
    quick = bg.brm(*given, seed=1).summary().table
    plain = (
        bg.brm(*given, seed=1, draws=2000, reparameterize=False, adapt_delta=0.999).summary().table
    )
    errors = plain["sd"] * np.sqrt(1 / plain["ess_bulk"] + 1 / quick["ess_bulk"])
    assert np.all(np.abs(quick["mean"] - plain["mean"]) < 4 * errors)


def test_the_owls_need_one_run():
    fit = bg.brm(**hard_models.owls(None), seed=2)
    assert fit.result.notes == ()
    assert fit.summary().table["ess_bulk"].min() > 1000
