"""Large models: their memory, their data, and the wait for them."""

import json
import time
from functools import partial

import numpy as np
import pytest

import bayesglm as bg
from bayesglm.engines import stanli
from bayesglm.engines.data import json_pieces
from bayesglm.inference import Settings, main_thread, progress, settings
from bayesglm.model.learn import ModelArguments, learn
from tests.engines import line


def test_data_written_in_pieces_read_back_to_the_last_bit():
    rng = np.random.default_rng(1)
    data = {"N": 3, "X": rng.normal(size=(30_000, 3)), "y": np.arange(70_000), "lb": -np.inf}
    read = json.loads("".join(json_pieces(data | {"none": np.empty((0, 2))})))
    assert read == {name: np.asarray(value).tolist() for name, value in data.items()} | {"none": []}


@pytest.mark.parametrize(
    "values",
    [
        np.array([[1.0, np.inf, 5e-324], [-np.inf, 1e300, np.nan]]).T,
        np.float32([0.1, 1e-30]),
        np.arange(6, dtype=np.int8)[::2],
        np.empty((2, 0)),
        np.empty((3, 0, 2)),
        2.0,
    ],
)
def test_awkward_data_keep_their_values_shapes_and_kinds(values):
    read = json.loads("".join(json_pieces({"x": values})))
    assert repr(read["x"]) == repr(np.asarray(values).tolist())


def test_a_large_program_is_loaded_only_in_a_child_and_gives_the_same_draws(monkeypatch):
    here = line.fit("stanli").as_draws_df()
    monkeypatch.setattr(main_thread, "_MOST_NUMBERS", 0)
    monkeypatch.setattr(stanli, "translate", lambda code: pytest.fail("loaded here"))
    assert line.fit("stanli").as_draws_df().equals(here)


def test_slow_iterations_run_in_a_child_and_give_the_same_draws(monkeypatch):
    here = line.fit("stanli").as_draws_df()
    monkeypatch.setattr(stanli, "_LONGEST_ITERATION", 0)
    monkeypatch.setattr("stanli.Model.sample", lambda *_, **__: pytest.fail("sampled here"))
    assert line.fit("stanli").as_draws_df().equals(here)


@pytest.mark.parametrize(
    "call", [bg.brm, partial(bg.stancode, as_run=True), partial(bg.standata, as_run=True)]
)
def test_data_count_at_their_peak_before_stan_runs(call, monkeypatch):
    monkeypatch.setattr(settings, "MAX_BYTES", 12 * 40 * 2 * 8)  # 12 times the design.
    monkeypatch.setattr(stanli, "works_here", lambda: pytest.fail("Stan ran"))
    with pytest.raises(bg.BayesGLMError, match=r"40 rows.*at the peak.*Use fewer rows"):
        call("y ~ x", line.data())


def test_a_million_rows_are_allowed_but_not_with_draws_of_7_gb():
    rng, rows = np.random.default_rng(1), 1_000_000
    data = {name: rng.normal(size=rows) for name in "yabcdef"} | {"g": np.arange(rows) % 10_000}
    formula = "y ~ a + b + c + d + e + f + (1 | g)"
    learned = learn(ModelArguments.of(formula, "gaussian", None, None, "weak", False, None), data)
    Settings().check_memory(learned.spec, learned.design)
    with pytest.raises(bg.BayesGLMError, match="Keep fewer draws"):
        Settings(draws=22_000).check_memory(learned.spec, learned.design)


@pytest.mark.parametrize("total", [0, 10])
def test_a_bar_appears_after_a_while_though_nothing_reports(total, monkeypatch, capsys):
    monkeypatch.setattr(progress, "is_watched", lambda: True)
    monkeypatch.setattr(progress, "_PATIENCE", 0.3)
    with progress.progress_bar(total, "Waiting", None):
        assert capsys.readouterr().err == ""
        time.sleep(1)
        assert "Waiting: " in capsys.readouterr().err
