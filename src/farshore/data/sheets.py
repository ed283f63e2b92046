"""Finds the header and the samples among the rows of a file, before any column has a meaning."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from farshore.data.columns import cell_text
from farshore.data.limits import MAX_COLUMNS
from farshore.errors import UsageError
from farshore.spelling import fold, tidy

Record = tuple[int, list[str]]
"""A row's number in its file, and its cells."""
HEAD_ROWS = 60
CHUNK_CELLS = 200_000


@dataclass
class Sheet:
    """Columns are strings with `""` for an empty cell, or keep the types of Parquet, JSON or a DataFrame."""

    frame: pd.DataFrame
    lines: np.ndarray
    """Each row's number in its file."""
    faults: dict[int, str] = field(default_factory=dict)
    """What is wrong with the row of each number."""
    delimiter: str = ""


def check_width(columns: int, where: object) -> None:
    if columns > MAX_COLUMNS:
        raise UsageError(f"{where} is past the limit of {MAX_COLUMNS:,} columns. Use svmlight files for such data.")


def _column_names(header: Sequence[Any] | pd.Index, where: object) -> list[str]:
    check_width(len(header), where)
    names = pd.Index([tidy(cell_text(cell)) or f"Unnamed: {place}" for place, cell in enumerate(header)], dtype=object)
    for name in names[names.duplicated()]:
        raise UsageError(f"{where} has {sum(names == name)} columns called '{name}'. Rename or remove all but one.")
    return list(names)


def _header_row(rows: list[list[str]], wanted: Collection[str]) -> int:
    """The first row that names a wanted column and is about as full as the table; else the first full row."""
    counts = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual = mode(count for count in reversed(counts) if count)
    full = [row for row, count in enumerate(counts) if count > usual / 2 and count >= min(usual, 2)]
    first = next(row for row in full if counts[row] >= usual - 1)
    named = {row: sum(fold(cell[:200]) in wanted for cell in set(rows[row])) for row in full if row <= first + 5}
    if named[first] and counts[first] >= usual:
        return first
    return max((row for row in named if named[row]), key=named.__getitem__, default=first)


def _header(rows: list[list[str]]) -> list[str]:
    """The first row, as wide as the filled cells reach. R gives each row a name, and the header no cell for it."""
    header, *body = rows
    reach = max(place for cells in rows for place, cell in enumerate(cells, 1) if cell.strip())
    named_rows = {len(cells) for cells in body} == {reach} and len({cells[0] for cells in body}) == len(body) > 1
    return ["", *header] if named_rows and reach == len(header) + 1 else header[:reach]


def from_records(records: Iterator[Record], where: object, wanted: Collection[str], delimiter: str = "") -> Sheet:
    """`wanted` are folded column names that mark the header."""
    head: list[Record] = []
    for line, cells in islice((each for each in records if any(map(str.strip, each[1])) or each[1] == [""]), HEAD_ROWS):
        check_width(len(cells) - 1, where)
        head.append((line, cells))
    if not any("".join(cells).strip() for _, cells in head):
        raise UsageError(f"{where} is empty. Give a table with a header and at least one row.")
    head = head[_header_row([cells for _, cells in head], wanted) :]
    header = _header([cells for _, cells in head])
    names, width, records = _column_names(header, where), len(header), chain(head[1:], records)
    shapes, chunks = [np.empty((0, 3), np.int64)], [pa.array([], pa.large_string())]
    while rows := list(islice(records, CHUNK_CELLS // width)):
        shapes.append(np.array([(line, len(cells), any(map(str.strip, cells[width:]))) for line, cells in rows]))
        flat = [cell for _, cells in rows for cell in (cells + [""] * (width - len(cells)))[:width]]
        chunks.append(pc.utf8_trim(pc.utf8_trim_whitespace(pa.array(flat, pa.large_string())), "\ufeff"))
    grid, (lines, lengths, overflowing) = pa.concat_arrays(chunks), np.concatenate(shapes).T
    chunks.clear()
    filled = pc.not_equal(grid, "").to_numpy(False).reshape(-1, width)
    starts = np.arange(len(lines)) * width
    frame = pd.DataFrame({name: pd.array(grid.take(starts + place), dtype="str") for place, name in enumerate(names)})

    # In a table of one column, an empty cell in quotes is a sample.
    keep = filled.any(1) | (overflowing > 0) | ((lengths == 1) & (width == 1))
    again = np.flatnonzero((frame.iloc[:, -1] == header[-1].strip()) & (width > 1))
    plain_header = [cell.strip() for cell in header]
    keep[again] &= np.array([grid.slice(start, width).to_pylist() != plain_header for start in starts[again]], bool)
    # Short rows are faults, unless the file leaves out empty last cells as a rule, as a workbook does.
    short = keep & (lengths < width) & bool(delimiter)
    short &= short.sum() < 3 or (keep & (lengths == width) & ~filled[:, -1]).any()
    footnote = (width > 2) & (lengths == 1 if delimiter else ~filled[:, 1:].any(1))
    bad = keep & (short | footnote | (overflowing > 0))
    counts = dict(zip(lines[bad].tolist(), lengths[bad], strict=True))
    faults = {line: f"The row has {count} cells, and the header {width}." for line, count in counts.items()}
    return Sheet(frame if keep.all() else frame[keep], lines[keep], faults, delimiter)


def _flat(name: str, cells: pd.Series) -> pd.DataFrame:
    """A column of objects becomes `vitals.pulse` and so on, unless they are files in the Hugging Face hub's form."""
    first = next(iter(cells.dropna()), None) if cells.dtype == object else None
    if not isinstance(first, dict) or "bytes" in first or first.keys() == {"path"}:
        return cells.to_frame(name)
    return pd.json_normalize([{name: cell} if cell_text(cell) else {} for cell in cells])


def from_frame(frame: pd.DataFrame, where: object = "The DataFrame") -> Sheet:
    """Rows count from 1. An index with a name, or of dates, is a column."""
    check_width(frame.shape[1], where)
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("date")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    if any(dtype == np.dtype(object) for dtype in frame.dtypes):
        frame = pd.concat([_flat(cell_text(name), cells) for name, cells in frame.items()], axis=1)
    return Sheet(frame.set_axis(_column_names(frame.columns, where), axis=1), np.arange(1, len(frame) + 1))
