"""Example data sets. Each keeps its own licence, which `catalog` gives."""

import tomllib
from pathlib import Path

import pandas as pd

from bayesglm.errors import DataError, suggest

__all__ = ["catalog", "load"]

_HERE = Path(__file__).parent


def catalog() -> pd.DataFrame:
    """A row for each data set, under its name, with its `description`, `credit` and `licence`."""
    entries = tomllib.loads((_HERE / "catalog.toml").read_text(encoding="utf-8"))
    return pd.DataFrame.from_dict(entries, orient="index").rename_axis("name")


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a bundled data set. Nothing is downloaded.

    Parameters
    ----------
    name
        One of the names in `catalog()`, such as `"counts"` or `"sleepstudy"`.
    """
    names = catalog().index
    if str(name) not in names:
        raise DataError(f"there is no data set {name!r}. {suggest(str(name), names, 'data sets')}")
    return pd.read_csv(_HERE / "data" / f"{name}.csv")
