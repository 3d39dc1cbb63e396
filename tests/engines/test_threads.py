"""stanli crashes on any thread but the one that imported it, so no call may use it there."""

import subprocess
import sys

SCRIPT = """
from concurrent.futures import ThreadPoolExecutor

def work():
    import bayesglm as bg

    model = "Reaction ~ Days + (Days | Subject)", bg.datasets.load("sleepstudy")
    fit = bg.brm(*model, seed=1, cores=1)
    return bg.stancode(*model), fit.fixef().to_dict(), fit.marginal_likelihood(draws=300)

with ThreadPoolExecutor(1) as pool:
    elsewhere = pool.submit(work).result()
print(elsewhere == work())
"""


def test_a_thread_may_be_the_first_to_import_and_fit():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr
