import copy
import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg
from bayesglm.engines import stanli
from bayesglm.inference import Settings, nuts, tuning
from bayesglm.plan import make_plan
from benchmarks import hard_models
from tests import zoo

# A funnel that no step size can follow: sigma has no lower limit that three rows could set.
FUNNEL = {
    "formula": "y ~ (1|g)",
    "data": pd.DataFrame({"y": [0.0, 1.0, 3.0], "g": list("abc")}),
    "family": "student",
    "prior": bg.prior("lognormal(-3, 4)", "sigma"),
    "reparameterize": False,
    "seed": 1,
}


def test_a_seed_reproduces_the_draws_on_any_number_of_cores():
    one, two, other = (
        zoo.ZOO["crossed"].brm(seed=seed, cores=cores).as_draws_df()
        for seed, cores in ((1, 1), (1, 2), (2, 2))
    )
    pd.testing.assert_frame_equal(one, two)
    assert not np.allclose(one, other)


def test_without_a_seed_the_one_that_was_drawn_reproduces_the_fit():
    first = zoo.ZOO["gaussian"].brm()
    again = zoo.ZOO["gaussian"].brm(seed=first.result.run["seed"])
    pd.testing.assert_frame_equal(first.as_draws_df(), again.as_draws_df())


def test_draws_counts_what_is_kept_after_thinning():
    fit = zoo.ZOO["gaussian"].brm(chains=3, draws=400, thin=3, warmup=200, seed=1)
    assert fit.result.statistics["lp"].shape == (3, 400)
    assert (fit.result.run["warmup"], fit.result.run["thin"]) == (200, 3)


def test_failed_diagnostics_rerun_a_bounded_number_of_times_and_then_warn_once(monkeypatch):
    monkeypatch.setattr(
        tuning, "RERUNS", [rerun._replace(max_treedepth=5) for rerun in tuning.RERUNS]
    )
    with pytest.warns(bg.BayesGLMWarning, match="may not be reliable.*To mend this") as caught:
        fit = bg.brm(**FUNNEL, draws=500)
    assert len(caught) == 1
    assert sum("ran again" in note for note in fit.result.notes) == 2
    assert "ran again" in str(fit.summary())


def spoil_first_run(monkeypatch, spoil):
    """Let `spoil` change the engine's first samples. Gives every run, with a copy of its draws."""
    runs, sample = [], stanli.sample

    def recorded(program, run):
        samples = sample(program, run)
        if not runs:
            spoil(samples)
        runs.append((run, copy.deepcopy(samples)))
        return samples

    monkeypatch.setattr(stanli, "sample", recorded)
    return runs


def sampled(name, reparameterize):
    learned = zoo.ZOO[name].learn()
    plan = make_plan(learned.spec, learned.design, reparameterize)
    return nuts.sample_until_healthy(plan, Settings(cores=1), np.random.default_rng(1))


@pytest.mark.parametrize("reparameterize", [True, False])
def test_a_stray_divergence_costs_only_the_rest_of_its_chain(monkeypatch, reparameterize):
    def diverge(samples):
        samples.statistics["diverging"][2, 700] = 1

    runs = spoil_first_run(monkeypatch, diverge)
    chains = sampled("gaussian", reparameterize)
    (_, first), (run, second) = runs
    assert (run.chains, run.warmup, run.draws) == (1, 0, 300)
    assert run.step_size == first.statistics["step_size"][2, 0] / 2
    if not reparameterize:
        np.testing.assert_array_equal(second.inverse_metric[0], first.inverse_metric[2])
    for name, values in chains.samples.values.items():
        np.testing.assert_array_equal(run.inits[0][name], first.values[name][2, 699])
        np.testing.assert_array_equal(values[:, :700], first.values[name][:, :700])
        np.testing.assert_array_equal(values[2, 700:], second.values[name][0])
    assert not chains.advice
    assert "1 of 4000 transitions diverged" in chains.notes[0]


def test_a_run_that_is_short_of_ess_is_extended_and_keeps_its_draws(monkeypatch):
    def slow_down(samples):
        samples.values["q"][:] = samples.values["q"][:, ::5].repeat(5, axis=1)

    runs = spoil_first_run(monkeypatch, slow_down)
    chains = sampled("gaussian", True)
    (_, first), (run, _) = runs
    assert (run.warmup, run.draws, run.thin) == (0, 500, 2)
    np.testing.assert_array_equal(run.inits[3]["q"], first.values["q"][3, -1])
    np.testing.assert_array_equal(chains.samples.values["q"][:, :500], first.values["q"][:, 1::2])
    assert chains.health.draws == 4000
    assert chains.health.ess_bulk[0] > 1000
    assert "went on to 2 times their length" in chains.notes[0]


def test_a_near_miss_costs_only_a_third_more(monkeypatch):
    def slow_down(samples):
        samples.values["q"][:] = samples.values["q"][:, ::4].repeat(4, axis=1)

    runs = spoil_first_run(monkeypatch, slow_down)
    chains = sampled("gaussian", True)
    (_, first), (run, second) = runs
    assert (run.warmup, run.draws, run.thin) == (0, 333, 1)
    both = np.hstack([first.values["q"], second.values["q"]])
    kept = np.delete(both, np.arange(2, 1333, 4), axis=1)
    np.testing.assert_array_equal(chains.samples.values["q"], kept)
    assert not chains.faults
    assert "by a third" in chains.notes[0]


def test_chains_that_crawl_along_a_ridge_go_on_with_a_metric_that_follows_it(monkeypatch):
    def crawl(samples):
        samples.values["q"][:] = samples.values["q"][:, ::8].repeat(8, axis=1)

    learned, ridge = zoo.ZOO["gaussian"].learn(), np.array([0, 0.5, 0.5, 0.5, 0.5])
    plan = make_plan(learned.spec, learned.design)
    root = plan.whitening.root @ (np.eye(5) - 0.8 * np.outer(ridge, ridge))
    plan = replace(plan, whitening=replace(plan.whitening, root=root))
    runs = spoil_first_run(monkeypatch, crawl)
    chains = nuts.sample_until_healthy(plan, Settings(cores=1), np.random.default_rng(1))
    run, samples = runs[2]  # The one before adapts the step size.
    assert (run.metric, run.warmup, run.thin) == ("dense_e", 0, 3)  # From an ESS of about 500
    assert chains.health.ess_bulk[0] > 1000
    variances, directions = np.linalg.eigh(run.inverse_metric[0])
    assert variances[-2:] == pytest.approx([1, 25], rel=0.3)
    assert abs(directions[:, -1] @ ridge) > 0.98
    assert samples.statistics["acceptance_rate"].mean() > 0.8


def test_effects_that_trade_off_between_formulas_get_their_metric_from_a_trial_run():
    fit = bg.brm(**hard_models.varying_shift(np.random.default_rng(5)), seed=1)
    assert not any("ran again" in note for note in fit.result.notes)
    assert fit.result.statistics["n_steps"].mean() < 20
    assert fit.summary().table["ess_bulk"].min() > 1000


def test_a_trial_run_that_finds_no_ridge_is_kept(monkeypatch):
    runs = spoil_first_run(monkeypatch, lambda samples: None)
    formula = bg.bf("Reaction ~ Days + (1|Subject)", "sigma ~ (1|Subject)")
    fit = bg.brm(formula, bg.datasets.load("sleepstudy"), seed=1)
    assert [(run.warmup, run.draws) for run, _ in runs] == [(100, 100), (0, 900)]
    np.testing.assert_array_equal(fit.result.statistics["lp"][:, :100], runs[0][1].statistics["lp"])


def test_a_users_own_settings_are_never_overridden():
    with pytest.warns(bg.BayesGLMWarning, match="diverged.*adapt_delta above 0.6"):
        fit = bg.brm(**FUNNEL, adapt_delta=0.6)
    assert fit.result.notes == ()


def test_tree_depth_hits_are_reported():
    with pytest.warns(bg.BayesGLMWarning, match="maximum tree depth.*max_treedepth above 1"):
        zoo.ZOO["bernoulli"].brm(max_treedepth=1, seed=1)


def test_too_few_draws_warn_without_a_rerun():
    with pytest.warns(bg.BayesGLMWarning, match="raise draws"):
        assert zoo.ZOO["gaussian"].brm(draws=20, seed=1).result.notes == ()


@pytest.mark.parametrize("progress", [True, None, False])
def test_a_progress_bar_shows_only_where_asked_for_or_watched(progress, capsys):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        zoo.ZOO["gaussian"].brm(progress=progress, seed=1)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert ("Sampling: 100%" in printed.err) == bool(progress)


@pytest.mark.parametrize(
    "options",
    [
        {"chains": 0},
        {"draws": 2.5},
        {"seed": -1},
        {"adapt_delta": 1},
        {"algorithm": "vb"},
        {"engine": "rstan"},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(bg.BayesGLMError, match=next(iter(options))):
        zoo.ZOO["gaussian"].brm(**options)


@pytest.mark.parametrize("answers", ["bcde", "abde", "abcd", "cd"])
def test_an_ordinal_response_with_empty_categories_converges(answers):
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    codes = np.digitize(rng.logistic(x), np.linspace(-1, 1, len(answers) - 1))
    y = pd.Categorical(np.array(list(answers))[codes], list("abcde"), ordered=True)
    fit = bg.brm("y ~ x", {"x": x, "y": y}, "cumulative", seed=1)
    assert not fit.result.problems
    assert fit.fixef().loc["x", "mean"] == pytest.approx(1, abs=0.4)


def test_chains_past_their_limit_are_not_extended():
    health = SimpleNamespace(draws=4000, ess_bulk=(100, "sigma"))
    assert tuning.needed_growth(health, steps=10, so_far=4) == 2
    assert tuning.needed_growth(health, steps=100, so_far=4) == 1
