"""Stan's NUTS in this process, with no compiler. Call it on the main thread only."""

import io
import re
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayesglm.engines.run import STATISTICS, Run, Samples
from bayesglm.errors import EngineError
from bayesglm.stan.program import Program

_REPORTS_PER_CHAIN = 100
_loaded: WeakKeyDictionary[Program, Any] = WeakKeyDictionary()


def _library() -> Any:
    # stanli works only on the thread that imports it, which must not be one that merely imports us.
    import stanli

    return stanli


@lru_cache(maxsize=64)
def _translate(code: str) -> str:
    return _library().stan_to_mir(code)


def load(program: Program) -> Any:
    """The program with its data, kept for as long as the program is."""
    if program not in _loaded:
        try:
            _loaded[program] = _library().Model(
                mir=_translate(program.bare_code), data=program.data
            )
        except RuntimeError as error:
            raise EngineError(f"Stan could not load the program: {error}") from None
    return _loaded[program]


def log_density(program: Program) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """The log density and its gradient at an unconstrained point: -inf and NaN if impossible."""
    model = load(program)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            value, gradient = model.log_prob_grad(point)
        except RuntimeError:
            value, gradient = np.nan, point
        if np.isfinite(value + gradient.sum()):
            return value, gradient
        return -np.inf, np.full(len(point), np.nan)

    return evaluate


def sample(program: Program, run: Run) -> Samples:
    model = load(program)
    report = run.report
    try:
        with redirect_stdout(_Reports(report)) if report else nullcontext():
            fit = model.sample(
                chains=run.chains,
                seed=run.seed,
                warmup=run.warmup,
                samples=run.draws * run.thin,
                thin=run.thin,
                delta=run.adapt_delta,
                max_depth=run.max_treedepth,
                inits=np.array([model.unconstrain(values) for values in run.inits]),
                parallel_chains=run.cores,
                metric=run.metric,
                step_size=run.step_size,
                adapt_engaged=run.warmup > 0,
                refresh=max(run.iterations // _REPORTS_PER_CHAIN, 1) if report else 0,
            )
    except (RuntimeError, ValueError) as error:
        raise EngineError(f"Stan could not sample: {error}") from None
    columns = enumerate(_library().SAMPLER_COLUMNS)
    statistics = {STATISTICS[name]: fit.sampler_stats[:, :, k] for k, name in columns}
    return Samples({name: fit.draws(name) for name in program.parameters}, statistics)


class _Reports(io.TextIOBase):
    """Turns stanli's progress lines into calls, and passes on what other threads print."""

    def __init__(self, report: Callable[[int], None]) -> None:
        self.report, self.stdout, self.thread = report, sys.stdout, threading.current_thread()
        self.done: dict[str, int] = {}

    def write(self, text: str) -> int:
        if threading.current_thread() is not self.thread:
            return self.stdout.write(text)
        if found := re.match(r"Chain \[(\d+)\] Iteration: *(\d+)", text):
            self.done[found[1]] = int(found[2])
            self.report(sum(self.done.values()))
        return len(text)
