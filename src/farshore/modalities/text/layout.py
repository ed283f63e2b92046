"""Where texts are found: in files, or in columns of a table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from farshore.data.encoding import printable, read_text
from farshore.data.hashing import hash_bytes
from farshore.data.index import Index, Problem
from farshore.data.layout import Content, Layout
from farshore.data.limits import MAX_ROW_CHARACTERS
from farshore.data.parts import TABLES, suffix
from farshore.data.registry import register
from farshore.data.tables import Columns, Table
from farshore.errors import UsageError, listing
from farshore.modalities.text.lists import is_list, read_list
from farshore.settings import Settings


@register
class TextLayout(Layout):
    """`Index.inputs` has `text`."""

    name = "text"
    suffixes = (".txt",)
    weight = 0.4
    header_words = ("text", "path")
    lazy = False

    def modality(self) -> type[Any]:
        from farshore.modalities.text.modality import Text

        return Text

    def toy(self) -> Any:
        from farshore.modalities.text.toy import TOY

        return TOY

    def score_table(self, columns: Columns, settings: Settings) -> float:
        if settings.text_column:
            return 10.0
        return 1.0 if columns.among(["text"]) else super().score_table(columns, settings)

    def score_value(self, value: Any) -> float:
        """Above point clouds, which also come as .txt files."""
        return 1.5 * (isinstance(value, str) or super().score_value(value))

    def from_files(self, paths: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        texts, problems = [], []
        for path, name in zip(paths, names, strict=True):
            try:
                texts.append(read_text(Path(path), MAX_ROW_CHARACTERS, settings.encoding).strip())
            except UsageError as error:
                texts.append("")
                problems.append(Problem(name, printable(str(error)), "Replace or remove it.", fatal=True))
        if len(texts) == 1 and (lines := sum(map(bool, texts[0].splitlines()))) > 1:
            fix = "If each line is a text, put a line `text` above them and end the file's name in .csv."
            problems.append(Problem(names[0], f"Its {lines:,} lines are read as one text.", fix))
        return {"text": pd.Series(texts, dtype="str")}, problems

    def from_values(self, values: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        if all(isinstance(value, os.PathLike) for value in values):
            return self.from_files(values, names, settings)
        for value, name in zip(values, names, strict=True):
            if not isinstance(value, str):
                raise UsageError(f"{name} is a {type(value).__name__}, not text. Give a string.")
        texts = [value.strip().encode("utf-8", "replace").decode() for value in values]
        return {"text": pd.Series(texts, dtype="str")}, []

    def from_table(self, table: Table) -> Index:
        columns, given = table.columns, table.settings.text_column
        if not (given or columns.find("text")) and columns.listing_files(self.name, self.file_columns):
            return super().from_table(table)
        if table.predicting and is_list(table):
            return read_list(table, self)
        names = list(given) or (["text"] if columns.find("text") else columns.features())
        if not given and len(names) != 1:
            raise UsageError(
                f"{columns.where} has no column 'text'. Choose from {listing(names)} with --text-column, "
                "or, if each line is one text, put a line `text` above them."
            )
        cells: list[Any] = [columns.take(name, "--text-column", True) for name in names]
        texts = cells[0]
        for other in cells[1:]:
            texts = (texts + "\n" + other).str.strip()
        return table.index(self, {"text": texts}, f"text from {listing(map(repr, names))}")

    def is_path(self, value: Any) -> bool:
        """A string is a path if it exists, or is one word that ends as a readable file does."""
        if not isinstance(value, str):
            return isinstance(value, os.PathLike)
        named = suffix(value) in TABLES + self.suffixes and len(value.split()) == 1
        return named or (bool(value.strip("./ ")) and os.path.exists(value))

    def describe(self, index: Index, settings: Settings) -> dict[str, str]:
        lengths = index.inputs["text"].str.len()
        empty = f"; {count:,} are empty" if (count := int((lengths == 0).sum())) else ""
        return {"text": f"{lengths.min():,} to {lengths.max():,} characters, median {lengths.median():,.0f}{empty}"}

    def keys(self, index: Index) -> Sequence[str]:
        return [hash_bytes(text.encode()) for text in index.inputs["text"]]
