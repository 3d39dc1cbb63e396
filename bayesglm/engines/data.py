"""Stan's data as JSON, which is the only form that both engines take."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import orjson

# Text takes more memory than an array does, and nothing interrupts `dumps`.
_NUMBERS_AT_ONCE = 2**16


def json_pieces(data: Mapping[str, Any]) -> Iterator[str]:
    """Pieces of text that join to one JSON object. Every number keeps all its bits."""
    yield "{"
    for k, (name, value) in enumerate(data.items()):
        yield f'{"," if k else ""}"{name}":'
        yield from _array(np.asarray(value))
    yield "}"


def _array(values: np.ndarray) -> Iterator[str]:
    if values.size <= _NUMBERS_AT_ONCE:
        yield _text(values)
        return
    step = max(_NUMBERS_AT_ONCE // values[0].size, 1)
    for start in range(0, len(values), step):
        yield ("," if start else "[") + _text(values[start : start + step])[1:-1]
    yield "]"


def _text(values: np.ndarray) -> str:
    """orjson is 20 times as quick as `json`, but writes null where Stan needs Infinity or NaN."""
    numbers = np.asarray(values, np.result_type(values, np.int64), order="C")
    text = orjson.dumps(numbers[()], option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text.replace("null", "{}").format(*map(json.dumps, numbers[~np.isfinite(numbers)]))
