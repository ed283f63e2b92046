"""One recording from one file or array."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.columns import MISSING
from farshore.data.delimited import BLANKS, Delimited
from farshore.data.formats import read_sheet
from farshore.data.items import as_array, cause
from farshore.data.parts import suffix
from farshore.data.remarks import without_remarks
from farshore.errors import UsageError
from farshore.modalities.series.clock import is_clock
from farshore.modalities.series.columns import frame_columns, split_columns
from farshore.modalities.series.recording import Recording, make_recording

TEXTS = (".csv", ".tsv", ".tab", ".txt")
SUFFIXES = (".npy", *TEXTS, ".parquet", ".pq", ".xlsx")
_MAPPED_BYTES = 2**24
"""A larger npy file stays on disk, and its windows are read when they are needed."""
_COMMENT_MARKS = ("#", "%", "//")
_READING = re.compile(r"[-+]?[.,]?\d[-+\d.,:eETZ/ ]*")


def _uncommented(cells: list[str], delimiter: str) -> list[str]:
    """A header may start with a comment's mark, as NumPy's does, but no number stands alone in one."""
    if not cells[0].startswith(_COMMENT_MARKS):
        return cells
    if re.search(r"[\s,;:=]\d[\d.]*(?![^\s,;])", " ".join(cells)):
        return []
    first = cells[0].lstrip("#%/ ")
    return [first, *cells[1:]] if first or delimiter != BLANKS else cells[1:]


def _header(file: Delimited) -> tuple[list[str], int]:
    """The names of the columns, and the line where the readings start. Loggers write no header, or notes around it.

    Of the rows that are as wide as the later ones, the header is the fullest one before any has a number.
    """
    rows = {line: kept for line, cells in file.head if (kept := _uncommented(cells, file.delimiter))}
    if not rows:
        raise UsageError("The file is empty.")
    later = list(rows.values())[len(rows) // 2 :]
    width = Counter(map(len, later)).most_common(1)[0][0]
    trailing = width > 1 and not any(cells[-1] for cells in later)
    rows = {line: cells for line, cells in rows.items() if len(cells) >= width - trailing}
    numbered = [str(place) for place in range(width)]
    by_pandas = rows.get(1) in (numbered, ["", *numbered[:-1]])
    readings = (line for line, cells in rows.items() if line > by_pandas and any(map(_READING.fullmatch, cells)))
    start = next(readings, max(rows) + 1)
    above = {line: cells for line, cells in rows.items() if line < start and not set(cells) <= set(MISSING)}
    fitting = [cells for cells in above.values() if not any(cells[width:])] or list(above.values())
    header = max(fitting, key=lambda cells: sum(map(bool, cells)), default=numbered[: width - trailing])
    names = [name or f"Unnamed: {place}" for place, name in enumerate([*header, ""][:width])]
    unique = [f"{name}.{count}" if (count := names[:place].count(name)) else name for place, name in enumerate(names)]
    return unique, max(above) + 1 if above else min(rows)


def column_names(path: str, encoding: str | None = None) -> list[str]:
    """Of a table; none if it cannot be read."""
    try:
        if suffix(path) in TEXTS:
            return _header(Delimited(Path(path), encoding))[0]
        return list(read_sheet(Path(path), (), encoding=encoding).frame)
    except UsageError:
        return []


def read_columns(path: Path, encoding: str | None = None) -> dict[str, np.ndarray]:
    """Of a text file. A logger that starts again writes its header again, and a spreadsheet may end in totals."""
    file = Delimited(path, encoding)
    names, start = _header(file)
    columns = file.columns(start, names, _COMMENT_MARKS)
    if (first := columns[names[0]]).dtype.kind != "O" or names[0].isdigit():
        return columns
    rows = first != names[0]
    if len(first) > 1 and first[-1][:1].isalpha() and _READING.fullmatch(first[-2]):
        rows[-1] = False
    return {name: cells[rows] for name, cells in columns.items()}


def from_columns(columns: Mapping[str, np.ndarray], ignored: Collection[str] = ()) -> Recording:
    """Rows without any number, such as bare separators or a footer, are no readings.

    Where there is no clock, only the last ones are left out, since the others may stand for lost readings.
    """
    readings = split_columns(columns, ignored)
    values, times = readings.values, readings.times if readings.channels else None
    rows = np.isfinite(values).any(1)
    if times is not None and np.isfinite(times).any():
        rows |= np.isfinite(times)
    else:
        rows[: np.flatnonzero(rows).max(initial=len(rows) * (not rows.any()))] = True
    names = () if all(name.isdigit() for name in readings.channels) else list(readings.channels)
    return replace(make_recording(values[rows], names, None if times is None else times[rows]), unused=readings.texts)


def from_array(values: np.ndarray) -> Recording:
    if values.dtype.names:
        return from_columns(frame_columns(pd.DataFrame(values)))
    if values.dtype.kind not in "fiub" or values.ndim not in (1, 2):
        raise UsageError(f"It is an array of {values.dtype} with the shape {values.shape}, not numbers as (T, C).")
    values = values[:, None] if values.ndim == 1 else values
    if values.shape[1] > 1 and is_clock(values[:, 0]):
        return make_recording(values[:, 1:], times=values[:, 0].astype(np.float64))
    return make_recording(values)


def read_recording(source: Any, ignored: Collection[str] = (), encoding: str | None = None) -> Recording:
    """From a path, a DataFrame or an array. The columns called `ignored` are no channels."""
    try:
        if isinstance(source, pd.DataFrame):
            return from_columns(frame_columns(source), ignored)
        if not isinstance(source, str | os.PathLike):
            return from_array(as_array(source))
        if suffix(os.fspath(source)) in TEXTS:
            return from_columns(read_columns(Path(source), encoding), ignored)
        if suffix(os.fspath(source)) != ".npy":
            sheet, _ = without_remarks(read_sheet(Path(source), (), encoding=encoding), "")
            return from_columns(frame_columns(sheet.frame), ignored)
        return from_array(np.load(source, mmap_mode="r" if os.path.getsize(source) > _MAPPED_BYTES else None))
    except UsageError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(f"It is damaged, cut short or no recording: {cause(error)}.") from None
