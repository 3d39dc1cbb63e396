"""The benchmark's time cap."""

import sys
from contextlib import suppress

import psutil

from benchmarks import measure, peers
from tests.engines.processes import has_ended, wait_until

# A tool that reports its first fit, then hangs with a chain in a process group of its own.
HUNG = """
import pathlib, subprocess, sys
sleep = [sys.executable, "-c", "import time; time.sleep(60)"]
chain = subprocess.Popen(sleep, start_new_session=True)
pathlib.Path(sys.argv[1]).write_text(str(chain.pid))
print("seconds 1.5", flush=True)
chain.wait()
"""


def test_a_capped_tool_leaves_no_chain_running(tmp_path, monkeypatch):
    monkeypatch.setattr(peers, "command", lambda tool: [sys.executable, "-c", HUNG])
    assert measure.run_worker("hung", tmp_path, cap=3) == ("capped", [1.5])
    with suppress(psutil.NoSuchProcess):
        chain = psutil.Process(int((tmp_path / "job.json").read_text()))
        wait_until(lambda: has_ended(chain), seconds=10)
