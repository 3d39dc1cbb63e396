"""A progress bar that appears only when the work is long enough to need one."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 2.0


@contextmanager
def progress_bar(
    total: int, label: str, wanted: bool | None
) -> Iterator[Callable[[int], None] | None]:
    """Gives a function that takes the count done so far, or None if no bar is to be shown."""
    notebook = "ipykernel" in sys.modules
    watched = notebook or bool(sys.stderr and sys.stderr.isatty())
    in_front = threading.current_thread() is threading.main_thread()
    if not (wanted or (wanted is None and watched and in_front)):
        yield None
        return
    from tqdm import tqdm

    with tqdm(
        total=total,
        desc=label,
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
        delay=0 if wanted else _PATIENCE,
        leave=bool(wanted),
        ncols=80,
        # A notebook shows standard error on red, like a fault.
        file=sys.stdout if notebook else None,
    ) as bar:

        def report(done: int) -> None:
            bar.update(done - bar.n)

        yield report
