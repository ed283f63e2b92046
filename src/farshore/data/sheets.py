"""Table files as cells under a header, before any column has a meaning."""

import csv
import datetime
import json
import re
import warnings
import zipfile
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

from farshore.data.encoding import open_text
from farshore.data.items import cause
from farshore.data.limits import MAX_COLUMNS, MAX_ROW_CHARACTERS, MAX_WORKBOOK_BYTES
from farshore.data.names import fold, tidy
from farshore.errors import UsageError, unknown

Record = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

_HEAD_ROWS = 60
_CHUNK_CELLS = 200_000


@dataclass
class Sheet:
    """Columns are strings with `""` for an empty cell, or keep the types of a Parquet file or a DataFrame."""

    frame: pd.DataFrame
    lines: np.ndarray
    """Each row's number in its file."""
    faults: dict[int, str] = field(default_factory=dict)
    """What is wrong with the row of each number."""
    delimiter: str = ""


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
    """Row numbers and the flat cells of those rows, each row cut or padded to `width`."""
    lines: list[int] = []
    flat: list[str] = []
    for line, cells in records:
        if len(cells) != width:
            if not _filled(cells):
                continue
            if _filled(cells[width:]):
                faults[line] = f"The row has {len(cells)} cells, and the header {width}."
            elif len(cells) == 1 and width > 2:
                faults[line] = f"The row has one cell, '{cells[0][:40]}', and the header {width}."
            cells = (cells + [""] * width)[:width]
        lines.append(line)
        flat += cells
        if len(flat) >= _CHUNK_CELLS:
            yield lines, flat
            lines, flat = [], []
    yield lines, flat


def _from_records(records: Iterator[Record], path: Path, wanted: Collection[str], delimiter: str = "") -> Sheet:
    head = list(islice((record for record in records if _filled(record[1])), _HEAD_ROWS))
    if not head:
        raise UsageError(f"{path} is empty. Give a table with a header and at least one row.")
    start = _header_row(head, wanted)
    header = head[start][1]
    names = _column_names(header, path)
    faults: dict[int, str] = {}
    lines, columns = [], [[] for _ in names]  # type: list[np.ndarray], list[list[pa.Array]]
    for numbers, flat in _chunks(chain(head[start + 1 :], records), len(names), faults):
        lines.append(np.array(numbers, np.int64))
        cells = pc.utf8_trim_whitespace(pa.array(flat, pa.large_string()))
        for place, column in enumerate(columns):
            column.append(cells.take(np.arange(place, len(flat), len(names))))
    frame = pd.DataFrame(
        {name: pd.array(pa.chunked_array(column), dtype="str") for name, column in zip(names, columns, strict=True)}
    )
    blank, repeated = np.ones(len(frame), bool), np.full(len(frame), len(names) > 1)
    for name, cell in zip(names, header, strict=True):
        blank &= (frame[name] == "").to_numpy()
        repeated &= (frame[name].str.lstrip("\ufeff") == cell.strip()).to_numpy() if repeated.any() else False
    keep = ~(blank | repeated)
    return Sheet(frame if keep.all() else frame[keep], np.concatenate(lines)[keep], faults, delimiter)


def _lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise UsageError(f"{path}:{number} is past the limit of {MAX_ROW_CHARACTERS:,} characters. Shorten it.")
            yield line.rstrip("\x1a")


def _delimiter(path: Path, wanted: Collection[str]) -> str:
    """The one that shows the wanted columns, or else parts the first rows most evenly."""
    head = [line[:200_000] for line in islice((line for line in _lines(path) if line.strip()), _HEAD_ROWS)]
    if head and (hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE)):
        return hint[1]
    if head and fold(head[0]) in wanted:
        return "\x1f"  # One column, so commas are text.

    def score(delimiter: str) -> tuple[int, int]:
        rows = list(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
        width, count = Counter(len(row) for row in rows or [[]]).most_common(1)[0]
        named = max((sum(fold(cell) in wanted for cell in set(row[:500])) for row in rows[:20] if row[1:]), default=0)
        return named, count * (width > 1)

    return max("\t;,|" if path.suffix.lower() != ".csv" else ",;\t|", key=score)


def _csv_records(path: Path, delimiter: str, strict: bool, quoting: Any) -> Iterator[Record]:
    reader = csv.reader(_lines(path), delimiter=delimiter, skipinitialspace=True, strict=strict, quoting=quoting)
    done = 0
    try:
        for cells in reader:
            if not strict and (
                reader.line_num > done + 1 or (cells and cells[-1].endswith("\n") and quoting != csv.QUOTE_NONE)
            ):
                raise csv.Error("a quote is not closed")
            yield done + 1, cells
            done = reader.line_num
    except csv.Error as error:
        raise csv.Error(done + 1, str(error)) from None


def _read_csv(path: Path, wanted: Collection[str]) -> Sheet:
    """Stray quotes are forgiven only where they cannot have swallowed a row."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    delimiter = _delimiter(path, wanted)
    errors = []
    for strict in (True, False):
        quoting = csv.QUOTE_NONE if delimiter in "\t\x1f" and not strict else csv.QUOTE_MINIMAL
        try:
            return _from_records(_csv_records(path, delimiter, strict, quoting), path, wanted, delimiter)
        except csv.Error as error:
            errors.append(error.args)
    line, why = errors[0]
    raise UsageError(
        f"{path}:{line} has a stray or unclosed quote ({why}). Put the cell in quotes and double the quotes inside it."
    )


def _read_workbook(path: Path, wanted: Collection[str], sheet: str | None, strict: bool) -> Sheet:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise UsageError(f"{path} unpacks past the limit of {MAX_WORKBOOK_BYTES // 10**6} MB. Save it as CSV.")

    def records(page: Any) -> Iterator[Record]:
        page.reset_dimensions()
        rows = ((line, [cell_text(cell) for cell in row]) for line, row in enumerate(page.values, 1))
        return ((line, cells) for line, cells in rows if any(cells))

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        pages = [page for page in book.worksheets if sheet is not None and fold(page.title) == fold(sheet)]
        if sheet is not None and strict and not pages:
            raise unknown("sheet", sheet, book.sheetnames)
        if not pages:
            heads = {page: list(islice(records(page), _HEAD_ROWS)) for page in book.worksheets}
            pages = [page for page, head in heads.items() if head and page.sheet_state == "visible"]
            named = [page for page in pages if any(fold(cell) in wanted for _, row in heads[page] for cell in row)]
            pages = named or pages or book.worksheets[:1]
        if len(pages) > 1:
            titles = ", ".join(page.title for page in pages)
            raise UsageError(f"{path} has several sheets with data: {titles}. Choose one with --sheet.")
        return _from_records(records(pages[0]), path, wanted)


def _read_jsonl(path: Path) -> Sheet:
    frames, rows, lines, faults = [], [], [], {}
    columns: set[str] = set()
    for number, line in enumerate(_lines(path), 1):
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        try:
            row = json.loads(line.removesuffix(","), strict=False)
            if not isinstance(row, dict):
                raise ValueError("it is not an object in braces")
            cells = {tidy(key) if key not in columns else key: cell_text(value).strip() for key, value in row.items()}
            if "\\ud" in line.lower():  # Half of an emoji, as a cut-off message leaves it.
                cells = {key: value.encode("utf-8", "replace").decode() for key, value in cells.items()}
        except (ValueError, RecursionError) as error:
            cells, faults[number] = {}, f"The line is not a JSON object: {cause(error).partition(': line')[0]}."
        columns.update(cells)
        if len(columns) > MAX_COLUMNS:
            raise UsageError(f"{path} is past the limit of {MAX_COLUMNS:,} keys. Use the same keys on every line.")
        rows.append(cells)
        lines.append(number)
        if len(rows) * len(columns) >= _CHUNK_CELLS:
            frames.append(pd.DataFrame(rows, dtype="str"))
            rows = []
    if faults and len(faults) == len(lines):
        raise UsageError(f"{path}:{lines[0]}: {faults[lines[0]]} Write one JSON object on each line.")
    frame = pd.concat([*frames, pd.DataFrame(rows, dtype="str")], ignore_index=True).astype("str").fillna("")
    return Sheet(frame, np.array(lines, np.int64), faults)


def _read_parquet(path: Path) -> Sheet:
    """Class numbers get the names that the Hugging Face hub keeps in the file's metadata."""
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        table = pq.read_table(file)
    about = json.loads((table.schema.metadata or {}).get(b"huggingface", b"{}"))
    frame = table.to_pandas()
    for name, feature in about.get("info", {}).get("features", {}).items():
        if name in frame and isinstance(feature, dict) and feature.get("names"):
            frame[name] = frame[name].map(dict(enumerate(feature["names"])))
    return from_frame(frame, path)


def from_frame(frame: pd.DataFrame, where: object = "The DataFrame") -> Sheet:
    """Rows count from 1. An index with a name is a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    frame = frame.set_axis(_column_names(frame.columns, where), axis=1).reset_index(drop=True)
    return Sheet(frame, np.arange(1, len(frame) + 1))


def read_sheet(path: Path, wanted: Collection[str], sheet: str | None = None, strict: bool = True) -> Sheet:
    """Read a table by what its bytes are. `wanted` are folded column names that mark the header."""
    try:
        with path.open("rb") as file:
            head = file.read(8)
        if head.startswith(b"PAR1"):
            return _read_parquet(path)
        if head.startswith(b"PK\x03\x04"):
            return _read_workbook(path, wanted, sheet, strict)
    except UsageError:
        raise
    except Exception as error:  # openpyxl and pyarrow raise errors of many types on damaged files.
        raise UsageError(f"Cannot read {path}: {cause(error)}. Save it again as xlsx, Parquet or CSV.") from None
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{path} is an old or password-protected workbook. Save it as xlsx or CSV, with no password.")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return _read_jsonl(path)
    return _read_csv(path, wanted)
