"""Which columns of a table are channels, and which one is the clock."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from farshore.data import numbers
from farshore.data.columns import known_text, read_numbers
from farshore.data.index import Rows
from farshore.modalities.series.clock import is_clock, mostly_rises, read_seconds
from farshore.modalities.series.recording import channel_key

TIME = re.compile(
    r"(elapsed|unix|epoch|utc|local|rel|relative)?(time|timestamp|date|datetime|seconds|millis|milliseconds)"
    r"(elapsed|utc)?(in)?([mun\u03bc]?s|sec|secs|seconds|min|millis|milliseconds)?"
)
_PERHAPS_TIME = re.compile(r"t|ts|t?[mun]?s|t?sec|.*(time|stamp|clock|elapsed).*")
_COUNTER = re.compile(r"index|idx|n|sample|sampleindex|frame|step|timestep|counter|unnamed0")


class Readings(NamedTuple):
    channels: dict[str, np.ndarray]
    times: np.ndarray | None
    texts: tuple[str, ...]
    """The columns that hold no numbers."""

    @property
    def values(self) -> np.ndarray:
        return np.column_stack(list(self.channels.values())) if self.channels else np.empty((0, 0))


def _decimal_mark(texts: list[np.ndarray]) -> str:
    """As all columns of text show it together, since `9,812` alone does not."""
    return numbers.decimal_mark(numbers.cell_readings(cell for cells in texts for cell in cells[:200])) or "."


def frame_columns(frame: pd.DataFrame, mark: str = "") -> dict[str, np.ndarray]:
    """As `split_columns` takes them. Arrow reads the numbers, which is faster for a long table."""
    texts = {name: known_text(cells).fillna("") for name, cells in frame.items() if cells.dtype.kind not in "fiubmM"}
    mark = mark or _decimal_mark([cells.iloc[:200].to_numpy(object) for cells in texts.values()])
    columns = {}
    for name, cells in frame.items():
        if cells.dtype.kind in "mM":
            columns[str(name)] = cells.to_numpy("timedelta64[ns]" if cells.dtype.kind == "m" else "datetime64[us]")
        elif name not in texts:
            columns[str(name)] = cells.to_numpy(np.float64, na_value=np.nan)
        else:
            values = read_numbers(texts[name], mark)
            columns[str(name)] = values if np.isfinite(values[:20]).any() else texts[name].to_numpy(object)
    return columns


def _numbers(cells: np.ndarray, mark: str) -> np.ndarray:
    if cells.dtype.kind != "O":
        return cells.astype(np.float64, copy=False)
    distinct = list(dict.fromkeys(cells))
    found = dict(zip(distinct, numbers.from_texts(distinct, mark), strict=True))
    return np.fromiter(map(found.__getitem__, cells), np.float64, len(cells))


def _times(cells: np.ndarray, mark: str) -> np.ndarray:
    """Numbers as they are, and dates or times of day in seconds."""
    if cells.dtype.kind in "mM":
        return (cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "s")
    if cells.dtype.kind != "O" or np.isfinite(_numbers(cells[:20], mark)).any():
        return _numbers(cells, mark)
    return read_seconds(cells.tolist())


def split_columns(
    columns: Mapping[str, np.ndarray], ignored: Collection[str] = (), one: Rows = slice(None)
) -> Readings:
    """From columns of numbers, of dates, or of strings with `""` for a missing one. Row counters are left out.

    In a table of several recordings, the rows of `one` show which columns rise with time.
    """
    channels: dict[str, np.ndarray] = {}
    clocks, texts, skipped = [], [], set(map(channel_key, ignored))
    mark = _decimal_mark([cells for cells in columns.values() if cells.dtype.kind == "O"])
    for place, (name, cells) in enumerate(columns.items()):
        if (key := channel_key(name)) in skipped:
            continue
        if TIME.fullmatch(key) or cells.dtype.kind in "mM":
            clocks.append(_times(cells, mark))
            continue
        values = _numbers(cells, mark)
        if _COUNTER.fullmatch(key) and len(values[one]) > 1 and np.mean(np.diff(values[one]) > 0) > 0.9:
            continue
        numeric, empty = np.isfinite(values).any(), cells.dtype.kind != "O" or not any(cells)
        if len(columns) > 1 and (place == 0 or _PERHAPS_TIME.fullmatch(key)):
            written = not (numeric or empty) and np.isfinite(_times(cells[:5], mark)).any()
            times = _times(cells, mark) if written else values
            if (place == 0 and is_clock(times[one])) or (_PERHAPS_TIME.fullmatch(key) and mostly_rises(times[one])):
                clocks.append(times)
                continue
        if numeric or (empty and not key.startswith("unnamed")):
            channels[name] = values
        elif not empty:
            texts.append(name)
    return Readings(channels, max(clocks, key=lambda times: len(np.unique(times)), default=None), tuple(texts))
