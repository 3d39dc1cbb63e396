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
    watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not (
        wanted
        or (wanted is None and watched and threading.current_thread() is threading.main_thread())
    ):
        yield None
        return
    from tqdm import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(
        total=total, desc=label, bar_format=layout, delay=0 if wanted else _PATIENCE, ncols=80
    ) as bar:

        def report(done: int) -> None:
            bar.update(done - bar.n)

        yield report
