"""Faults that only the group effects or the energy show."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

from bayesglm.inference.diagnostics import Health, convergence
from tests import zoo


@pytest.fixture(scope="module")
def fit():
    return zoo.ZOO["bernoulli"].brm(seed=1)


def faults(fit, draws=None, **statistics):
    result = fit.result
    return Health.of(
        fit.spec, result.draws | (draws or {}), result.statistics | statistics, 10
    ).faults()


def test_a_good_fit_has_no_fault(fit):
    assert faults(fit) == []


@pytest.mark.parametrize("spoil", [lambda x: x + 1, lambda x: x / 10], ids=["moved", "narrow"])
def test_one_chain_that_differs_in_one_group_effect_is_named(fit, spoil):
    effects = fit.result.draws["r_1"].copy()
    effects[:1000, 7] = spoil(effects[:1000, 7])
    rhat = float(array_stats.rhat(effects[:, 7, 0].reshape(4, -1)))
    assert faults(fit, {"r_1": effects}) == [f"R-hat is {rhat:.4g} for r_g[g07,Intercept]"]


def test_an_energy_that_moves_slowly_is_reported(fit):
    energy = fit.result.statistics["energy"].copy()
    energy[2] = energy[2].cumsum() - np.arange(1000) * energy[2].mean()
    bfmi = np.mean(np.diff(energy[2]) ** 2) / energy[2].var(ddof=1)
    assert faults(fit, energy=energy) == [f"a chain's E-BFMI is {bfmi:.2f}"]


@pytest.mark.parametrize("length", [100, 101])
def test_the_diagnostics_are_arvizs_with_ties_and_odd_lengths(length):
    walks = np.random.default_rng(1).standard_cauchy((4, length, 3)).cumsum(axis=1)
    walks[..., 1], walks[..., 2] = walks[..., 1].round(), walks[..., 2] > 0
    walks[0, :, 0] *= 5
    ours, by_chain = convergence(walks.reshape(-1, 3), 4), np.moveaxis(walks, 2, 0)
    np.testing.assert_allclose(ours["rhat"], array_stats.rhat(by_chain), rtol=1e-9)
    np.testing.assert_allclose(ours["ess_bulk"], array_stats.ess(by_chain), rtol=1e-9)
