"""A short cut for a few rows of Python values, as a server gets them. pandas costs more for a column than they do."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from farshore.data.columns import MISSING, cell_text
from farshore.data.index import Index
from farshore.data.numbers import PLAIN
from farshore.data.schema import blank_placeholders
from farshore.modalities.table import mismatch
from farshore.modalities.table.columns import ABSENT, Column, category_name
from farshore.modalities.table.encoding import KINDS
from farshore.modalities.table.reading import UNAMBIGUOUS

_MOST_ROWS = 256
_NUMBER_TYPES = frozenset((float, int, bool, type(None)))
_MISSING = frozenset(MISSING)
_PLAIN, _UNAMBIGUOUS = re.compile(PLAIN), re.compile(UNAMBIGUOUS, re.ASCII)


@dataclass
class PlainRows:
    numbers: np.ndarray
    """(rows, columns of numbers)."""
    cells: np.ndarray
    places: dict[str, int]
    """Of each column in `cells`."""
    spelled: list[Column] = field(default_factory=list)
    """The columns of numbers in which a cell is not written plainly."""

    def series(self, column: Column) -> pd.Series:
        return pd.Series(self.cells[:, self.places[column.name]], dtype=object)


class RowReader:
    """Gives what the general reading gives, where columns have their exact names."""

    def __init__(self, columns: Sequence[Column], placeholders: Callable[[str], list[str]]) -> None:
        self._columns = columns
        self._placeholders = [(each, given) for each in columns if (given := placeholders(each.name))]
        self._groups = {kind: found for kind in KINDS if (found := [each for each in columns if each.kind == kind])}
        self._numeric = self._groups.get("number", [])
        formats = [each.format for each in self._numeric]
        self._low, self._high = (np.array([getattr(each, end) for each in formats], float) for end in ("low", "high"))
        self._tiny = np.array([each.typical for each in formats]) / 100
        self._codes = {
            each.name: {name: code for code, name in enumerate(each.categories) if name not in _MISSING}
            for each in self._groups.get("category", ())
        }

    def read(self, index: Index) -> PlainRows | None:
        """None where the general reading is needed."""
        if not 0 < len(index) <= _MOST_ROWS or index.extras:
            return None
        cells = index.inputs.to_numpy()
        places = {name: place for place, name in enumerate(index.inputs.columns.tolist())}
        if cells.dtype != object or not all(each.name in places for each in self._columns):
            return None
        if self._placeholders:
            cells = cells.copy()
        for column, given in self._placeholders:
            own = cells[:, places[column.name]]
            if not _NUMBER_TYPES.union([str]).issuperset(map(type, own)) or column.kind == "date":
                return None
            blank_placeholders(own, given, column.format)
        numbers = cells[:, [places[each.name] for each in self._numeric]]
        rows = PlainRows(numbers, cells, places)
        if not _NUMBER_TYPES.issuperset(map(type, numbers.flat)):
            self._read_texts(rows)
        try:
            numbers = rows.numbers.astype(np.float64)
        except OverflowError:
            return None
        rows.numbers = np.where(np.isfinite(numbers), numbers, np.nan)
        return rows

    def _read_texts(self, rows: PlainRows) -> None:
        """Turn those of `rows.numbers` that are text into numbers. Most are read alike under any format."""
        cells = rows.numbers.ravel().tolist()
        texts = {cell for cell in cells if type(cell) is str}
        read = {text: float(text) for text in filter(_UNAMBIGUOUS.fullmatch, texts)} | dict.fromkeys(texts & _MISSING)
        cells = [read.get(cell, cell) if type(cell) is str else cell for cell in cells]
        rows.numbers = np.fromiter(cells, object, len(cells)).reshape(rows.numbers.shape)
        if _NUMBER_TYPES.issuperset(map(type, cells)):
            return
        for column, own in zip(self._numeric, rows.numbers.T, strict=True):
            plain = column.format.mark == "." and not column.format.whole
            others = [cell for cell in own if type(cell) not in _NUMBER_TYPES]
            if not all(plain and type(cell) is str and _PLAIN.fullmatch(cell) for cell in others):
                own[:] = column.format.numbers(rows.series(column))
                rows.spelled.append(column)

    def parts(self, rows: PlainRows) -> list[np.ndarray]:
        """What the `Encoder` takes."""
        read = {
            "category": lambda column: self._category_codes(column, rows.cells[:, rows.places[column.name]]),
            "date": lambda column: column.seconds(rows.series(column)),
            "text": lambda column: column.bag(rows.series(column)),
        }
        return [
            rows.numbers if kind == "number" else np.column_stack(list(map(read[kind], group)))
            for kind, group in self._groups.items()
        ]

    def _category_codes(self, column: Column, cells: np.ndarray) -> list[int]:
        known = self._codes[column.name]

        def code(cell: object) -> int:
            if (text := cell_text(cell).strip()) in _MISSING:
                return ABSENT
            found = known.get(text.lower())
            return int(column.codes_of_names([category_name(text)])[0]) if found is None else found

        return list(map(code, cells))

    def warnings(self, rows: PlainRows) -> list[str]:
        """Only a column with a value outside its training range, or a tiny one, can be far from that range."""
        dates, numbers = self._groups.get("date", []), rows.numbers
        doubted = [*rows.spelled, *dates]
        found = mismatch.misreadings(doubted, {each.name: rows.series(each) for each in doubted}, {})
        odd = (numbers < self._low) | (numbers > self._high) | ((np.abs(numbers) < self._tiny) & (numbers != 0))
        suspects = ((self._numeric[place], numbers[:, place]) for place in np.flatnonzero(odd.any(0)))
        far = [(column, mask) for column, values in suspects if (mask := mismatch.far_rows(column, values)).any()]
        return [*found, mismatch.far_warning(far, {far[0][0].name: rows.series(far[0][0])})] if far else found
