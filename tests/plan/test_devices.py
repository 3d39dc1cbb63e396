"""When each device applies, and what it leaves of the program."""

import warnings

import numpy as np
import pandas as pd
import pytest
import stanli
from arviz_stats.base import array_stats

import bayesglm as bg
from bayesglm.plan import make_plan, pilot
from bayesglm.plan.mode import PilotFailed
from bayesglm.plan.render import render
from benchmarks import hard_models, simulated
from benchmarks.coverage_designs import group_slopes
from tests import zoo


def plan_of(name, **options):
    learned = zoo.ZOO[name].learn()
    return make_plan(learned.spec, learned.design, **options)


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("slopes", ["integrated out", "sufficient statistics", "whitened"]),
        (
            "crossed",
            ["g are integrated out", "sufficient statistics", "h are sampled around", "whitened"],
        ),
        ("ar", ["integrated out", "whitened"]),
        ("zip", ["h, g are sampled around", "whitened"]),
        (
            "bernoulli_collapsed",
            ["72 rows are collapsed to 12", "h are sampled around", "whitened"],
        ),
    ],
)
def test_the_plan_says_which_devices_it_used(name, phrases):
    notes = plan_of(name).notes
    assert len(notes) == len(phrases)
    assert all(phrase in note for phrase, note in zip(phrases, notes, strict=True))
    assert plan_of(name, reparameterize=False).notes == ()


def test_a_failed_pilot_falls_back_to_the_textbook_program(monkeypatch):
    def fail(*_):
        raise PilotFailed("it did not converge")

    textbook = render(plan_of("blocks", reparameterize=False))
    monkeypatch.setattr(pilot, "find_mode", fail)
    program = render(plan_of("blocks"))
    assert program.bare_code == textbook.bare_code
    assert "The pilot fit failed" in program.code


def test_a_gaussian_programs_data_does_not_grow_with_the_rows():
    def numbers(rows):
        data = bg.standata(
            "y ~ x1 + x2 + (x3|g)", simulated.multilevel(rows, 20, "gaussian"), as_run=True
        )
        return sum(np.size(value) for value in data.values())

    assert numbers(500) == numbers(50_000)


@pytest.mark.filterwarnings("ignore::bayesglm.BayesGLMWarning")
@pytest.mark.parametrize("name", ["slopes", "nested", "ar", "sigma_formula", "se"])
def test_effects_drawn_after_integrating_match_the_textbook_programs(name):
    planned, textbook = (
        zoo.ZOO[name]
        .brm(seed=1, reparameterize=flag)
        .as_draws_df()
        .filter(regex="^r_g|^r_row")
        .iloc[:, :30]
        for flag in (True, False)
    )
    for statistic in ("mean", "sd"):
        errors = [
            array_stats.mcse(draws.to_numpy().T.reshape(-1, 4, 1000), method=statistic)
            for draws in (planned, textbook)
        ]
        gap = planned.agg(statistic.replace("sd", "std")) - textbook.agg(
            statistic.replace("sd", "std")
        )
        assert (gap.abs() < 4.5 * np.hypot(*errors)).all()


@pytest.mark.parametrize("name", zoo.ZOO)
def test_the_program_is_fit_to_read_and_runs_as_it_is(name):
    program = render(plan_of(name))
    code = program.code
    assert code.startswith("// Formula: ")
    assert "{\n}" not in code
    data_block = code.partition("\ndata {\n")[2].partition("\n}")[0]
    assert all("//" in line for line in data_block.splitlines())
    functions = code.partition("\nfunctions {\n")[2].partition("\n}")[0]
    for line in functions.splitlines():
        if line.endswith(") {") and not line.startswith("    "):
            function = line.partition("(")[0].split()[-1]
            assert code.count(function + "(") > 1, f"{function} is never used"
    model = stanli.Model(stan_code=code, data=program.data)
    assert np.isfinite(model.log_prob_grad(np.zeros(model.n_unconstrained))[0])


def test_new_data_names_and_prior_numbers_keep_the_same_program():
    def code(formula, data, scale):
        learned = zoo.ZooModel(
            (formula,), "poisson", {"prior": bg.prior(f"normal(0, {scale})")}
        ).learn(data)
        return render(make_plan(learned.spec, learned.design)).bare_code

    other = zoo.table().iloc[:50].rename(columns={"count": "visits", "g": "site"})
    assert code("count ~ x + (1|g)", zoo.table(), 1) == code("visits ~ z + f + (1|site)", other, 7)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_a_predictor_near_a_million_just_works(family):
    data = zoo.table().assign(far=lambda d: d.x + 1e6)
    response = {"gaussian": "y", "poisson": "count", "bernoulli": "binary"}[family]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        near, far = (
            bg.brm(f"{response} ~ 0 + Intercept + {x} + (1|g)", data, family, seed=1)
            for x in ("x", "far")
        )
    pd.testing.assert_series_equal(
        near.fixef().iloc[1], far.fixef().iloc[1], atol=0.06, check_names=False
    )


def test_effects_are_not_integrated_where_that_would_lose_precision():
    data = zoo.table()
    data["y"] = data.x + np.sin(data.g.factorize()[0]) + 1e-8 * data.z
    fit = bg.brm("y ~ x + (1|g)", data, seed=1)
    assert "integrated" not in fit.stancode(as_run=True)
    assert fit.as_draws_df()["sigma"].mean() == pytest.approx(1e-8 * data.z.std(), rel=0.15)


def test_without_trends_each_of_many_smooths_stretches_one_direction(monkeypatch):
    monkeypatch.setattr(pilot, "has_trends", lambda _: False)
    given = hard_models.smooths(np.random.default_rng(1))
    learned = zoo.ZooModel((given["formula"],)).learn(given["data"])
    whitening = make_plan(learned.spec, learned.design).whitening
    # A smooth's wiggles can pass for its own slope only, and 8 of them leave its log sd loose.
    assert np.count_nonzero(whitening.share, axis=0)[:20].tolist() == [1] * 20
    assert whitening.widths[:20].min() > 0.25


def test_a_column_in_huge_units_does_not_pass_for_a_low_rank():
    rng, level = np.random.default_rng(1), np.arange(1200) % 120
    x, effects = rng.normal(size=1200), rng.normal(0, 2, 120)
    data = pd.DataFrame({"y": rng.normal(x + effects[level]), "x": 1e15 * x, "g": level})
    fit = bg.brm("y ~ x + factor(g)", data, seed=1, cores=1, chains=2)
    assert fit.as_draws_df()["sigma"].mean() == pytest.approx(1, abs=0.1)


def test_far_out_rows_do_not_pin_a_groups_slope():
    """Their counts are 0 at any likely slope, so they say nothing of it."""
    design = group_slopes("poisson log", "skewed", -1.5, 0.4)
    model = zoo.ZooModel(design.formulas, design.family)
    for seed in (1, 2):
        plan = make_plan(*model.learn(design.simulate(np.random.default_rng(seed)))[:2])
        assert plan.whitening.centre[-1] == pytest.approx(-1.5, abs=0.25)
        assert plan.summaries[1].information[:, 1, 1].max() < 20


def test_a_far_out_row_lets_go_of_its_groups_slope():
    design = group_slopes("bernoulli logit", "far-out", 1, 0.8)
    model = zoo.ZooModel(design.formulas, design.family)
    plan = make_plan(*model.learn(design.simulate(np.random.default_rng(2)))[:2])
    information = plan.summaries[1].information[:, 1, 1]
    assert information[0] < 3 * np.median(information)
