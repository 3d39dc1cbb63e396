"""Example data sets."""

from pathlib import Path

import pandas as pd


def load(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv")
