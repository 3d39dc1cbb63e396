"""Tables as plain values and NumPy arrays, with their dtypes and any index."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from bayesglm.storage.container import Record

# Labels that JSON lacks: the type, its text, and the way back. Subclasses come first.
_LABELS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "missing": (type(pd.NA), str, lambda _: pd.NA),
    "datetime": (datetime, str, pd.Timestamp),
    "date": (date, str, date.fromisoformat),
    "time": (time, str, time.fromisoformat),
    "timedelta": (timedelta, lambda value: pd.Timedelta(value).isoformat(), pd.Timedelta),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "text": (object, str, str),
}


def from_table(table: pd.DataFrame) -> Record:
    columns = [[name, from_values(column)] for name, column in table.items()]
    return {"index": from_index(table.index), "columns": columns}


def to_table(record: Record) -> pd.DataFrame:
    columns = {name: to_values(values).array for name, values in record["columns"]}
    return pd.DataFrame(columns, index=to_index(record["index"]))


def from_index(index: pd.Index) -> Record:
    record: Record = {"names": [_from_label(name) for name in index.names]}
    if isinstance(index, pd.MultiIndex):
        return record | {"levels": list(map(from_index, index.levels)), "codes": list(index.codes)}
    if isinstance(index, pd.RangeIndex):
        return record | {"range": [index.start, index.stop, index.step]}
    regular = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    return record | {"values": from_values(index), "freq": index.freqstr if regular else None}


def to_index(record: Record) -> pd.Index:
    names = [_to_label(name) for name in record["names"]]
    if "levels" in record:
        return pd.MultiIndex(list(map(to_index, record["levels"])), record["codes"], names=names)
    if "range" in record:
        return pd.RangeIndex(*record["range"], name=names[0])
    index = to_values(record["values"]).set_names(names)
    try:
        return type(index)(index, freq=record["freq"]) if record["freq"] else index
    except ValueError:  # A custom calendar's name does not say which days it skips.
        return index


def from_values(given: pd.Series | pd.Index) -> Record:
    values, dtype = given.array, given.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        return {"array": given.to_numpy()}
    if isinstance(dtype, pd.CategoricalDtype):
        categories = from_values(dtype.categories)
        return {"categories": categories, "codes": values.codes, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.IntervalDtype):
        left, right = from_values(values.left), from_values(values.right)
        return {"left": left, "right": right, "closed": dtype.closed}
    if isinstance(dtype, pd.DatetimeTZDtype):
        zone = str(dtype.tz).removeprefix("tzfile('").removesuffix("')")
        return {"utc": values.tz_convert(None).to_numpy(), "zone": zone}
    if isinstance(dtype, pd.PeriodDtype):
        return {"periods": values.asi8, "dtype": str(dtype)}
    name = "object" if isinstance(dtype, np.dtype) else str(dtype)
    if name == "object":  # 1, 1.0 and True are different labels, which factorize would merge.
        return {"labels": list(map(_from_label, given)), "dtype": name}
    if dtype.kind in "biuf":
        filled = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return {"array": filled, "missing": values.isna(), "dtype": name}
    codes, labels = values.factorize()
    return {"labels": list(map(_from_label, labels.tolist())), "codes": codes, "dtype": name}


def to_values(record: Record) -> pd.Index:
    match record:
        case {"array": array, "missing": missing, "dtype": dtype}:
            values = pd.array(array, dtype=dtype)
            values[missing] = None
            return pd.Index(values)
        case {"array": array}:
            return pd.Index(array)
        case {"categories": categories, "codes": codes, "ordered": ordered}:
            return pd.Index(pd.Categorical.from_codes(codes, to_values(categories), ordered))
        case {"left": left, "right": right, "closed": closed}:
            return pd.IntervalIndex.from_arrays(to_values(left), to_values(right), closed)
        case {"utc": utc, "zone": zone}:
            return pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone)
        case {"periods": periods, "dtype": dtype}:
            return pd.Index(pd.arrays.PeriodArray(periods, pd.api.types.pandas_dtype(dtype)))
    labels = pd.Index(list(map(_to_label, record["labels"])), dtype=object, tupleize_cols=False)
    if "codes" not in record:
        return labels
    return pd.Index(labels.astype(record["dtype"]).array.take(record["codes"], allow_fill=True))


def _from_label(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(map(_from_label, value))
    return next({tag: text(value)} for tag, (t, text, _) in _LABELS.items() if isinstance(value, t))


def _to_label(value: Any) -> Any:
    if isinstance(value, dict):
        [(tag, text)] = value.items()
        return _LABELS[tag][2](text)
    return tuple(map(_to_label, value)) if isinstance(value, list) else value
