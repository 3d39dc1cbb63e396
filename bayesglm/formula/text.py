"""Recognise numbers and dates that are held as text, so that they never become a factor."""

import re

import numpy as np
import pandas as pd

from bayesglm.errors import DataError, listed, rows
from bayesglm.formula.values import Factor

_CLEAN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DRESSED = re.compile(
    r"[<>~(]?\s?[-+\u2212]?[$€£¥]?\s?[-+]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s?[%$€£¥]?[-)]?"
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\W\d_]{1,4}")
_DATE = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{1,4}([ T].*)?")
# A few whole numbers, dates or doses, each repeated, are how people write the codes of a factor.
_MOST_CODES = 12


def check_is_not_numbers(name: str, factor: Factor, index: pd.Index) -> None:
    """Refuse a text predictor whose values are mostly numbers or dates."""
    levels = factor.observed()
    few = len(levels) <= min(_MOST_CODES, len(index) / 2)
    if few and all(level.isdecimal() for level in levels):
        return
    patterns = (_DRESSED,) if few else (_DRESSED, _WITH_UNIT, _DATE)
    numeric = np.array([any(p.fullmatch(v) for p in patterns) for v in factor.levels])
    if numeric[factor.codes].mean() > 0.5:
        raise not_numbers(name, factor, index, f" If they are categories, write factor({name}).")


def not_numbers(name: str, factor: Factor, index: pd.Index, otherwise: str = "") -> DataError:
    """The error for text where numbers belong, naming the values that are in the way."""
    odd = np.array([not _CLEAN.fullmatch(level) for level in factor.levels])[factor.codes]
    values = list(dict.fromkeys(factor.labels[odd]))
    if not values:
        return DataError(
            f"{name!r} holds numbers as text, such as {listed(factor.observed()[:3])}. "
            f"Convert it with pd.to_numeric.{otherwise}"
        )
    if all(_DATE.fullmatch(value) for value in values):
        remedy = "Convert dates with pd.to_datetime."
    elif any(_DRESSED.fullmatch(value) or _WITH_UNIT.fullmatch(value) for value in values):
        remedy = (
            "Read the file with decimal= or thousands= if it has commas in numbers, "
            "or remove the symbols and convert with pd.to_numeric."
        )
    else:
        remedy = "If these mark missing values, read the file with na_values=; else correct them."
    return DataError(
        f"{name!r} is text, not numbers: it has {listed(values)} in {rows(index[odd])}. "
        f"{remedy}{otherwise}"
    )
