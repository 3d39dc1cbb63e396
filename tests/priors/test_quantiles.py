import numpy as np
import pytest

import bayesglm as bg
from bayesglm.priors.density import read

POSITIVE = ("lognormal", "gamma", "inv_gamma", "weibull")
REAL = ("normal", "student_t", "cauchy", "logistic", "double_exponential", "gumbel")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("prob", [(0.025, 0.975), (0.5, 0.9)])
@pytest.mark.parametrize(
    ("name", "ends"),
    [(name, ends) for name in REAL for ends in [(-2, 5), (1e9, 1e9 + 1)]]
    + [(name, ends) for name in POSITIVE for ends in [(1e-9, 1e-6), (99, 101), (2e8, 1e9)]]
    + [("beta", ends) for ends in [(0.1, 0.8), (1e-5, 1e-3), (0.97, 0.999), (0.001, 0.999)]],
)
def test_the_prior_has_the_quantiles_asked_for(name, ends, prob):
    density = read(bg.prior_from_quantiles(*ends, name, prob=prob).text)
    found = density.quantile(np.array(prob))
    np.testing.assert_allclose(found, ends, rtol=0, atol=1e-4 * min(abs(ends[0]), np.ptp(ends)))


def test_the_central_95_percent_of_a_normal_and_its_target():
    prior = bg.prior_from_quantiles(-1.959963985, 1.959963985, coef="x", dpar="zi")
    assert read(prior.text).args == pytest.approx((0, 1))
    assert (prior.class_, prior.coef, prior.dpar) == ("b", "x", "zi")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((2, 1), {}, "lower < upper"),
        ((0, 1, "gamma"), {}, "0 < lower"),
        ((0.5, 2, "beta"), {}, "upper < 1"),
        (("a", 1), {}, "as numbers"),
        ((1, 2, "gama"), {}, "Did you mean 'gamma'"),
        ((1, 2), {"prob": 95}, "prob"),
        ((1, 2, "student_t"), {"df": -1}, "no student_t"),
        ((1, 2), {"class_": "sd"}, "cut at 0"),
    ],
)
def test_impossible_requests_are_refused(arguments, options, message):
    with pytest.raises(bg.PriorError, match=message):
        bg.prior_from_quantiles(*arguments, **options)
