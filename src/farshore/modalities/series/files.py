"""One recording from one file or array."""

import csv
import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.columns import MISSING
from farshore.data.encoding import open_text
from farshore.data.formats import read_sheet
from farshore.data.items import as_array, cause
from farshore.data.parts import suffix
from farshore.errors import UsageError
from farshore.modalities.series.recording import Recording, is_clock, make_recording, split_columns

TEXTS = (".csv", ".tsv", ".tab", ".txt")
SUFFIXES = (".npy", *TEXTS, ".parquet", ".pq", ".xlsx")
_HEAD_LINES = 60
_MAPPED_BYTES = 2**24
"""A larger npy file stays on disk, and its windows are read when they are needed."""
_COMMENT = re.compile(r"#.*[\s,;:=]\d[\d.]*(?![^\s,;])")
"""NumPy starts a header with the same mark, but no number stands alone in one."""
_READING = re.compile(r"[-+]?[.,]?\d[-+\d.,:eETZ/ ]*")


def _cells(line: str, separator: str) -> list[str]:
    return (
        line.split() if separator == " " else [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    )


def _dialect(path: Path) -> dict[str, Any]:
    """Arguments of `read_csv`. Loggers often write no header, or notes and a row of units around it.

    Of the rows that are as wide as the later ones, the header is the fullest one before any has a number.
    """
    with open_text(path) as file:
        head = [line.strip("\r\n") for line in islice(iter(lambda: file.readline(2**16), ""), _HEAD_LINES)]
    lines = {number: line for number, line in enumerate(head) if line.strip(" \t,;") and not _COMMENT.match(line)}
    if not lines:
        raise UsageError("The file is empty.")
    later = list(lines.values())[len(lines) // 2 :]
    separator = next((each for each in "\t;|," if 2 * sum(each in line for line in later) > len(later)), " ")
    first = next(iter(lines.values()))
    if "," not in first and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in later):
        separator = ";"  # One channel, with decimal commas.
    rows = {number: _cells(line, separator) for number, line in lines.items()}
    width = Counter(map(len, list(rows.values())[len(rows) // 2 :])).most_common(1)[0][0]
    trailing = separator != " " and all(line.rstrip(" ").endswith(separator) for line in later)
    rows = {number: cells for number, cells in rows.items() if len(cells) >= width - trailing}
    numbered = [str(place) for place in range(width)]
    by_pandas = rows.get(0) in (numbered, ["", *numbered[:-1]])
    readings = (number for number, cells in rows.items() if number >= by_pandas and any(map(_READING.fullmatch, cells)))
    start = next(readings, len(head))
    above = {number: cells for number, cells in rows.items() if number < start and not set(cells) <= set(MISSING)}
    header = max(above.values(), key=lambda cells: sum(map(bool, cells)), default=numbered[: width - trailing])
    names = [name.lstrip("# ") or f"Unnamed: {place}" for place, name in enumerate([*header, ""][:width])]
    return {
        "sep": r"\s+" if separator == " " else separator,
        "decimal": "," if separator != "," and any(re.search(r"\d,\d", line) for line in later) else ".",
        "names": names,
        "skiprows": max(above) + 1 if above else min(rows),
    }


def column_names(path: str) -> list[str]:
    """Of a table; none if it cannot be read."""
    try:
        return _dialect(Path(path))["names"] if suffix(path) in TEXTS else list(read_sheet(Path(path), ()).frame)
    except (UsageError, csv.Error):
        return []


def read_frame(path: Path) -> pd.DataFrame:
    if suffix(path.name) not in TEXTS:
        return read_sheet(path, ()).frame
    dialect = _dialect(path)
    with open_text(path) as file:
        return pd.read_csv(file, na_values=MISSING, skipinitialspace=True, low_memory=False, **dialect).reset_index(
            drop=True
        )


def from_frame(frame: pd.DataFrame, ignored: Collection[str]) -> Recording:
    """Last rows without any number, such as bare separators or a footer, are no readings."""
    channels, times, texts = split_columns(frame, ignored)
    values = channels.to_numpy(np.float64)
    has_number = np.isfinite(values).any(1) | (np.isfinite(times) if times is not None and values.size else False)
    rows = slice(np.flatnonzero(has_number)[-1] + 1 if has_number.any() else None)
    named = not all(name.isdigit() for name in channels)
    recording = make_recording(values[rows], list(channels) if named else (), None if times is None else times[rows])
    return replace(recording, unused=texts)


def from_array(values: np.ndarray) -> Recording:
    if values.dtype.names:
        return from_frame(pd.DataFrame(values), ())
    if values.dtype.kind not in "fiub" or values.ndim not in (1, 2):
        raise UsageError(f"It is an array of {values.dtype} with the shape {values.shape}, not numbers as (T, C).")
    values = values[:, None] if values.ndim == 1 else values
    if values.shape[1] > 1 and is_clock(values[:, 0]):
        return make_recording(values[:, 1:], times=values[:, 0].astype(np.float64))
    return make_recording(values)


def read_recording(source: Any, ignored: Collection[str] = ()) -> Recording:
    """From a path, a DataFrame or an array. The columns called `ignored` are no channels."""
    try:
        if isinstance(source, pd.DataFrame):
            return from_frame(source, ignored)
        if not isinstance(source, str | os.PathLike):
            return from_array(as_array(source))
        if suffix(os.fspath(source)) != ".npy":
            return from_frame(read_frame(Path(source)), ignored)
        return from_array(np.load(source, mmap_mode="r" if os.path.getsize(source) > _MAPPED_BYTES else None))
    except UsageError:
        raise
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise UsageError(f"It is damaged, cut short or no recording: {cause(error)}.") from None
