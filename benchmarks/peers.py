"""Install the peers, each in an environment of its own, and say how to start each tool."""

import os
import subprocess
import sys
import venv
from collections.abc import Collection
from pathlib import Path

HERE = Path(__file__).parent
ENVS = Path(os.environ.get("BAYESGLM_PEERS", HERE / ".envs"))
R, BAMBI = ENVS / "renv", ENVS / "bambi"
R_PACKAGES = ("r-brms", "r-cmdstanr", "r-rstanarm", "r-jsonlite", "r-splines2", "cmdstan")
IN_R = ["micromamba", "run", "--prefix", str(R)]
PEERS = ("brms", "rstanarm", "bambi")
TMB, GPBOOST = ENVS / "tmb", ENVS / "gpboost"
POINT_ESTIMATES = ("lme4", "glmmTMB", "gpboost")
ENGINES = ("stanli", "cmdstan")
# Each way to run bayesglm: on an engine, or with `algorithm="laplace"`.
OURS = (*ENGINES, "laplace")


def install() -> None:
    """Needs `micromamba` on the path. Does nothing for an environment that is already there."""
    _conda_environment(R, *R_PACKAGES)
    cmdstan = R / "bin/cmdstan"
    local = cmdstan / "make/local"
    if "PRECOMPILED_HEADERS=false" in (settings := local.read_text()):
        # A precompiled header halves brms's wait for the compiler.
        local.unlink()  # It may be a hard link into the package cache.
        local.write_text(settings.replace("HEADERS=false", "HEADERS=true"))
        example = "examples/bernoulli/bernoulli"
        subprocess.run([*IN_R, "make", "-j2", "-C", str(cmdstan), example], check=True)
    _pip_environment(BAMBI, "bambi", "nutpie")


def install_point_estimates(tools: Collection[str] = POINT_ESTIMATES) -> None:
    """Likewise for those of `tools` that give point estimates."""
    if "lme4" in tools or "glmmTMB" in tools:
        _conda_environment(TMB, "r-glmmtmb", "r-lme4", "r-jsonlite")
    if "gpboost" in tools:
        _pip_environment(GPBOOST, "gpboost")


def _conda_environment(folder: Path, *packages: str) -> None:
    if not folder.exists():
        create = ["micromamba", "create", "-y", "-p", str(folder), "-c", "conda-forge", *packages]
        subprocess.run(create, check=True)


def _pip_environment(folder: Path, *packages: str) -> None:
    if not folder.exists():
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", *packages], check=True)


def command(tool: str) -> list[str]:
    """The worker that takes a job file as its last argument."""
    if tool == "pasted":
        return [sys.executable, str(HERE / "workers/pasted.py")]
    if tool == "brms_pasted":
        return [*IN_R, "Rscript", str(HERE / "workers/pasted.R")]
    if tool in OURS:
        return [sys.executable, str(HERE / "workers/with_bayesglm.py")]
    if tool == "bambi":
        return [str(BAMBI / "bin/python"), str(HERE / "workers/with_bambi.py")]
    if tool == "gpboost":
        return [str(GPBOOST / "bin/python"), str(HERE / "workers/with_gpboost.py")]
    if tool in POINT_ESTIMATES:
        return [str(TMB / "bin/Rscript"), str(HERE / "workers/point_estimate.R")]
    return [*IN_R, "Rscript", str(HERE / "workers/peer.R")]
