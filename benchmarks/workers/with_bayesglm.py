"""Fit one job twice with bayesglm. Prints each fit's seconds and saves the second's draws."""

import json
import re
import sys
import time
from pathlib import Path

import pandas as pd

import bayesglm as bg

job = json.loads(Path(sys.argv[1]).read_text())
data = pd.read_csv(job["data"])
is_laplace = job["tool"] == "laplace"
for seed in (1, 2):
    start = time.perf_counter()
    fit = bg.brm(
        bg.bf(job["formula"], *job["others"]),
        data,
        job["family"],
        link=job["link"],
        engine="stanli" if is_laplace else job["tool"],
        algorithm="laplace" if is_laplace else "sampling",
        cores=job["cores"],
        seed=seed,
    )
    print("seconds", time.perf_counter() - start, flush=True)

draws = fit.as_draws_df()
draws[[name for name in draws if not re.search(job["skip"], name)]].to_csv(
    job["draws"], index=False
)
