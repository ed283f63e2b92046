"""CSV, TSV, JSON, Parquet and xlsx files as sheets."""

import csv
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.columns import cell_text
from farshore.data.encoding import open_text
from farshore.data.items import cause
from farshore.data.limits import MAX_JSON_ARRAY_CHARACTERS, MAX_ROW_CHARACTERS, MAX_WORKBOOK_BYTES
from farshore.data.sheets import CHUNK_CELLS, HEAD_ROWS, Record, Sheet, check_width, from_frame, from_records
from farshore.errors import UsageError, unknown
from farshore.spelling import fold

_MARKDOWN = re.compile(r"```\w*\s*|[-|: ]*--:? ?\|[-|: ]*\s*")
"""A code fence, or the rule below a table's header."""


def _lines(path: Path) -> list[str]:
    lines = [line.rstrip("\x1a") for line in open_text(path)]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise UsageError(f"{path}:{number} is past the limit of {MAX_ROW_CHARACTERS:,} characters. Shorten it.")
    return lines


def _delimiter(lines: list[str], usual: str, wanted: Collection[str]) -> str:
    """The one that shows the wanted columns, or else parts the first rows most evenly."""
    head = [line[:200_000] for line in islice(filter(str.strip, lines), HEAD_ROWS)] or [""]
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE):
        return hint[1]
    if fold(head[0]) in wanted:
        return "\x1f"  # One column, so commas are text.
    if re.fullmatch(r'("[^"]*" )+"[^"]*"\s*', head[0]):
        return " "  # As R's write.table parts cells.

    def score(delimiter: str) -> tuple[int, int]:
        rows = list(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
        width, count = Counter(map(len, rows)).most_common(1)[0]
        named = max((sum(fold(cell) in wanted for cell in set(row[:500])) for row in rows[:20] if row[1:]), default=0)
        return named, count * (width > 1)

    return max(usual, key=score)


def _csv_records(lines: list[str], delimiter: str, strict: bool) -> Iterator[Record]:
    """Unless `strict`, stray quotes are forgiven where they cannot have swallowed a row."""
    quoting: Any = csv.QUOTE_NONE if delimiter in "\t\x1f" and not strict else csv.QUOTE_MINIMAL
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict, quoting=quoting), 0
    try:
        for cells in reader:
            if not strict and (reader.line_num > done + 1 or (cells and cells[-1].endswith("\n"))):
                raise csv.Error
            if not _MARKDOWN.fullmatch(lines[done][:2000]):
                yield done + 1, cells
            done = reader.line_num
    except csv.Error:
        raise csv.Error(done + 1) from None


def _read_csv(path: Path, wanted: Collection[str]) -> Sheet:
    lines, host_limit, failures = _lines(path), csv.field_size_limit(MAX_ROW_CHARACTERS), []
    try:
        delimiter = _delimiter(lines, ",;\t|" if path.suffix.lower() == ".csv" else "\t;,|", wanted)
        for strict in (True, False):
            try:
                return from_records(_csv_records(lines, delimiter, strict), path, wanted, delimiter)
            except csv.Error as line:
                failures.append(f"{path}:{line} has a stray or unclosed quote.")
    finally:
        csv.field_size_limit(host_limit)
    raise UsageError(f"{failures[0]} Put the cell in quotes and double the quotes inside it.")


def _page_records(page: Any) -> Iterator[Record]:
    """Cells that are merged down several rows give each of them their value."""
    if page.parent.read_only:
        page.reset_dimensions()
    merged = () if page.parent.read_only else page.merged_cells.ranges
    below = {place: area.start_cell.value for area in merged for place in area.left}
    for line, row in enumerate(page.values, 1):
        if any(cells := [cell_text(below.get((line, place), cell)) for place, cell in enumerate(row, 1)]):
            yield line, cells


def _read_workbook(path: Path, wanted: Collection[str], sheet: str | None, strict: bool) -> Sheet:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise UsageError(f"{path} unpacks past the limit of {MAX_WORKBOOK_BYTES // 10**6} MB. Save it as CSV.")
        # openpyxl's lean mode does not show which cells are merged.
        lean = not any(b"mergeCell " in archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=lean, data_only=True)
        pages = [page for page in book.worksheets if sheet is not None and fold(page.title) == fold(sheet)]
        if sheet is not None and strict and not pages:
            raise unknown("sheet", sheet, book.sheetnames)
        if not pages:
            heads = {page: list(islice(_page_records(page), HEAD_ROWS)) for page in book.worksheets}
            pages = [page for page, head in heads.items() if head and page.sheet_state == "visible"]
            named = [page for page in pages if any(fold(cell) in wanted for _, row in heads[page] for cell in row)]
            pages = named or pages or book.worksheets[:1]
        if len(pages) > 1:
            titles = ", ".join(page.title for page in pages)
            raise UsageError(f"{path} has several sheets with data: {titles}. Choose one with --sheet.")
        return from_records(_page_records(pages[0]), path, wanted)


def _json(text: str) -> Any:
    """Without the half of an emoji that a cut-off message leaves."""
    value = json.loads(text, strict=False)
    return (
        json.loads(json.dumps(value, ensure_ascii=False).encode("utf-8", "replace"))
        if "\\ud" in text.lower()
        else value
    )


def _json_items(path: Path) -> list[str]:
    """The lines of a file, or the rows of its one document: an array, an object around one, or one as pandas writes."""
    text = re.sub(r"(?m)^(```|//|#).*", "", open_text(path).read().strip("\x1a"))
    is_array, document = text.lstrip().startswith("["), None
    if is_array and len(text) > MAX_JSON_ARRAY_CHARACTERS:
        raise UsageError(f"{path} is past the limit of {MAX_JSON_ARRAY_CHARACTERS:,} characters. Use JSON Lines.")
    if is_array or path.suffix.lower() == ".json":
        try:
            document = json.loads(text, strict=False)
        except (ValueError, RecursionError) as error:
            if is_array:
                what = f"{path} is not valid JSON: {cause(error)}."
                raise UsageError(f"{what} Write one JSON object on each line.") from None
    if isinstance(document, dict):
        arrays = [each for each in document.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
        if {"columns", "data"} <= document.keys():
            document = [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        elif not arrays and all(isinstance(each, list | dict) for each in document.values()):
            document = pd.DataFrame(document, dtype=object).to_dict("records")
        else:
            document = arrays[0] if len(arrays) == 1 else [document]
    return list(map(json.dumps, document)) if isinstance(document, list) else text.split("\n")


def _read_json(path: Path) -> Sheet:
    rows, lines, faults = [], [], {}
    keys: set[str] = set()
    frames: list[pd.DataFrame] = []
    for number, line in enumerate(_json_items(path), 1):
        if not (line := line.strip().lstrip("\ufeff")) or line.startswith(("#", "//")):
            continue
        try:
            row = {**_json(line.removesuffix(","))}
        except (ValueError, TypeError, RecursionError) as error:
            row, faults[number] = {}, f"The line is not a JSON object: {cause(error).partition(': line')[0]}."
        keys.update(row)
        check_width(len(keys), path)
        rows.append(
            {key.strip(): cell if isinstance(cell, dict | list) else cell_text(cell) for key, cell in row.items()}
        )
        lines.append(number)
        if len(rows) * len(keys) >= CHUNK_CELLS:
            frames, rows = [*frames, pd.DataFrame(rows)], []
    if faults and len(faults) == len(lines):
        raise UsageError(f"{path}:{lines[0]}: {faults[lines[0]]} Write one JSON object on each line.")
    sheet = from_frame(pd.concat([*frames, pd.DataFrame(rows)], ignore_index=True), path)
    return replace(sheet, lines=np.array(lines, np.int64), faults=faults)


def _read_parquet(path: Path) -> Sheet:
    """Class numbers get the names that the Hugging Face hub keeps in the file's metadata."""
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        parquet = pq.ParquetFile(file)
        check_width(len(parquet.schema_arrow), path)
        table = parquet.read()
    about = json.loads((table.schema.metadata or {}).get(b"huggingface", b"{}"))
    frame = table.to_pandas()
    for name, feature in about.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if name in frame and isinstance(inner, dict) and isinstance(inner.get("names"), list):
            label = dict(enumerate(inner["names"])).get
            tags = lambda cell, label=label: list(map(label, cell))  # noqa: E731
            frame[name] = frame[name].map(label if inner is feature else tags, na_action="ignore")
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
        if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
            return _read_json(path)
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # openpyxl, pyarrow and pandas raise errors of many types on damaged files.
        raise UsageError(f"Cannot read {path}: {cause(error)}. Save it again as xlsx, Parquet or CSV.") from None
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{path} is an old or password-protected workbook. Save it as xlsx or CSV, with no password.")
    return _read_csv(path, wanted)
