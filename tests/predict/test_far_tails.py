import numpy as np
import pytest
from scipy import special, stats

import bayesglm as bg
from tests import zoo


def test_a_far_count_outlier_has_a_finite_quantile_residual():
    prior = bg.prior(f"constant({np.log(5)})", "Intercept")
    data = zoo.table()
    data.loc[100, "count"] = 600
    fit = bg.brm("count ~ 1 + (1|h)", data, "poisson", prior, seed=1)
    tails = special.logsumexp(
        stats.poisson.logpmf(np.arange(599, 700)[:, None] + [1, 2], 5), axis=0
    )
    low, high = -special.ndtri_exp(tails)
    residual = fit.residuals(type="quantile", re_formula="~0", seed=1).loc[100, "mean"]
    assert residual == pytest.approx((low + high) / 2, abs=(high - low) / 2)
