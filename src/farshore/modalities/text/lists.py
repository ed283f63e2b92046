"""A file to predict that is one text a line, with or without a header."""

import os
import re
from pathlib import Path

import pandas as pd

from farshore.data.encoding import open_text
from farshore.data.index import Index, Problem
from farshore.data.layout import Layout
from farshore.data.parts import suffix
from farshore.data.tables import Table

_HEADER = re.compile(r"[\w.-]{1,30}(?<!\.)|[A-Z]\w* [A-Z]\w*|\w+ (text|body)")


def _is_ragged(table: Table) -> bool:
    """Whether its commas cannot be parting columns."""
    faults, frame = len(table.sheet.faults), table.columns.frame
    return suffix(table.name) in (".csv", ".tsv") and faults > (len(frame) / 3 if frame.shape[1] > 1 else 0)


def is_list(table: Table) -> bool:
    columns = table.columns
    if any(map(columns.find, ("text", *table.settings.text_column))):
        return False
    return _is_ragged(table) or (columns.frame.shape[1] == 1 and suffix(table.name) in (".csv", ".tsv", ".xlsx"))


def _lines(table: Table) -> dict[int, str]:
    """Each text by the number of its line, the first too."""
    if _is_ragged(table):
        with open_text(Path(table.folder, os.path.basename(table.name)), encoding=table.settings.encoding) as file:
            return {number: line.strip() for number, line in enumerate(file, 1) if line.strip()}
    ((first, cells),) = table.columns.frame.items()
    numbers = table.sheet.lines.tolist()
    return {numbers[0] - 1: str(first), **dict(zip(numbers, cells.astype("str").fillna("").str.strip(), strict=True))}


def read_list(table: Table, layout: Layout) -> Index:
    """The first line may be a header or a text. Either way, users hear how it was read."""
    texts = _lines(table)
    top, what = min(texts), "The first line is read as a text, not as a header."
    if _HEADER.fullmatch(texts[top]):
        what = f"The first line, '{texts.pop(top)}', is read as a header, and gets no prediction."
    note = Problem(f"{table.name}:{top}", what, "Put a line `text` at the top to be sure.")
    inputs = {"text": pd.Series(list(texts.values()), dtype="str")}
    return layout.build(inputs, "a list of texts", [note], name=[f"{table.name}:{number}" for number in texts])
