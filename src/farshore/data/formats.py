"""CSV, TSV, JSON, Parquet and xlsx files as sheets."""

import json
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.columns import cell_text
from farshore.data.delimited import Delimited
from farshore.data.encoding import read_text
from farshore.data.items import cause
from farshore.data.labelling_tools import plain_row
from farshore.data.limits import MAX_JSON_ARRAY_CHARACTERS, MAX_WORKBOOK_BYTES
from farshore.data.sheets import CHUNK_CELLS, HEAD_ROWS, Record, Sheet, check_width, from_frame, from_records
from farshore.errors import UsageError, unknown
from farshore.spelling import fold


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


def _json_items(path: Path, encoding: str | None) -> list[str]:
    """The lines of a file, or the rows of its one document: an array, an object around one, or one as pandas writes."""
    text = re.sub(r"(?m)^(```|//|#).*", "", read_text(path, encoding=encoding))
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


def _read_json(path: Path, encoding: str | None) -> Sheet:
    rows, lines, faults = [], [], {}
    keys: set[str] = set()
    frames: list[pd.DataFrame] = []
    for number, line in enumerate(_json_items(path, encoding), 1):
        if not (line := line.strip().lstrip("\ufeff")) or line.startswith(("#", "//")):
            continue
        try:
            row = plain_row({**_json(line.removesuffix(","))})
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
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


def read_sheet(
    path: Path, wanted: Collection[str], sheet: str | None = None, strict: bool = True, encoding: str | None = None
) -> Sheet:
    """Read a table by what its bytes are. `wanted` are folded column names that mark the header."""
    try:
        with path.open("rb") as opened:
            head = opened.read(8)
        if head.startswith(b"PAR1"):
            return _read_parquet(path)
        if head.startswith(b"PK\x03\x04"):
            return _read_workbook(path, wanted, sheet, strict)
        if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
            return _read_json(path, encoding)
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # openpyxl, pyarrow and pandas raise errors of many types on damaged files.
        raise UsageError(f"Cannot read {path}: {cause(error)}. Save it again as xlsx, Parquet or CSV.") from None
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{path} is an old or password-protected workbook. Save it as xlsx or CSV, with no password.")
    file = Delimited(path, encoding, wanted)
    read = from_records(file.records(), path, wanted, file.delimiter)
    return replace(read, padded=lambda: Delimited(path, encoding, wanted).padded_records())
