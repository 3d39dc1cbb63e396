"""The two ways to run a Stan program. An engine is a module with a `sample` function."""

import os
from importlib import import_module

from bayesglm.engines.run import Engine
from bayesglm.errors import EngineError, suggest

ENGINES = ("stanli", "cmdstan")


def engine_name(name: str | None) -> str:
    """`None` reads `BAYESGLM_ENGINE`, and else takes stanli."""
    chosen = str(name or os.environ.get("BAYESGLM_ENGINE") or ENGINES[0]).lower()
    if chosen not in ENGINES:
        raise EngineError(f"there is no engine {chosen!r}. {suggest(chosen, ENGINES, 'engines')}")
    return chosen


def get_engine(name: str | None) -> Engine:
    return import_module(f"{__name__}.{engine_name(name)}")
