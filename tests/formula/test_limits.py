"""Past a limit the refusal is quick and needs little memory."""

import json
import os
import subprocess
import sys

import pytest

import bayesglm as bg

MANY = [f"v{k}" for k in range(30)]
CASES = {
    "length": ("y ~ " + "v1 + " * 30_000 + "v2", {}, "100,000 characters"),
    "brackets": ("y ~ " + "(" * 5000 + "v1" + ")" * 5000, {}, "nested more than 50"),
    "signs": ("y ~ " + "-" * 5000 + "v1", {}, "nested more than 50"),
    "chain": ("y ~ " + ":".join(["v1"] * 20_000), {}, "nested more than 50"),
    "power": (f"y ~ ({' + '.join(MANY)})^20", {}, "5,000 terms"),
    "product": ("y ~ " + "*".join(MANY), {}, "5,000 terms"),
    "repeated crossing": (f"y ~ ({'*'.join(MANY[:9])})^500", {}, "5,000 terms"),
    "columns": ("y ~ factor(id) * factor(g)", {}, "5,000 columns"),
    "cells": ("y ~ factor(g)", {}, "250,000,000 cells"),
    "basis": ("y ~ poly(v1, 1000000)", {}, "from 1 to 200"),
    "smooths": ("y ~ s(v1, by = factor(g))", {}, "5,000 columns"),
    "group effects": ("y ~ (factor(g %% 60) | g)", {}, "the limit is 50"),
    "categories": ("id ~ v1", {"family": "categorical"}, "2 to 100 categories"),
    "draws": ("y ~ v1", {"draws": 10**9}, "Keep fewer draws"),
}
_SCRIPT = """
import json, resource, sys
import numpy as np, pandas as pd
import bayesglm as bg

brm, n = bg.brm, 100_000
data = pd.DataFrame(np.random.default_rng(1).normal(size=(n, 30))).add_prefix("v")
data = data.assign(y=data.pop("v29"), v29=1.0, id=np.arange(n), g=np.arange(n) % 4000)
with open("/proc/self/statm") as file:
    cap = int(file.read().split()[0]) * resource.getpagesize() + 500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
outcomes = {}
for name, (formula, options, _) in json.load(sys.stdin).items():
    try:
        outcomes[name] = repr(brm(formula, data, **options))
    except bg.BayesGLMError as error:
        outcomes[name] = str(error)
print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def outcomes():
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    run = subprocess.run(
        [sys.executable, "-c", _SCRIPT],
        input=json.dumps(CASES),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", CASES)
def test_a_model_past_a_limit_is_refused_under_a_cap(name, outcomes):
    assert CASES[name][2] in outcomes[name]


def test_too_many_group_terms_are_refused():
    data = {name: [1, 2] for name in ("y", *MANY)}
    with pytest.raises(bg.FormulaError, match="more than 500 group terms"):
        bg.default_prior(f"y ~ (1 | {'*'.join(MANY[:10])})", data)
