"""Install the peers, each in an environment of its own, and say how to start each tool."""

import os
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).parent
ENVS = Path(os.environ.get("BAYESGLM_PEERS", HERE / ".envs"))
R, BAMBI = ENVS / "renv", ENVS / "bambi"
R_PACKAGES = ("r-brms", "r-cmdstanr", "r-rstanarm", "r-jsonlite", "cmdstan")
IN_R = ["micromamba", "run", "--prefix", str(R)]
PEERS = ("brms", "rstanarm", "bambi")
ENGINES = ("stanli", "cmdstan")


def install() -> None:
    """Needs `micromamba` on the path. Does nothing for an environment that is already there."""
    if not R.exists():
        create = ["micromamba", "create", "-y", "-p", str(R), "-c", "conda-forge", *R_PACKAGES]
        subprocess.run(create, check=True)
    cmdstan = R / "bin/cmdstan"
    local = cmdstan / "make/local"
    if "PRECOMPILED_HEADERS=false" in (settings := local.read_text()):
        # A precompiled header halves brms's wait for the compiler.
        local.unlink()  # It may be a hard link into the package cache.
        local.write_text(settings.replace("HEADERS=false", "HEADERS=true"))
        example = "examples/bernoulli/bernoulli"
        subprocess.run([*IN_R, "make", "-j2", "-C", str(cmdstan), example], check=True)
    if not BAMBI.exists():
        venv.create(BAMBI, with_pip=True)
        subprocess.run([BAMBI / "bin/pip", "install", "bambi", "nutpie"], check=True)


def command(tool: str) -> list[str]:
    """The worker that takes a job file as its last argument."""
    if tool in ENGINES:
        return [sys.executable, str(HERE / "workers/with_bayesglm.py")]
    if tool == "bambi":
        return [str(BAMBI / "bin/python"), str(HERE / "workers/with_bambi.py")]
    return [*IN_R, "Rscript", str(HERE / "workers/peer.R")]
