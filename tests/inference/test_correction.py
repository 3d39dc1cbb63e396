"""Which weights may correct a stand-in's draws."""

from types import SimpleNamespace

import numpy as np
import pytest

from bayesglm.inference.correction import correction
from bayesglm.plan.stand_ins.check import Rejected


def corrected(k, largest):
    """For weights at the quantiles of a Pareto tail of index `k`, from 1 up to `largest`."""
    tail = ((np.arange(4000) + 0.5) / 4000) ** -k - 1
    rng = np.random.default_rng(1)
    logs = rng.permutation(np.log1p((largest - 1) * tail / tail.max()))
    stand_in = SimpleNamespace(exact=lambda draws, cores: logs)
    check = SimpleNamespace(stand_in=stand_in, cores=1, log_weights=lambda raw, exact, lp: exact)
    return correction(check, {}, np.zeros((4, 1000)), {}, logs.std(), rng)


def test_one_weight_of_a_few_draws_is_kept_as_that_many():
    assert np.bincount(corrected(0.6, 5).picks).max() in (4, 5)


@pytest.mark.parametrize(("k", "largest"), [(0.6, 12), (0.8, 5)])
def test_a_heavy_tail_is_refused(k, largest):
    with pytest.raises(Rejected, match="Pareto k"):
        corrected(k, largest)
