"""CSV, TSV, JSON Lines, Parquet and xlsx files as sheets."""

import csv
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.encoding import open_text, read_text
from farshore.data.items import cause
from farshore.data.limits import MAX_COLUMNS, MAX_JSON_ARRAY_CHARACTERS, MAX_ROW_CHARACTERS, MAX_WORKBOOK_BYTES
from farshore.data.names import fold, tidy
from farshore.data.sheets import CHUNK_CELLS, HEAD_ROWS, Record, Sheet, cell_text, from_frame, from_records
from farshore.errors import UsageError, unknown


def _lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise UsageError(f"{path}:{number} is past the limit of {MAX_ROW_CHARACTERS:,} characters. Shorten it.")
            yield line.rstrip("\x1a")


def _delimiter(path: Path, wanted: Collection[str]) -> str:
    """The one that shows the wanted columns, or else parts the first rows most evenly."""
    head = [line[:200_000] for line in islice((line for line in _lines(path) if line.strip()), HEAD_ROWS)]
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
            if not strict and (reader.line_num > done + 1 or (cells and cells[-1].endswith("\n"))):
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
            return from_records(_csv_records(path, delimiter, strict, quoting), path, wanted, delimiter)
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
            heads = {page: list(islice(records(page), HEAD_ROWS)) for page in book.worksheets}
            pages = [page for page, head in heads.items() if head and page.sheet_state == "visible"]
            named = [page for page in pages if any(fold(cell) in wanted for _, row in heads[page] for cell in row)]
            pages = named or pages or book.worksheets[:1]
        if len(pages) > 1:
            titles = ", ".join(page.title for page in pages)
            raise UsageError(f"{path} has several sheets with data: {titles}. Choose one with --sheet.")
        return from_records(records(pages[0]), path, wanted)


def _whole(text: str) -> str:
    """Without the half of an emoji that a cut-off message leaves."""
    return text.encode("utf-8", "replace").decode()


def _json_lines(path: Path) -> Iterator[str]:
    """The lines of a file, or the items of the one array that it holds."""
    if not next((line for line in _lines(path) if line.strip()), "").lstrip().startswith("["):
        return _lines(path)
    try:
        return map(json.dumps, json.loads(read_text(path, MAX_JSON_ARRAY_CHARACTERS), strict=False))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {cause(error)}. Write one JSON object on each line.") from None


def _read_jsonl(path: Path) -> Sheet:
    frames, rows, lines, faults = [], [], [], {}
    columns: set[str] = set()
    for number, line in enumerate(_json_lines(path), 1):
        if not (line := line.strip().lstrip("\ufeff")) or line.startswith(("#", "//", "```")):
            continue
        try:
            row = json.loads(line.removesuffix(","), strict=False)
            if not isinstance(row, dict):
                raise ValueError("it is not an object in braces")
            cells = {tidy(key) if key not in columns else key: cell_text(value).strip() for key, value in row.items()}
            if "\\ud" in line.lower():
                cells = {_whole(key): _whole(value) for key, value in cells.items()}
        except (ValueError, RecursionError) as error:
            cells, faults[number] = {}, f"The line is not a JSON object: {cause(error).partition(': line')[0]}."
        columns.update(cells)
        if len(columns) > MAX_COLUMNS:
            raise UsageError(f"{path} is past the limit of {MAX_COLUMNS:,} keys. Use the same keys on every line.")
        rows.append(cells)
        lines.append(number)
        if len(rows) * len(columns) >= CHUNK_CELLS:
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
