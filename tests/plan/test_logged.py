"""A lognormal response gets the gaussian family's devices."""

import numpy as np
import pytest

import bayesglm as bg
from bayesglm.plan import make_plan
from bayesglm.plan.plan import textbook
from bayesglm.plan.render import render
from benchmarks.multilevel_designs import grouped
from tests import zoo
from tests.plan.test_exactness import density_gaps


@pytest.mark.parametrize(
    ("formulas", "device"),
    [
        (("positive ~ x + offset(z)",), "sufficient statistics"),
        (("positive | weights(w) ~ x + (x|g) + (1|h)",), "integrated out"),
        (("positive ~ x + (1|g)", "sigma ~ z + (1|h)"), "integrated out"),
        (("positive ~ x + ar(t, g)",), "log of the response"),
        (("positive | cens(cens, positive_end) ~ x + (1|g)",), "sampled around"),
        (("positive | trunc(ub = 100) ~ x + (1|g)",), "sampled around"),
    ],
)
def test_the_posterior_is_kept(formulas, device):
    learned = zoo.ZooModel(formulas, "lognormal").learn()
    plan = make_plan(learned.spec, learned.design)
    assert device in " ".join(plan.notes)
    assert np.ptp(density_gaps(textbook(learned.spec, learned.design), plan, render(plan))) < 1e-5


PRIORS = [bg.prior("normal(0, 2)", kind) for kind in ("Intercept", "b", "sd", "sigma")]


def test_the_marginal_likelihood_is_that_of_the_logs_with_their_jacobian():
    data = zoo.table().assign(logs=lambda rows: np.log(rows.positive))
    own, of_logs = (
        bg.brm(f"{y} | weights(w) ~ x + (1|g)", data, family, prior=PRIORS, seed=1)
        for y, family in (("positive", "lognormal"), ("logs", "gaussian"))
    )
    expected = of_logs.marginal_likelihood().log - data.w @ data.logs
    assert own.marginal_likelihood().log == pytest.approx(expected, abs=0.05)


def test_large_crossed_factors_give_the_fit_of_the_logs():
    data = grouped("gaussian", 12_000, {"g": 400, "h": 100}).assign(rt=lambda x: np.exp(x.y))
    own, of_logs = (
        bg.brm(f"{y} ~ x1 + (1|g) + (1|h)", data, family, prior=PRIORS, seed=1)
        for y, family in (("rt", "lognormal"), ("y", "gaussian"))
    )
    assert "stand-in" in own.result.notes[-1]
    ours, theirs = own.summary().table, of_logs.summary().table
    assert np.all(np.abs(ours["mean"] - theirs["mean"]) < 0.1 * theirs["sd"])
