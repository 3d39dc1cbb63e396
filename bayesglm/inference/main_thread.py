"""Run Stan on a main thread, in a child process if this thread is not one.

stanli makes its autodiff stack only for the thread that loaded it. On any other, such as those of
a ThreadPoolExecutor or a Dask worker, a gradient that needs the stack crashes the interpreter.
`multiprocessing` would not do here: Dask's workers may not use it, and it reruns the user's script.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from bayesglm.errors import EngineError

# Each idle child, with the environment that it was started in.
_idle: list[tuple[subprocess.Popen[bytes], dict[str, str]]] = []


def on_main_thread[T](task: Callable[[], T]) -> T:
    """The result of a task that can be pickled. Children are slow to start, so are reused."""
    if threading.current_thread() is threading.main_thread():
        return task()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    request, child = pickle.dumps(task), _child(environment)
    assert child.stdin and child.stdout
    try:
        child.stdin.write(request)
        child.stdin.flush()
        result, error = pickle.load(child.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        child.kill()
        child.communicate()
        raise EngineError(
            f"the process that ran Stan stopped with status {child.returncode}. If memory ran "
            "out, run fewer fits at once."
        ) from None
    _idle.append((child, environment))
    if error:
        raise error
    return result


def _child(environment: dict[str, str]) -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while True:
            child, its_environment = _idle.pop()
            if child.poll() is None and its_environment == environment:
                return child
            _stop(child)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
    )


if hasattr(os, "register_at_fork"):  # A forked process must not share its parent's children.
    os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop()[0])


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Closing its input lets a child remove its temporary files as it ends."""
    with suppress(subprocess.TimeoutExpired):
        child.communicate(timeout=3)
    child.kill()
    child.wait()


def serve() -> None:
    """In the child: run each task from standard input, until the parent closes it."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever is printed must not land among the replies.
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt), replies:
        while True:
            task = pickle.load(sys.stdin.buffer)
            reply: tuple[object, Exception | None]
            try:
                reply = task(), None
            except Exception as error:
                reply = None, error
            pickle.dump(reply, replies)
            replies.flush()
