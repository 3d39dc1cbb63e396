"""Predictive checks: the drawn numbers against the data, closed forms and SciPy."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesglm as bg
from bayesglm.plots import replicates
from bayesglm.plots.curves import censored_cdf
from tests import zoo
from tests.plots.drawn import collection, heights, line, panel, points, quick, ticks


def poisson_means(fit, data):
    """The zoo's `count ~ f + offset(log(exposure)) + (1|h)`, by hand: (draw, row)."""
    draws = fit.as_draws_df().assign(b_fa=0)
    eta = draws["b_f" + data.f].to_numpy() + draws["r_h[" + data.h + ",Intercept]"].to_numpy()
    return np.exp(eta + draws[["b_Intercept"]].to_numpy()) * data.exposure.to_numpy()


def test_the_observed_density_is_a_kernel_density_and_replicates_share_its_axis():
    ax, y = zoo.fit("gaussian").pp_check(ndraws=7, seed=1).axes[0], zoo.table().y
    x, drawn = line(ax, "Observed")
    width = 0.9 * min(y.std(ddof=0), stats.iqr(y) / 1.34) * len(y) ** -0.2
    np.testing.assert_allclose(drawn, stats.norm.pdf(x[:, None], y, width).mean(axis=1), atol=0.006)
    curves = collection(ax, "Replicated").get_segments()
    assert [np.trapezoid(c[:, 1], c[:, 0]) for c in curves] == pytest.approx([1] * 7, abs=0.03)
    assert ax.get_xlabel() == "y"


def test_counts_are_not_smoothed():
    x, drawn = line(zoo.fit("negbinomial").pp_check(seed=1).axes[0], "Observed")
    np.testing.assert_array_equal(drawn, [(zoo.table()["count"] == k).mean() for k in x])
    assert x[0] == 0 and drawn.sum() == pytest.approx(1)


def test_exact_zeros_are_counted_apart_from_the_density():
    ax, zeros = (
        zoo.fit("hurdle_gamma").pp_check(seed=1).axes[0],
        (zoo.table().zpositive == 0).mean(),
    )
    x, y = line(ax, "Observed")
    assert x.min() > 0 and np.trapezoid(y, x) == pytest.approx(1 - zeros, abs=0.01)
    assert f"Exactly 0: {zeros:.0%} observed" in ax.texts[0].get_text()


@pytest.mark.parametrize("type", ["bars", "rootogram"])
@pytest.mark.parametrize("batch", [2**22, 5000])
def test_frequencies_match_the_poisson_probabilities(type, batch, monkeypatch):
    monkeypatch.setattr(replicates, "_BATCH_CELLS", batch)
    fit, data = zoo.fit("poisson_collapsed"), zoo.table()
    ax = fit.pp_check(type, seed=1).axes[0]
    x, mean = line(ax, "Replicated")
    np.testing.assert_array_equal(heights(ax), np.bincount(data["count"], minlength=len(x)))
    mu = poisson_means(fit, data)
    exact = [stats.poisson.pmf(k, mu).sum(axis=1).mean() for k in x[:15]]
    np.testing.assert_allclose(mean[:15], exact, atol=0.4)


def test_categories_keep_their_labels():
    ax = zoo.fit("categorical").pp_check().axes[0]
    assert dict(zip(ticks(ax.xaxis), heights(ax), strict=True)) == dict(
        zoo.table().choice.value_counts()
    )


def test_whole_weights_count_as_cases():
    data = {"y": [0, 1, 1], "w": [80, 20, 0]}
    ax = quick("y | weights(w) ~ 1", data, "bernoulli").pp_check(seed=1).axes[0]
    assert heights(ax) == [80, 20]
    np.testing.assert_allclose(line(ax, "Replicated")[1], [80, 20], atol=1.5)


def test_the_ecdf_is_that_of_the_data():
    y = zoo.table().y
    x, p = line(zoo.fit("gaussian").pp_check("ecdf_overlay").axes[0], "Observed")
    between = np.linspace(y.min() + 1e-6, y.max() - 1e-6, 50)
    np.testing.assert_allclose(np.interp(between, x, p), stats.ecdf(y).cdf.evaluate(between))


@pytest.mark.parametrize(
    ("stat", "direct"),
    [
        *((name, name) for name in ("mean", "median", "var", "min", "max")),
        ("sd", "std"),
        ("prop_zero", lambda y: (y == 0).mean()),
        (stats.skew, stats.skew),
    ],
)
def test_the_observed_statistic(stat, direct):
    y = zoo.table()["count"]
    ax = zoo.fit("negbinomial").pp_check("stat", 40, stat=stat, seed=1).axes[0]
    assert line(ax, "Observed")[0, 0] == pytest.approx(
        direct(y) if callable(direct) else y.agg(direct)
    )


def test_replicated_statistics_have_their_expected_values():
    fit = zoo.fit("poisson_collapsed")
    mu = poisson_means(fit, zoo.table())
    ax = fit.pp_check("stat_2d", stat=("mean", "prop_zero"), seed=1).axes[0]
    mean, zeros = points(ax, "Replicated")
    assert len(mean) == len(mu)
    assert mean.mean() == pytest.approx(mu.mean(), rel=0.01)
    assert mean.var() == pytest.approx(mu.mean(axis=1).var() + mu.mean() / mu.shape[1], rel=0.2)
    assert zeros.mean() == pytest.approx(np.exp(-mu).mean(), abs=0.003)
    ax = fit.pp_check("stat", stat="max", seed=1).axes[0]
    assert sum(heights(ax)) == len(mu)
    assert ax.texts[0].get_text().endswith("= 0.00")


def test_intervals_and_means_belong_to_their_rows():
    fit, data = zoo.fit("poisson_collapsed"), zoo.table()
    mu = poisson_means(fit, data)
    for figure in (fit.pp_check("scatter_avg"), fit.plot("observed_expected")):
        np.testing.assert_allclose(points(figure.axes[0], "Observed"), [mu.mean(0), data["count"]])
    ax = fit.pp_check("intervals", x="z", prob=0.8, seed=1).axes[0]
    np.testing.assert_array_equal(points(ax, "Observed"), [data.z, data["count"]])
    low, high = np.array(collection(ax, "80%").get_segments())[:, :, 1].T
    for end, share in ((low, 0.1), (high, 0.9)):
        assert np.all(stats.poisson.cdf(end, mu).mean(axis=0) > share - 0.05)
        assert np.all(stats.poisson.cdf(end - 1, mu).mean(axis=0) < share + 0.05)


def test_calibration_pools_the_rows_with_one_prediction():
    data = {"f": list("aabbcc"), "s": [1, 5, 10, 20, 9, 0], "n": [10, 30, 20, 40, 10, 0]}
    fit = quick("s | trials(n) ~ f", data, "binomial")
    predicted, observed = fit.pp_check("calibration", seed=1).axes[0].lines[0].get_data()
    np.testing.assert_allclose(observed, [0.15, 0.5, 0.9])
    np.testing.assert_allclose(predicted, observed, atol=0.04)


def test_loo_pit_is_drawn_in_a_band_that_holds_uniform_samples():
    fit = zoo.fit("gaussian")
    pit, ax = fit.loo_pit(seed=1), fit.pp_check("loo_pit", seed=1).axes[0]
    x, y = line(ax, "Observed")
    np.testing.assert_allclose(x + y, stats.ecdf(pit).cdf.evaluate(x), atol=1e-12)
    edge = pd.DataFrame(collection(ax, "90%").get_paths()[0].vertices).groupby(0)[1]
    samples = (np.random.default_rng(1).random((2000, len(pit), 1)) <= x).mean(axis=1) - x
    inside = (samples >= edge.min().to_numpy() - 1e-9) & (samples <= edge.max().to_numpy() + 1e-9)
    assert inside.all(axis=1).mean() == pytest.approx(0.9, abs=0.03)
    drawn = points(fit.pp_check("loo_pit_qq", seed=1).axes[0], "Observed")[1]
    np.testing.assert_allclose(drawn, np.sort(pit))
    x, y = line(fit.pp_check("loo_pit_overlay", 3).axes[0], "Observed")
    assert np.trapezoid(x * y, x) == pytest.approx(pit.mean(), abs=0.01)


def test_groups_follow_their_rows_past_dropped_rows_and_a_repeated_index():
    data = zoo.table().set_axis([0] * 72).assign(site=lambda d: d.h.where(d.t > 0))
    data["y"] = data.y.where(data.row % 5 > 0)
    figure = quick("y ~ x", data).pp_check("stat_grouped", 20, group="site")
    means = data.fillna({"site": "(missing)"}).groupby("site").y.mean()
    assert len(figure.axes) == len(means)
    for site, mean in means.items():
        assert line(panel(figure, f"site = {site}"), "Observed")[0, 0] == pytest.approx(mean)


def test_new_data_is_checked_in_place_of_the_fitted_rows():
    new = zoo.table().head(9).assign(y=np.arange(9.0))
    ax = zoo.fit("ar").pp_check("stat", 20, newdata=new).axes[0]
    assert line(ax, "Observed")[0, 0] == 4


def test_replicates_of_a_series_do_not_use_the_observed_responses():
    y = np.random.default_rng(1).normal(size=100).cumsum()
    fit = quick("y ~ ar(t)", {"y": y, "t": np.arange(100)})
    ax = fit.pp_check("stat_2d", stat=(lambda rep: np.corrcoef(rep, y)[0, 1], "mean"), seed=1).axes[
        0
    ]
    assert abs(points(ax, "Replicated")[0].mean()) < 0.3


def test_a_prior_only_fit_replicates_the_prior():
    prior = [bg.prior("normal(50, 1)", "Intercept"), bg.prior("constant(1)", "sigma")]
    fit = quick("y ~ 1", zoo.table(), prior=prior, sample_prior="only")
    curves = collection(fit.pp_check(seed=1).axes[0], "Replicated from the prior").get_segments()
    assert np.mean([c[c[:, 1].argmax(), 0] for c in curves]) == pytest.approx(50, abs=0.7)


@pytest.mark.parametrize("family", ["poisson", "negbinomial", "lognormal"])
def test_very_wide_priors_can_be_checked(family):
    fit = quick(
        "count1 ~ x", zoo.table(), family, prior=bg.prior("normal(0, 100)"), sample_prior="only"
    )
    for type in ("dens_overlay", "ecdf_overlay", "stat", "intervals"):
        ax = fit.pp_check(type, seed=1).axes[0]
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_right_censoring_gives_the_kaplan_meier_curve_by_default():
    data = {"t": [1, 2, 3, 4, 5.0], "c": [0, 1, 0, 0, 1]}
    ax = quick("t | cens(c) ~ 1", data, "exponential").pp_check().axes[0]
    x, y = line(ax, "Observed")
    steps = np.interp([0.9, 1.5, 2.5, 3.5, 4.5], x, y)
    np.testing.assert_allclose(steps, [1, 0.8, 0.8, 0.8 * 2 / 3, 0.8 / 3])
    assert x.max() == 5
    np.testing.assert_allclose(line(ax, "Right-censored"), [[2, 5], [0.8, 0.8 / 3]])


def test_left_censoring_mirrors_kaplan_meier():
    rng = np.random.default_rng(1)
    y, limit = rng.normal(size=200), rng.normal(-0.5, 1, 200)
    seen, high = y > limit, np.maximum(y, limit)
    x, p = censored_cdf(np.where(seen, y, -np.inf), high)
    mirrored = stats.ecdf(stats.CensoredData(-y[seen], right=-limit[~seen])).sf
    at = np.linspace(-1, 2, 20)
    np.testing.assert_allclose(np.interp(at, x, p), mirrored.evaluate(-at), atol=1e-5)


def test_probability_within_an_interval_is_drawn_as_a_box():
    data = {"a": [1, 1, 2, 3.0], "b": [2, 2, 3, 4.0], "c": ["interval"] * 4}
    ax = quick("a | cens(c, b) ~ 1", data).pp_check("ecdf_overlay").axes[0]
    boxes = [box.get_bbox().extents for box in ax.patches]
    np.testing.assert_allclose(boxes, [[1, 0, 2, 0.5], [2, 0.5, 3, 0.75], [3, 0.75, 4, 1]])


@pytest.mark.parametrize("type", ["intervals", "scatter_avg"])
def test_a_censored_row_is_never_an_observed_point(type):
    ax, data = zoo.fit("weibull_cens").pp_check(type, 50).axes[0], zoo.table()
    for label, cens in (("Observed", "none"), ("At least", "right"), ("At most", "left")):
        np.testing.assert_array_equal(points(ax, label)[1], data.positive[data.cens == cens])
    ranges = np.array(collection(ax, "Within").get_segments())[:, :, 1]
    within = data.loc[data.cens == "interval", ["positive", "positive_end"]]
    np.testing.assert_array_equal(ranges, within)


def enlarged(fit, rows, draws):
    """A fit with its rows and draws repeated, which saves sampling a large one."""
    posterior, at = fit.posterior, np.arange(rows) % len(fit.data)
    repeated = {k: v[np.arange(draws) % posterior.size] for k, v in posterior.draws.items()}
    table = posterior.table.iloc[at]
    large = replace(posterior, table=table, design=posterior.design.take(at), draws=repeated)
    return replace(fit, data=table, source=table, posterior=large)


@pytest.mark.parametrize(("type", "ndraws"), [("dens_overlay", None), ("stat", 400)])
def test_100_000_rows_by_4_000_draws_need_little_memory(type, ndraws):
    fit = enlarged(zoo.fit("blocks"), 100_000, 4000)
    tracemalloc.start()
    try:
        fit.pp_check(type, ndraws)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # 400 whole replicates alone would take 320 MB.
    assert peak < 250e6


def test_a_seed_repeats_a_check():
    draw = [zoo.fit("gaussian").pp_check("stat_2d", 5, seed=seed).axes[0] for seed in (1, 1, 2)]
    first, again, other = (points(ax, "Replicated") for ax in draw)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("model", "type", "options", "message"),
    [
        ("gaussian", "dens_overlai", {}, "Did you mean 'dens_overlay'"),
        ("gaussian", None, {}, "no check None"),
        ("gaussian", "bars", {}, "counts or categories"),
        ("gaussian", "calibration", {}, "binary"),
        ("gaussian", "stat_grouped", {}, "needs a column"),
        ("gaussian", "stat", {"group": "ff"}, "no column 'ff'"),
        ("gaussian", "stat", {"group": ["f"]}, "name a column"),
        ("gaussian", "stat", {"group": "row"}, "72 values"),
        ("gaussian", "stat", {"stat": "maen"}, "Did you mean 'mean'"),
        ("gaussian", "stat", {"stat": np.sort}, "one number"),
        ("gaussian", "stat_2d", {"stat": "sd"}, "two statistics"),
        ("gaussian", "dens_overlay", {"stat": "sd"}, "does not take stat="),
        ("gaussian", "dens_overlay", {"ndraws": 0}, "ndraws"),
        ("gaussian", "intervals", {"prob": 2}, "between 0 and 1"),
        ("blocks", "loo_pit", {"re_formula": "~0"}, "fitted rows"),
        ("categorical", "stat", {}, "an order"),
        ("cumulative", "scatter_avg", {}, "have a mean"),
        ("weibull_cens", "stat", {}, "censored in rows"),
    ],
)
def test_bad_arguments_are_named(model, type, options, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        zoo.fit(model).pp_check(type, **options)


def test_a_latent_series_is_plotted_against_its_fitted_mean():
    fit = zoo.fit("latent_ar")
    x, _ = points(fit.plot("observed_expected").axes[0], "Observed")
    np.testing.assert_allclose(x, fit.fitted(autocor="conditional")["mean"])
