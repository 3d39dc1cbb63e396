"""A fit with a stand-in passes its check, is corrected or falls back, and is right either way."""

from types import SimpleNamespace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special

import bayesglm as bg
from bayesglm.inference import Result, Settings, algorithms, correction
from bayesglm.plan import stand_ins
from bayesglm.plan.stand_ins.check import Rejected
from bayesglm.plan.stand_ins.expanding import Expander
from tests.plan.many_rows import table
from tests.zoo import ZooModel

PASSED, CORRECTED, REFUSED = "passed its check", "corrected by their weights", "exact one ran"
slow = pytest.mark.exhaustive


def fit(formula, data, family, **options):
    return bg.brm(formula, data, family, **{"seed": 1, "cores": 1} | options)


def with_tilt(monkeypatch, tilt):
    """Every expansion gets a wrong slope."""
    usual = Expander._slope
    monkeypatch.setattr(Expander, "_slope", lambda self: usual(self) + tilt)


def separated():
    data = table(5000, 10)
    return data.assign(
        rare=(np.arange(5000) < 12) * 1.0, binary=data.binary.mask(data.index < 12, 0)
    )


AWKWARD = {
    "few groups": ("binary ~ x + (1|g)", lambda: table(1500, 3, mean=1.5)),
    "rare events": ("binary ~ x + (1|g)", lambda: table(5000, 20, mean=-5.5)),
    "rare events in small groups": ("binary ~ x + (1|g)", lambda: table(2400, 400, mean=-5)),
    "rare events, crossed": ("binary ~ x + (1|g) + (1|h)", lambda: table(2400, 200, mean=-4)),
    "separation": ("binary ~ x + rare + (1|g)", separated),
    "an sd near 0": ("binary ~ x + (1|g)", lambda: table(1500, 8, sd=0, mean=-2)),
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=slow) if "small" in case else case for case in AWKWARD]
)
def test_awkward_data_never_pass_the_check_unchanged(case, monkeypatch):
    usual = algorithms.sample_peaks

    def without_exact_runs(plans, *others):
        return usual(plans, *others) if plans[0].stand_in else Result({}, 4, {}, "", {}, {})

    monkeypatch.setattr(algorithms, "sample_peaks", without_exact_runs)
    formula, data = AWKWARD[case]
    learned = ZooModel((formula,), "bernoulli").learn(data())
    notes = algorithms.run_algorithm(learned.spec, learned.design, Settings(seed=1, cores=1)).notes
    assert REFUSED in notes[0] or (CORRECTED in notes[-1] and case != "separation")


def test_a_good_stand_in_passes_and_the_summary_says_so():
    done = fit("count ~ x", table(20_000, 10, sd=0), "poisson")
    assert PASSED in " ".join(str(done.summary()).split())
    assert "stand-in" in done.stancode(as_run=True)
    assert "stand-in" not in done.stancode()


def test_a_seed_gives_the_same_draws_after_quadrature_on_any_number_of_cores():
    data = table(6000, 200)
    one, two = (fit("binary ~ x + (1|g)", data, "bernoulli", cores=k) for k in (1, 2))
    assert "quadrature" in one.devices[0]
    np.testing.assert_array_equal(one.as_draws_df(), two.as_draws_df())


def test_weights_undo_a_stand_in_that_is_off_by_a_third_of_an_sd(monkeypatch):
    data = table(4000, 10, sd=0)
    right = fit("binary ~ x", data, "bernoulli").fixef().loc["x"]
    tilt = np.array([0, 0.35 / right["sd"]])
    with_tilt(monkeypatch, tilt)
    done = fit("binary ~ x", data, "bernoulli")
    assert CORRECTED in done.result.notes[-1]
    assert done.fixef().loc["x", "mean"] == pytest.approx(right["mean"], abs=0.08 * right["sd"])


@pytest.mark.filterwarnings("ignore:The draws may not be reliable")
@pytest.mark.parametrize("tried_out", [True, False])
def test_a_wrong_stand_in_gives_way_to_the_exact_likelihood(monkeypatch, tried_out):
    with_tilt(monkeypatch, np.array([0, 100]))
    if not tried_out:
        monkeypatch.setattr(stand_ins.Check, "try_out", lambda _: None)
    done = fit("binary ~ x", table(4000, 10, sd=0), "bernoulli", draws=100, chains=2)
    assert REFUSED in done.result.notes[0]
    assert "stand-in" not in done.stancode(as_run=True)


def test_resampling_keeps_each_chains_order_and_follows_the_weights():
    weights = np.array([[0.5, 3, 0, 0.5], [1, 1, 1, 1]])
    picks = [correction._resample(weights, np.random.default_rng(k)) for k in range(400)]
    assert (np.diff(picks) >= 0).all()
    np.testing.assert_allclose(np.bincount(np.ravel(picks)) / 400, weights.ravel(), atol=0.08)


def corrected(k, largest):
    """For weights at the quantiles of a Pareto tail of index `k`, from 1 up to `largest`."""
    tail = ((np.arange(4000) + 0.5) / 4000) ** -k - 1
    rng = np.random.default_rng(1)
    logs = rng.permutation(np.log1p((largest - 1) * tail / tail.max()))
    stand_in = SimpleNamespace(exact=lambda draws, cores: logs)
    check = SimpleNamespace(stand_in=stand_in, cores=1, log_weights=lambda raw, exact, lp: exact)
    return correction.correction(check, {}, np.zeros((4, 1000)), {}, logs.std(), rng)


def test_one_weight_of_a_few_draws_is_kept_as_that_many():
    assert np.bincount(corrected(0.6, 5).picks).max() in (4, 5)


@pytest.mark.parametrize(("k", "largest"), [(0.6, 12), (0.8, 5)])
def test_a_heavy_tail_is_refused(k, largest):
    with pytest.raises(Rejected, match="Pareto k"):
        corrected(k, largest)


def test_the_laplace_algorithm_takes_a_stand_in_too():
    done = fit("count ~ x", table(20_000, 10, sd=0), "poisson", algorithm="laplace")
    assert "NUTS ran in place" in done.result.notes[0]
    assert PASSED in done.result.notes[1]


@slow
def test_the_marginal_likelihood_does_not_rest_on_a_stand_in():
    data = table(4000, 10, sd=0)
    done = fit("binary ~ 0 + x", data, "bernoulli", prior=bg.prior("normal(0, 1)"), draws=400)
    assert "stand-in" in done.stancode(as_run=True)
    grid, signed = np.arange(0, 1, 0.005), (2 * data.binary - 1) * data.x
    logs = special.log_expit(np.outer(grid, signed)).sum(axis=1) - grid**2 / 2
    expected = special.logsumexp(logs) + np.log(0.005 / np.sqrt(2 * np.pi))
    assert done.marginal_likelihood().log == pytest.approx(expected, abs=0.03)


CASES = {name: (formula, data, "bernoulli") for name, (formula, data) in AWKWARD.items()} | {
    "slopes": ("count ~ x + (x|g)", lambda: table(2500, 15), "negbinomial"),
    "crossed": ("binary ~ x + (1|g) + (1|h) + (1|wide)", lambda: table(2500, 80), "bernoulli"),
    "small groups": ("binary ~ x + (1|g)", lambda: table(2000, 400, sd=1.5), "bernoulli"),
    "small groups, few events": (
        "binary ~ x + (1|g)",
        lambda: table(2400, 400, mean=-4),
        "bernoulli",
    ),
    "small groups, an sd near 0": (
        "binary ~ x + (1|g)",
        lambda: table(2000, 300, sd=0),
        "bernoulli",
    ),
    "two factors": (
        "I(y > 0) ~ x + (1|g) + (1|wide)",
        lambda: table(2400, 300, sd=1.2),
        "bernoulli",
    ),
    "two factors, an sd near 0": (
        "count ~ x + (1|g) + (1|h)",
        lambda: table(2400, 200, sd=0),
        "negbinomial",
    ),
    "two gaussian factors": ("y ~ x + (1|g) + (1|wide)", lambda: table(2000, 250), "gaussian"),
}


@slow
@pytest.mark.parametrize("case", CASES)
def test_the_posterior_and_the_effects_tails_match_the_textbook_programs(case):
    formula, data, family = CASES[case]
    quick = fit(formula, data(), family)
    assert "stand-in" in " ".join(quick.result.notes)
    # With longer steps, the textbook program diverges on three groups and misses the sd's tail.
    careful = {"warmup": 300, "adapt_delta": 0.99 if case == "few groups" else 0.9}
    plain = fit(formula, data(), family, reparameterize=False, seed=2, **careful)
    both = [
        one.as_draws_df().filter(regex="^(b|sd|cor|r)_|^s[hi]").to_numpy().T.reshape(-1, 4, 1000)
        for one in (quick, plain)
    ]
    for share in (0.01, 0.5, 0.99):
        # The share of each one's draws below the quantile of both is equal, to Monte Carlo error.
        cut = np.quantile(np.concatenate(both, axis=1), share, axis=(1, 2), keepdims=True)
        below = [(draws < cut) * 1.0 for draws in both]
        sizes = [np.nan_to_num(array_stats.ess(x, method="mean"), nan=100) for x in below]
        error = np.sqrt(share * (1 - share) * (1 / sizes[0] + 1 / sizes[1]))
        z = (below[0] - below[1]).mean(axis=(1, 2)) / error
        assert np.abs(z).max() < 4.5
        assert np.sqrt(np.mean(z**2)) < 1 + 2.5 / np.sqrt(len(z)) + 0.1


@slow
@pytest.mark.parametrize("case", ["slopes", "small groups", "two factors", "two gaussian factors"])
def test_cmdstan_samples_the_same_stand_ins(case):
    formula, data, family = CASES[case]
    ours, theirs = (fit(formula, data(), family, engine=name) for name in ("stanli", "cmdstan"))
    assert "stand-in" in theirs.stancode(as_run=True)
    gaps = (ours.fixef()["mean"] - theirs.fixef()["mean"]) / ours.fixef()["sd"]
    assert gaps.abs().max() < 0.15
