"""Cells under a header, before any column has a meaning."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from farshore.data.limits import MAX_COLUMNS
from farshore.data.names import fold, tidy
from farshore.errors import UsageError

Record = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|average:?", re.IGNORECASE)
HEAD_ROWS = 60
CHUNK_CELLS = 200_000


@dataclass
class Sheet:
    """Columns are strings with `""` for an empty cell, or keep the types of a Parquet file or a DataFrame."""

    frame: pd.DataFrame
    lines: np.ndarray
    """Each row's number in its file."""
    faults: dict[int, str] = field(default_factory=dict)
    """What is wrong with the row of each number."""
    delimiter: str = ""
    total: int | None = None
    """The number of a last row of totals, which was left out."""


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
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header_row(head: list[Record], wanted: Collection[str]) -> int:
    """The first row that names a wanted column and is about as full as the table; else the first full row."""
    counts = [_filled(cells) for _, cells in head]
    usual = Counter(count for count in reversed(counts) if count).most_common(1)[0][0]
    named = [sum(fold(cell) in wanted for cell in set(cells) if len(cell) < 200) for _, cells in head]
    full = [row for row, count in enumerate(counts) if count > usual / 2 and count >= min(usual, 2)]
    first = next(row for row in full if counts[row] >= usual - 1)
    if named[first] and counts[first] >= usual:
        return first
    return max((row for row in full if named[row] and row <= first + 5), key=named.__getitem__, default=first)


def _column_names(header: Iterable[Any], where: object) -> list[str]:
    names = [tidy(cell_text(cell)) for cell in header]
    if len(names) > MAX_COLUMNS:
        raise UsageError(f"{where} is past the limit of {MAX_COLUMNS:,} columns. Use svmlight files for such data.")
    for name, count in Counter(names).items():
        if name and count > 1:
            raise UsageError(f"{where} has {count} columns called '{name}'. Rename or remove all but one.")
    return [name or f"Unnamed: {place}" for place, name in enumerate(names)]


def _chunks(records: Iterable[Record], width: int, faults: dict[int, str]) -> Iterator[tuple[list[int], list[str]]]:
    """Row numbers and the flat cells of those rows, each row cut or padded to `width`.

    Short rows are faults, unless the file leaves out empty last cells as a rule.
    """
    lines: list[int] = []
    flat: list[str] = []
    short, padded = {}, False
    for line, cells in records:
        if len(cells) != width:
            if not _filled(cells) or cells[0].startswith("```"):
                continue
            what = f"The row has {len(cells)} cells, and the header {width}."
            if _filled(cells[width:]) or (len(cells) == 1 and width > 2):
                faults[line] = what
            elif len(cells) < width:
                short[line] = what
            cells = (cells + [""] * width)[:width]
        elif not cells[-1]:
            padded = padded or any(cells)
        lines.append(line)
        flat += cells
        if len(flat) >= CHUNK_CELLS:
            yield lines, flat
            lines, flat = [], []
    if padded or len(short) < 3:
        faults.update(short)
    yield lines, flat


def _padded(cells: list[str], width: int) -> list[str]:
    """A lone first cell in a wide table stays short: it is a footnote, and no sample."""
    return cells[:1] if width > 2 and not any(cells[1:]) else cells + [""] * (width - len(cells))


def _is_total(frame: pd.DataFrame) -> bool:
    """Whether the last row is a word such as `Total`, and then only numbers."""
    cells = [(name, cell) for name, cell in frame.iloc[-1].items() if cell]
    if len(cells) < 2 or not _TOTAL.fullmatch(cells[0][1]) or (frame[cells[0][0]] == cells[0][1]).sum() > 1:
        return False
    return not any(re.search(r"[^\W\d]", cell) for _, cell in cells[1:])


def from_records(records: Iterator[Record], path: Path, wanted: Collection[str], delimiter: str = "") -> Sheet:
    head = list(islice((record for record in records if _filled(record[1]) or record[1] == [""]), HEAD_ROWS))
    if not any(_filled(cells) for _, cells in head):
        raise UsageError(f"{path} is empty. Give a table with a header and at least one row.")
    start = _header_row(head, wanted)
    header = head[start][1]
    used = max(place for _, cells in head[start:] for place, cell in enumerate(cells, 1) if cell.strip())
    header = header[:used]
    names = _column_names(header, path)
    records = chain(head[start + 1 :], records)
    if not delimiter:  # A workbook stores no empty last cells.
        records = ((line, _padded(cells, len(names))) for line, cells in records)
    faults: dict[int, str] = {}
    lines, chunks = [], []
    for numbers, flat in _chunks(records, len(names), faults):
        lines.append(np.array(numbers, np.int64))
        chunks.append(pc.utf8_trim_whitespace(pa.array(flat, pa.large_string())))
    cells = pa.concat_arrays(chunks)
    chunks.clear()
    starts = np.arange(0, len(cells), len(names))
    frame = pd.DataFrame({name: pd.array(cells.take(starts + place), dtype="str") for place, name in enumerate(names)})
    # In a table of one column, an empty cell in quotes is a sample.
    blank, repeated = np.full(len(frame), len(names) > 1), np.full(len(frame), len(names) > 1)
    for name, cell in zip(names, header, strict=True):
        blank &= (frame[name] == "").to_numpy() if blank.any() else False
        repeated &= (frame[name].str.lstrip("\ufeff") == cell.strip()).to_numpy() if repeated.any() else False
    keep = ~(blank | repeated)
    frame, rows = frame if keep.all() else frame[keep], np.concatenate(lines)[keep]
    if len(frame) > 1 and _is_total(frame):
        return Sheet(frame.iloc[:-1], rows[:-1], faults, delimiter, total=int(rows[-1]))
    return Sheet(frame, rows, faults, delimiter)


def from_frame(frame: pd.DataFrame, where: object = "The DataFrame") -> Sheet:
    """Rows count from 1. An index with a name is a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    frame = frame.set_axis(_column_names(frame.columns, where), axis=1).reset_index(drop=True)
    return Sheet(frame, np.arange(1, len(frame) + 1))
