"""The program compiled by CmdStan, with a process for each chain.

cmdstanpy words the command and stanio, its companion, the data and the shapes. The processes are
started here, because cmdstanpy can neither stop its chains nor report their progress.
"""

import os
import re
import selectors
import signal
import subprocess
import tempfile
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import stanio
from cmdstanpy.cmdstan_args import SamplerArgs

from bayesglm.engines.builds import executable
from bayesglm.engines.run import STATISTICS, Run, Samples
from bayesglm.errors import EngineError
from bayesglm.stan.program import Program

_REPORTS_PER_CHAIN = 100
_DIGITS = 17  # Enough for every bit of a double.
_ITERATION = re.compile(rb"Iteration: *(\d+) */.*\n")


def sample(program: Program, run: Run) -> Samples:
    try:
        built = executable(program.bare_code, announce=run.report is not None)
        with tempfile.TemporaryDirectory(prefix="bayesglm-") as name:
            folder = Path(name)
            (folder / "data.json").write_text(stanio.dump_stan_json(program.data))
            with closing(_finished_chains(built, run, folder)) as finished:
                chains = {k: _read(folder / f"draws{k}.csv", program, run) for k in finished}
    except OSError as error:
        raise EngineError(
            f"CmdStan could not be run: {error}. It needs make, a C++ compiler, and room in two "
            "folders that the environment variables BAYESGLM_BUILDS and TMPDIR can move."
        ) from None
    columns = {name: np.stack([chains[k][name] for k in sorted(chains)]) for name in chains[1]}
    return Samples(
        {name: columns[name] for name in program.parameters},
        {ours: columns[stans] for stans, ours in STATISTICS.items()},
    )


def _arguments(run: Run, chain: int) -> list[str]:
    """Files are named from the run's folder, since CmdStan would split a path at a comma."""
    sampler = SamplerArgs(
        iter_warmup=run.warmup,
        iter_sampling=run.draws * run.thin,
        thin=run.thin,
        max_treedepth=run.max_treedepth,
        metric_type=run.metric,
        step_size=run.step_size,
        adapt_engaged=run.warmup > 0,
        adapt_delta=run.adapt_delta,
    )
    refresh = max(run.iterations // _REPORTS_PER_CHAIN, 1)
    shared = f"id={chain} random seed={run.seed} data file=data.json init=init{chain}.json"
    output = f"output file=draws{chain}.csv sig_figs={_DIGITS} refresh={refresh}"
    return sampler.compose(chain, [*shared.split(), *output.split()])


class _Chain:
    """A running chain, how far it has got, and what it has said since."""

    def __init__(self, built: Path, run: Run, number: int, folder: Path) -> None:
        self.number, self.done, self.said = number, 0, b""
        (folder / f"init{number}.json").write_text(stanio.dump_stan_json(run.inits[number - 1]))
        self.process = subprocess.Popen(
            [built, *_arguments(run, number)],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert self.process.stdout
        self.pipe = self.process.stdout

    def listen(self) -> bool:
        """Take in what the chain has printed. False once it has ended."""
        text = os.read(self.pipe.fileno(), 1 << 16)
        *earlier, self.said = _ITERATION.split(self.said[-4000:] + text)
        self.done = int(earlier[-1]) if earlier else self.done
        return bool(text)

    def raise_if_failed(self) -> None:
        if status := self.process.wait():
            # CmdStan begins by echoing its settings, of which the threads are the last.
            said = re.split(r"num_threads = .*", self.said.decode(errors="replace"))[-1].strip()
            ending = f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else ""
            raise EngineError(
                f"Stan could not sample: chain {self.number} {ending or 'failed'}.\n{said}".strip()
            )

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.pipe.close()


def _finished_chains(built: Path, run: Run, folder: Path) -> Generator[int]:
    """Run `run.cores` chains at a time, giving each one's number once its successor has begun."""
    waiting, started = deque(range(1, run.chains + 1)), list[_Chain]()
    with selectors.DefaultSelector() as running, ExitStack() as cleanup:

        def start_more() -> None:
            while waiting and len(running.get_map()) < run.cores:
                chain = _Chain(built, run, waiting.popleft(), folder)
                cleanup.callback(chain.stop)
                started.append(chain)
                running.register(chain.pipe, selectors.EVENT_READ, chain)

        start_more()
        while running.get_map():
            for key, _ in running.select():
                if not (chain := key.data).listen():
                    running.unregister(chain.pipe)
                    chain.raise_if_failed()
                    chain.stop()
                    start_more()
                    yield chain.number
            if run.report:
                run.report(sum(chain.done for chain in started))


def _read(file: Path, program: Program, run: Run) -> dict[str, np.ndarray]:
    """A chain's statistics and parameters, which open each line. The rest is not parsed."""
    with file.open(encoding="ascii", errors="replace") as text:
        lines = (line for line in text if not line.startswith("#") and line.endswith("\n"))
        variables = stanio.parse_header(next(lines, ""))
        wanted = {n: v for n, v in variables.items() if n in STATISTICS or n in program.parameters}
        width = max((variable.end_idx for variable in wanted.values()), default=0)
        rows = list(lines)
    file.unlink()
    if len(rows) != run.draws:
        raise EngineError(
            f"CmdStan wrote {len(rows)} of a chain's {run.draws} draws. Check that the disk "
            f"that holds {file.parents[1]} is not full, or set TMPDIR to another folder."
        )
    table = np.loadtxt(rows, delimiter=",", usecols=range(width), ndmin=2)
    # A parameter with no elements has no column.
    empty = {
        name: np.empty((run.draws, *np.shape(run.inits[0][name])))
        for name in program.parameters
        if name not in wanted
    }
    return empty | {name: variable.extract_reshape(table) for name, variable in wanted.items()}
