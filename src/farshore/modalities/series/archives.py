"""Files with one series in each row, as the UCR and UEA archives have them: numbers with a label, or `.ts`."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from farshore.data import numbers
from farshore.data.columns import cell_text
from farshore.data.delimited import Delimited
from farshore.data.encoding import read_text
from farshore.errors import UsageError

Row = tuple[int, str, np.ndarray]
"""A series' line, its label and its values, (T, C)."""

SUFFIXES = (".ts", ".tsv", ".txt", ".csv")
"""An archive ships one split in several formats, of which the first counts."""
_ARCHIVE_NAME = re.compile(r".+_(TRAIN|TEST)")
_ONLY_NUMBERS = re.compile(rb"\W*[-+\d.,;eE \t\"NAna?]+")
_SHORTEST, _SHORTEST_UNNAMED = 8, 24


def _as_numbers(cells: list[str], mark: str = ".") -> np.ndarray:
    try:
        return np.array([cell.replace(mark, ".") or "nan" for cell in cells], np.float64)
    except ValueError:
        return numbers.from_texts((cell.strip() for cell in cells), mark)


def _padded(rows: list[np.ndarray]) -> np.ndarray:
    longest = max(map(len, rows))
    return np.array([np.pad(row, (0, longest - len(row)), constant_values=np.nan) for row in rows])


def _roughness(values: np.ndarray, axis: int) -> float:
    """The mean square of the steps along an axis, over twice the variance: 1 for noise, and near 0 for a curve."""
    known = np.ma.masked_invalid(values)
    return float(np.ma.filled(np.ma.mean(np.diff(known, axis=axis) ** 2) / (2 * known.var(axis).mean()), 1))


def _label_place(file: Delimited) -> int | None:
    """The first or else the last column, if it holds a few whole numbers and the others hold a series."""
    table = _padded([_as_numbers(cells, file.decimal_mark) for _, cells in file.head])
    named = bool(_ARCHIVE_NAME.fullmatch(file.path.stem))
    if table.shape[1] <= (_SHORTEST if named else _SHORTEST_UNNAMED):
        return None
    for place in (0, -1):
        labels, series = table[:, place], np.delete(table, place, 1)
        if (labels == np.round(labels)).all() and (len(labels) < 4 or len(set(labels)) < len(labels) or named):
            along, across = _roughness(series, 1), _roughness(series, 0) if len(series) > 1 else 1
            if along < min(0.5, across) or (named and across > 0.2):
                return place
    return None


def holds_rows(path: Path) -> bool:
    """Most files are told from their first bytes."""
    try:
        with path.open("rb") as file:
            head = file.read(2**16).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe\r\n")
        if path.suffix.lower() == ".ts":
            return bool(re.search(rb"(?im)^@(problemname|data)\b", head))
        first = (head.splitlines() or [b""])[0]
        wide = len(re.findall(rb"[,;\s]+", first)) >= _SHORTEST
        return wide and bool(_ONLY_NUMBERS.fullmatch(first)) and _label_place(Delimited(path)) is not None
    except (OSError, UsageError):  # The reader that gets the file names the cause.
        return False


def _number_rows(path: Path) -> Iterator[Row]:
    file = Delimited(path)
    place, mark = _label_place(file) or 0, file.decimal_mark
    for line, cells in file.records():
        if any(map(str.strip, cells)) and cells != list(map(str, range(len(cells)))):  # That is pandas' header.
            values = _as_numbers(cells, mark)
            yield line, cell_text(values[place]), np.delete(values, place)[:, None]


def _ts_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    """Colons part the channels and the label, and commas the readings. Timestamps are passed over."""
    labeled = started = False
    for line, text in enumerate(map(str.strip, read_text(path, encoding=encoding).split("\n")), 1):
        if not started:
            labeled |= bool(re.match(r"(?i)@(class|target)label\s+true", text))
            started = text.lower() == "@data"
        elif text and not text.startswith(("#", "%")):
            channels = re.sub(r"\([^()]*,([^(),]*)\)", r"\1", text).split(":")
            label = channels.pop().strip() if labeled and len(channels) > 1 else ""
            yield line, label, _padded([_as_numbers(channel.split(",")) for channel in channels]).T


def read_rows(path: Path, encoding: str | None = None) -> list[Row]:
    """Missing values at the end of a row only fill it up to the longest."""
    rows = _ts_rows(path, encoding) if path.suffix.lower() == ".ts" else _number_rows(path)
    found = [(line, label, values[: _length(values)]) for line, label, values in rows]
    if not found:
        raise UsageError(f"{path} holds no series. Write one on each line after @data.")
    return found


def _length(values: np.ndarray) -> int:
    return int(np.flatnonzero(np.isfinite(values).any(1)).max(initial=-1)) + 1
