"""Cells as text and as numbers."""

import datetime
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from farshore.data import numbers

MISSING = (
    *("", "?", "NA", "N/A", "n/a", "n.a.", "N.A.", "NaN", "nan", "NAN", "null", "NULL", "Null", "<NA>", "\\N", "NaT"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
NO_NUMBER = ("none", "na", "-", "--", "\u2013", "\u2014", ".", "missing", "unknown", "inf", "-inf", "infinity")
"""In lower case. Missing among numbers and dates, though each could be a category."""


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) or (isinstance(value, np.ndarray) and value.ndim == 1)


def cell_text(value: Any) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(value, str):
        return value
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if is_list(value):
        return json.dumps(list(map(cell_text, value)), ensure_ascii=False)
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with `""` for an empty cell."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype("str").fillna("").str.strip()
    if column.dtype.kind == "O":
        return pd.Series([cell_text(cell).strip() for cell in column], index=column.index, dtype="str")
    codes, values = pd.factorize(column)
    texts = pd.array([*(cell_text(value).strip() for value in values), ""], dtype="str")
    return pd.Series(texts.take(codes), index=column.index)


def known_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with NaN for an empty cell and for a word that means one."""
    texts = column if isinstance(column.dtype, pd.StringDtype) else as_text(column)
    cells = pc.utf8_trim_whitespace(pa.array(texts.array, pa.large_string()))  # pandas takes ten times as long.
    known = pc.if_else(pc.is_in(cells, pa.array(MISSING, pa.large_string())), None, cells)
    return pd.Series(pd.array(known, dtype="str"), column.index, name=column.name)


def read_numbers(cells: pd.Series, usual_mark: str = ".") -> np.ndarray:
    """Each cell as a finite number, or NaN. The cells together decide the decimal mark, or else it is the usual one."""
    codes, distinct = pd.factorize(as_text(cells))
    found = numbers.readings(pd.Series(distinct, dtype="str"))
    values = numbers.under(found, numbers.decimal_mark(found) or usual_mark)
    return np.where(np.isfinite(values), values, np.nan)[codes]
