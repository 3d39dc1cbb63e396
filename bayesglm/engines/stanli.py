"""Stan's NUTS with no compiler. Call it only on a thread where `works_here()`."""

import io
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayesglm.engines.child import Tell, in_child, is_child
from bayesglm.engines.data import json_pieces
from bayesglm.engines.run import STATISTICS, IterationCounter, Run, Samples
from bayesglm.errors import EngineError
from bayesglm.stan.program import Program

# Ctrl-C is promised to act within two seconds, and stanli looks for it only between iterations.
_LONGEST_ITERATION = 1.5
_loaded: WeakKeyDictionary[Program, Any] = WeakKeyDictionary()
# Like Stan's autodiff stack, this stays with its thread, and survives only a fork by that thread.
_this_thread = threading.local()


class InvalidProgram(EngineError):
    """The code is not Stan. That is a fault in a template, so no fallback may hide it."""


class TooLarge(BaseException):
    """A program has more numbers than `loading_at_most` allows, so was not loaded.

    It is no `Exception`, since it must pass every handler on its way to whoever set the limit.
    """


@contextmanager
def loading_at_most(numbers: float) -> Iterator[None]:
    before, _this_thread.most_numbers = _most_numbers(), numbers
    try:
        yield
    finally:
        _this_thread.most_numbers = before


def _most_numbers() -> float:
    return getattr(_this_thread, "most_numbers", np.inf)


def works_here() -> bool:
    """Whether this thread loaded stanli. It does so now, if no thread has.

    Stan Math makes its autodiff stack as the library loads, for that thread alone. On any other, a
    gradient that needs the stack crashes Python. stanli cannot say which thread that was, so after
    someone else's import no thread is trusted.
    """
    _library()
    return hasattr(_this_thread, "loaded_stanli")


def _library() -> Any:
    if "stanli" not in sys.modules:
        _this_thread.loaded_stanli = True
    import stanli

    return stanli


@lru_cache(maxsize=64)
def translate(code: str) -> str:
    try:
        return _library().stan_to_mir(code)
    except RuntimeError as error:
        raise InvalidProgram(f"Stan could not translate the program: {error}") from None


def load(program: Program) -> Any:
    """The program with its data, kept for as long as the program is."""
    if program not in _loaded:
        if sum(map(np.size, program.data.values())) > _most_numbers():
            raise TooLarge
        data = "".join(json_pieces(program.data))
        try:
            _loaded[program] = _library().Model(mir=translate(program.bare_code), data=data)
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
        if math.isfinite(value + gradient.sum()):
            return value, gradient
        return -np.inf, np.full(len(point), np.nan)

    return evaluate


def sample(program: Program, run: Run) -> Samples:
    if is_child() or (_has_default_signals() and _has_short_iterations(program, run)):
        return _sample(program, run, run.report)
    return in_child(partial(_sample, program, replace(run, report=None)), run.report)


def _has_default_signals() -> bool:
    """While stanli samples, it takes any SIGINT for Ctrl-C, and loses what a handler raises."""
    handled = {number for number in signal.valid_signals() if callable(signal.getsignal(number))}
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return usual and handled == {signal.SIGINT}


def _has_short_iterations(program: Program, run: Run) -> bool:
    """An iteration takes up to 2^max_treedepth gradients. The draws do not depend on the answer."""
    density, point = log_density(program), np.zeros(load(program).n_unconstrained)
    for _ in range(3):  # The first may be slow, with cold caches.
        start = time.thread_time()
        density(point)
        if (time.thread_time() - start) * 2**run.max_treedepth < _LONGEST_ITERATION:
            return True
    return False


def _sample(program: Program, run: Run, report: Tell | None) -> Samples:
    model = load(program)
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
                inv_metric=run.inverse_metric,
                step_size=run.step_size,
                adapt_engaged=run.warmup > 0,
                refresh=run.refresh if report else 0,
            )
    except (RuntimeError, ValueError) as error:
        raise EngineError(f"Stan could not sample: {error}") from None
    columns = enumerate(_library().SAMPLER_COLUMNS)
    statistics = {STATISTICS[name]: fit.sampler_stats[:, :, k] for k, name in columns}
    metric = None if run.metric == "unit_e" else np.array(fit.inv_metric)
    return Samples({name: fit.draws(name) for name in program.parameters}, statistics, metric)


class _Reports(io.TextIOBase):
    """Turns stanli's progress lines into calls, and passes on what other threads print."""

    def __init__(self, report: Callable[[int], None]) -> None:
        self.counter = IterationCounter(report)
        self.stdout, self.thread = sys.stdout, threading.current_thread()

    def write(self, text: str) -> int:
        if threading.current_thread() is not self.thread:
            return self.stdout.write(text)
        self.counter.read(text)
        return len(text)
