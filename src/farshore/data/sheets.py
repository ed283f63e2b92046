"""Finds the header and the samples among the rows of a file, before any column has a meaning."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa

from farshore.data.columns import cell_text
from farshore.data.labelling_tools import is_choice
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
    padded: Callable[[], Iterable[Record]] | None = None
    """Reads a text file's padded rows again, without trimming their cells."""

    def untrimmed(self, columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
        """These columns of the sheet, with the blanks that their cells have in the file."""
        if not (columns and self.padded and (records := dict(self.padded()))):
            return columns
        lines, found = self.lines.tolist(), {}
        for name, cells in columns.items():
            place = self.frame.columns.get_loc(name)
            written = ("".join(records.get(line, ())[place : place + 1]) for line in lines)
            padded = pd.Series(written, cells.index, "str")
            found[name] = padded.where(padded.str.strip() == cells, cells)
        return found


def check_width(columns: int, where: object) -> None:
    if columns > MAX_COLUMNS:
        raise UsageError(f"{where} is past the limit of {MAX_COLUMNS:,} columns. Use svmlight files for such data.")


def column_names(header: Sequence[str], where: object) -> list[str]:
    check_width(len(header), where)
    names = [tidy(name) or f"Unnamed: {place}" for place, name in enumerate(header)]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise UsageError(f"{where} has {count} columns called '{name}'. Rename or remove all but one.")
    return names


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


class Rows:
    """The samples among a file's records. `wanted` are folded column names that mark the header."""

    def __init__(self, records: Iterator[Record], where: object, wanted: Collection[str], delimiter: str = "") -> None:
        head: list[Record] = []
        for line, cells in islice((each for each in records if "".join(each[1]).strip() or each[1] == [""]), HEAD_ROWS):
            check_width(len(cells) - 1, where)
            head.append((line, cells))
        if not any("".join(cells).strip() for _, cells in head):
            raise UsageError(f"{where} is empty. Give a table with a header and at least one row.")
        head = head[_header_row([cells for _, cells in head], wanted) :]
        self._header = [cell.strip() for cell in _header([cells for _, cells in head])]
        self._records, self._delimited = chain(head[1:], records), bool(delimiter)
        self.names = column_names(self._header, where)
        self.faults: dict[int, str] = {}
        """What is wrong with the row of each number. It is complete once all rows are read."""

    def __iter__(self) -> Iterator[Record]:
        """Trimmed cells, as many as there are `names`. Empty rows and repeats of the header are passed over."""
        width, short, last_cells_stay = len(self.names), {}, False
        for line, given in self._records:
            cells, count = list(map(str.strip, given)), len(given)
            if cells and cells[0].startswith("\ufeff"):  # Of a second file that was appended.
                cells[0] = cells[0][1:].strip('"')
            # In a table of one column, an empty cell in quotes is a sample.
            if not (any(cells) or count == width == 1) or (cells[:width] == self._header and width > 1):
                continue
            if count != width or not cells[-1]:
                fault = f"The row has {count} cells, and the header {width}."
                footnote = width > 2 and (count == 1 if self._delimited else not any(cells[1:]))
                if footnote or any(cells[width:]):
                    self.faults[line] = fault
                if count < width and self._delimited:
                    short[line] = fault
                last_cells_stay |= count == width
                cells = (cells + [""] * (width - count))[:width]
            yield line, cells
        # Short rows are faults, unless the file leaves out empty last cells as a rule, as a workbook does.
        self.faults |= short if len(short) < 3 or last_cells_stay else {}


def from_records(records: Iterator[Record], where: object, wanted: Collection[str], delimiter: str = "") -> Sheet:
    rows = Rows(records, where, wanted, delimiter)
    width, body = len(rows.names), iter(rows)
    lines: list[int] = []
    chunks = [pa.array([], pa.large_string())]
    while some := list(islice(body, CHUNK_CELLS // width)):
        lines += (line for line, _ in some)
        chunks.append(pa.array([cell for _, cells in some for cell in cells], pa.large_string()))
    grid, starts = pa.concat_arrays(chunks), np.arange(len(lines)) * width
    chunks.clear()
    columns = {name: pd.array(grid.take(starts + place), dtype="str") for place, name in enumerate(rows.names)}
    return Sheet(pd.DataFrame(columns), np.array(lines, np.int64), rows.faults, delimiter)


def _flat(name: str, cells: pd.Series) -> pd.DataFrame:
    """A column of objects becomes `vitals.pulse` and so on, unless they are labels, or the Hugging Face hub's files."""
    first = next(iter(cells.dropna()), None) if cells.dtype == object else None
    if not isinstance(first, dict) or "bytes" in first or first.keys() == {"path"} or is_choice(first):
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
    return Sheet(
        frame.set_axis(column_names(list(map(cell_text, frame.columns)), where), axis=1), np.arange(1, len(frame) + 1)
    )
