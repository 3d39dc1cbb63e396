"""Time one tool on one case, in a new process with cold caches."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from arviz_stats.base import array_stats

from benchmarks import peers
from benchmarks.cases import SAME, Case

CHAINS = 4
# Everything but the coefficients, sds, correlations, autocorrelations and family parameters.
SKIP = r"^(r_|s_|z_|zs_|L_|Cor_|err|zerr|Intercept|lp__|lprior|disc$|\.|chain$|draw$)"


def measure(case: Case, tool: str, cap: float) -> dict[str, Any]:
    """Seconds for the first and second fit, and the second's least bulk ESS and coefficients."""
    formula = getattr(case, tool, SAME)
    if formula is None:
        return {"status": "not run"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.table().to_csv(folder / "data.csv", index=False)
        job = {
            "tool": tool,
            "formula": case.formula if formula == SAME else formula,
            "others": case.others,
            "family": case.family,
            "link": case.link,
            "cores": len(os.sched_getaffinity(0)),
            "data": str(folder / "data.csv"),
            "draws": str(folder / "draws.csv"),
            "skip": SKIP,
        }
        (folder / "job.json").write_text(json.dumps(job))
        status, seconds = run_worker(tool, folder, cap)
        result = {"status": status, **dict(zip(("first", "second"), seconds, strict=False))}
        if status == "ok":
            result |= quality(pd.read_csv(folder / "draws.csv"))
        return result


def run_worker(tool: str, folder: Path, cap: float) -> tuple[str, list[float]]:
    cold = {
        "BAYESGLM_BUILDS": str(folder / "builds"),
        "NUMBA_CACHE_DIR": str(folder / "numba"),
        "PYTENSOR_FLAGS": f"base_compiledir={folder / 'pytensor'}",
        "TMPDIR": str(folder),
    }
    log = folder / "log.txt"
    with log.open("w") as output:
        worker = subprocess.Popen(
            [*peers.command(tool), str(folder / "job.json")],
            env=os.environ | cold,
            stdout=output,
            stderr=output,
        )
    seconds: list[float] = []
    since = time.monotonic()
    try:
        while worker.poll() is None:
            time.sleep(0.25)
            *lines, _unfinished = log.read_text().split("\n")
            done = [float(line.split()[1]) for line in lines if line.startswith("seconds ")]
            if len(done) > len(seconds):
                seconds, since = done, time.monotonic()
            if time.monotonic() - since > cap:
                return "capped", seconds
    finally:
        if worker.poll() is None:
            _kill_tree(psutil.Process(worker.pid))
            worker.wait()
    if worker.returncode:
        print(log.read_text()[-1500:])
    return "failed" if worker.returncode else "ok", seconds


def _kill_tree(worker: psutil.Process) -> None:
    # brms starts each chain in a process group of its own. One left running slows later timings.
    for process in [worker, *worker.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def quality(draws: pd.DataFrame) -> dict[str, Any]:
    draws = draws.loc[:, draws.std() > 0]
    by_chain = draws.to_numpy().T.reshape(draws.shape[1], CHAINS, -1)
    slopes = draws.filter(regex="^b_")
    return {
        "ess": float(array_stats.ess(by_chain).min()),
        "rhat": float(array_stats.rhat(by_chain).max()),
        # Sorted by mean, because the tools name and order coefficients differently.
        "coefficients": sorted(zip(slopes.mean().round(6), slopes.std().round(6), strict=True)),
    }
