"""What a request holds becomes an index, and nothing that it names is ever opened.

`data.read` takes a string for a path, and follows a table to the files that it lists. This module stands in for it.
"""

import re
import uuid
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from farshore.data.columns import cell_text
from farshore.data.headers import plain_name
from farshore.data.index import Index
from farshore.data.layout import Layout
from farshore.data.parts import TABLES, suffix
from farshore.data.registry import layout_of
from farshore.data.schema import Format, blank_placeholders
from farshore.data.tables import Table, read_table
from farshore.errors import UsageError
from farshore.serving.limits import check_cells, check_samples
from farshore.serving.unpacking import Budget
from farshore.settings import Settings

_UPLOAD = "Upload the files themselves, as the multipart field `files`."
_ROWS = "input"
_MOST_TO_JOIN = 256
_MOST_KEY_SETS = 32
_NESTED = frozenset((dict, list))
_SOUND = frozenset(("array", "sampling_rate"))
_META = pd.Index(["name", "part", "domain", "label", "split", "group"], dtype=object)
Kind = Literal["samples", "packed", "rows", "texts", "arrays"]


@dataclass(frozen=True)
class Part:
    """Inputs of one kind from one request: files of one sample each, one file of many, or the values of JSON."""

    kind: Kind
    values: Sequence[Any]
    key: Hashable = None
    """Parts with one key can be read as one; None is read alone."""


def stored_path(folder: Path, given_name: str) -> Path:
    """Where to keep an uploaded file. Of its name, only a plain suffix counts."""
    ending = suffix(given_name)
    return folder / (uuid.uuid4().hex + ending * bool(re.fullmatch(r"\.[a-z0-9]{1,12}", ending)))


class _SealedTable(Table):
    """Its cells may hold files, as Parquet's can, but may not name any."""

    budget: Budget

    def sources(self, column: str) -> list[Any]:
        paths = []
        for cell in self.columns.frame[column]:
            content, name = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, "")
            if not isinstance(content, bytes):
                raise UsageError(f"The column '{column}' names files, and the server opens no path. {_UPLOAD}")
            paths.append(stored_path(self.folder, str(name)))
            paths[-1].write_bytes(content)
            self.budget.admit(str(paths[-1]))
        return list(map(str, paths))


@dataclass
class _Sealing:
    """Takes a layout's place in `read_table`."""

    layout: Layout
    budget: Budget

    def from_table(self, table: Table) -> Index:
        sealed = _SealedTable(*(getattr(table, field.name) for field in fields(table)))
        sealed.budget = self.budget
        return self.layout.from_table(sealed)


def _array(value: Any, place: int) -> np.ndarray:
    try:
        values = np.asarray(value)
        return values if values.dtype.kind in "fiub" else values.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        raise UsageError(f"input:{place} is no array of numbers. Give rows of equal length.") from None


class RequestReader:
    """`joins_rows` is false where a run leaves the reading of a cell to its neighbours, as those of format 1 do.

    `megabytes` is the most that a file may unpack to.
    """

    def __init__(self, settings: Settings, joins_rows: bool, megabytes: float) -> None:
        self.settings, self.layout, self._megabytes = settings, layout_of(str(settings.modality)), megabytes
        self._features: dict[Hashable, list[str]] = {}
        """For the keys of earlier rows, those that the table reader passed on as features."""
        self.takes_texts = not self.layout.is_path("two words")
        self._joins_rows = joins_rows and (self.takes_texts or not self.layout.sample_per_file)

    def parts_of_files(self, paths: Sequence[str]) -> list[Part]:
        parts, budget = [], Budget(self._megabytes)
        for path in paths:
            budget.admit(path, rows_are_samples=self.takes_texts or not self.layout.sample_per_file)
        for are_samples, group in groupby(paths, lambda path: self.layout.is_sample_file(path, self.settings)):
            files = list(group)
            parts += [_part("samples", files)] if are_samples else [Part("packed", [path]) for path in files]
        return parts

    def part_of_values(self, values: Sequence[Any]) -> Part:
        check_samples(len(values))
        if all(isinstance(value, dict) and value.keys() == _SOUND for value in values):
            sounds = [(_array(each["array"], place), each["sampling_rate"]) for place, each in enumerate(values)]
            return _part("arrays", sounds)
        if all(isinstance(value, dict) for value in values):
            columns = frozenset().union(*values)
            check_cells(len(columns) * len(values))
            flat = all(_NESTED.isdisjoint(map(type, row.values())) for row in values)
            return _part("rows", values, columns) if flat and self._joins_rows else Part("rows", values)
        if all(isinstance(value, list) for value in values):
            return _part("arrays", [_array(value, place) for place, value in enumerate(values)])
        if not all(isinstance(value, str) for value in values):
            raise UsageError("The inputs must be all texts, all rows (objects) or all arrays. Send one kind at a time.")
        if not self.takes_texts:
            fix = _UPLOAD if self.layout.sample_per_file else f"Send each row as an object. Or: {_UPLOAD}"
            raise UsageError(f"This model reads {self.layout.name} data, not text, and the server opens no path. {fix}")
        return _part("texts", values)

    def read(self, parts: Sequence[Part]) -> Index:
        """Parts with one key. `meta["part"]` tells them apart, and a file is named by its stored path."""
        layout, kind, values = self.layout, parts[0].kind, [value for part in parts for value in part.values]
        numbers = [number for number, part in enumerate(parts) for _ in part.values]
        places = [place for part in parts for place in range(len(part.values))]
        if features := self._features.get(parts[0].key):
            return self._known_rows(values, features, numbers, places)
        if kind == "packed":
            index = self._read_packed(values[0])
        elif kind == "rows":
            index = self._read_rows(values, places)
            self._remember(parts[0].key, index)
        else:
            names = values if kind == "samples" else [f"input:{place}" for place in places]
            content, problems = (layout.from_files if kind == "samples" else layout.from_values)(
                values, names, self.settings
            )
            index = layout.build(content, "", problems, name=names)
        index = replace(index, meta=index.meta.assign(part=numbers if len(parts) > 1 else 0, label="", domain=""))
        return layout.expand(index, self.settings)

    def _remember(self, key: Any, index: Index) -> None:
        """Where the reader only picked some keys of the rows, later rows with these keys can go around it."""
        if key is None or self.layout.file_columns or index.problems:
            return
        keys, named = key[1], self.settings.id_column
        if keys >= set(index.inputs) and (named is None or named in keys) and len(self._features) < _MOST_KEY_SETS:
            self._features[key] = list(index.inputs)

    def _known_rows(self, rows: Sequence[Any], features: list[str], numbers: list[int], places: list[int]) -> Index:
        """Each frame is one block of objects, which pandas builds and slices many times as fast as typed columns."""
        ids = (cell_text(row.get(self.settings.id_column)).strip() for row in rows)
        meta = [
            (name or f"{_ROWS}:{place + 1}", number, "", "", "", "")
            for name, number, place in zip(ids, numbers, places, strict=True)
        ]
        cells = np.array([list(map(row.get, features)) for row in rows], object)
        for name, placeholders in self.settings.missing.items():
            for place, feature in enumerate(features):
                if plain_name(feature) == plain_name(name):
                    blank_placeholders(cells[:, place], placeholders, Format("number"))
        return Index(
            self.layout.name,
            pd.DataFrame(np.array(meta, object), columns=_META, dtype=object, copy=False),
            pd.DataFrame(cells, columns=pd.Index(features, dtype=object), dtype=object, copy=False),
        )

    def _read_packed(self, path: str) -> Index:
        layout, ending = self.layout, suffix(path)
        own = ending in layout.packed_suffixes or (bool(layout.packed_suffixes) and ending not in TABLES)
        if not own:
            return self._read_table(Path(path), path)
        return layout.read_file(Path(path), path, self.settings)

    def _read_rows(self, rows: Sequence[Mapping[str, Any]], places: Sequence[int]) -> Index:
        """Cells keep their own types, since a column's common type would depend on the other rows."""
        frame = pd.DataFrame(rows, dtype=object)
        if numeric := [name for name, cells in frame.items() if all(type(cell) is float for cell in cells.array)]:
            frame = pd.DataFrame(
                {name: cells.astype(float) if name in numeric else cells for name, cells in frame.items()}
            )
        index = self._read_table(frame, _ROWS)
        if len(index) != len(rows):
            return index
        own = {f"{_ROWS}:{line}": f"{_ROWS}:{place + 1}" for line, place in enumerate(places, 1)}
        return replace(index, meta=index.meta.assign(name=[own.get(name, name) for name in index.meta["name"]]))

    def _read_table(self, table: Path | pd.DataFrame, name: str) -> Index:
        layout = cast(Layout, _Sealing(self.layout, Budget(self._megabytes)))
        return read_table(table, name, self.settings, predicting=True, layout=layout)


def _part(kind: Kind, values: Sequence[Any], columns: Hashable = None) -> Part:
    """A large part is a batch already."""
    return Part(kind, values, (kind, columns) if len(values) <= _MOST_TO_JOIN else None)
