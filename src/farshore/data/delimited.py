"""Text files of rows and cells: tables, recordings and point clouds."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from farshore.data.columns import MISSING
from farshore.data.encoding import read_text
from farshore.data.limits import MAX_ROW_CHARACTERS
from farshore.data.numbers import other_mark
from farshore.data.sheets import HEAD_ROWS, Record
from farshore.errors import UsageError
from farshore.spelling import fold

Name = TypeVar("Name")
BLANKS = " "
"""The delimiter that stands for any run of spaces and tabs."""
ONE_COLUMN = "\x1f"
"""The delimiter of a file whose commas are text or decimal marks."""
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+|\.)?|\.\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_MARKDOWN = re.compile(r"```\w*\s*|[-|: ]*--:? ?\|[-|: ]*\s*")
"""A code fence, or the rule below a table's header."""


@contextmanager
def _long_cells() -> Iterator[None]:
    host_limit = csv.field_size_limit(MAX_ROW_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(host_limit)


def _reader(lines: Iterable[str], delimiter: str, padded: bool = False, **dialect: Any) -> Any:
    if delimiter == BLANKS:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=not padded, **dialect)


def _usual_width(rows: Sequence[list[str]]) -> int:
    """Of the later rows, since notes may stand above a table. It is 1 where nothing parts them."""
    later = rows[len(rows) // 2 :]
    if 2 * sum(any(map(str.strip, cells[1:])) for cells in later) < len(later) and not any(rows[0][1:]):
        return 1
    return Counter(map(len, later)).most_common(1)[0][0]


def _guess_delimiter(head: list[str], wanted: Collection[str]) -> str:
    """The one that shows the wanted columns, or else parts the first lines most evenly."""
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE):
        return hint[1]
    later = head[len(head) // 2 :]
    decimal_commas = "," not in head[0] and all(re.fullmatch(r"-?\d+(,\d+)?\s*", line) for line in later)
    if fold(head[0]) in wanted or (decimal_commas and any("," in line for line in later)):
        return ONE_COLUMN
    if re.fullmatch(r'("[^"]*" )+"[^"]*"\s*', head[0]):
        return BLANKS  # As R's write.table parts cells.
    rows = {delimiter: list(_reader(head, delimiter)) for delimiter in "\t;|, "}
    widths = {delimiter: _usual_width(each) for delimiter, each in rows.items()}

    def score(delimiter: str) -> tuple[int, int, bool]:
        parted, width = [cells for cells in rows[delimiter] if cells[1:]], widths[delimiter]
        named = max((sum(fold(cell) in wanted for cell in set(cells[:500])) for cells in parted[:20]), default=0)
        return named, sum(len(cells) == width for cells in parted), width == 1 and delimiter == ","

    best = max("\t;|,", key=score)
    words = [word for line in later for word in line.split()[:500]]
    numeric = sum(bool(_NUMBER.fullmatch(word)) for word in words) / max(1, len(words))
    only_marks = best == "," and "," not in head[0] and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in later)
    by_blanks = numeric >= (0.5 if widths[best] == 1 or only_marks else 1) and widths[BLANKS] > widths["\t"]
    return BLANKS if by_blanks and score(BLANKS)[1] > len(rows[BLANKS]) / 3 else best


class Delimited:
    """A file whose cells are parted by commas, semicolons, tabs, bars or blanks.

    `wanted` are folded column names that the header may have.
    """

    def __init__(self, path: Path, encoding: str | None = None, wanted: Collection[str] = ()) -> None:
        self.path, self._data = path, read_text(path, encoding=encoding).encode()
        with _long_cells():
            filled = (line for line in self._lines() if line.strip() and not _MARKDOWN.fullmatch(line[:2000]))
            head = [line[:200_000] for line in islice(filled, HEAD_ROWS)]
            self.delimiter = _guess_delimiter(head, wanted) if head else ","

    def _lines(self) -> Iterator[str]:
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(self._data), "utf-8"), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                limit = f"the limit of {MAX_ROW_CHARACTERS:,} characters"
                raise UsageError(f"{self.path}:{number} is past {limit}. Shorten it.")
            yield line

    def _parse(self, **dialect: Any) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first line, its last line and its cells. A `csv.Error` holds the number of its row's line."""
        reader, done = _reader(self._lines(), self.delimiter, **dialect), 0
        with _long_cells():
            try:
                for cells in reader:
                    yield done + 1, reader.line_num, cells
                    done = reader.line_num
            except csv.Error:
                raise csv.Error(done + 1) from None

    def _stray_quote(self) -> int | None:
        """The line of a quote that is never closed, or that a quote in a later row seems to close."""
        try:
            spans = [(first, last) for first, last, _ in self._parse(strict=True) if last > first]
        except csv.Error as error:
            return error.args[0]
        if not spans:
            return None
        counts = [line.count(self.delimiter) if line.strip() else None for line in self._lines()]
        usual = Counter(filter(None, counts)).most_common(1)
        whole_row = {None, *(count for count, _ in usual)}
        swallowing = [(first, last) for first, last in spans if set(counts[first - 1 : last]) <= whole_row]
        # The lines of a true cell hardly hold tabs, but now and then they hold as many commas as a row.
        convincing = swallowing == spans and any(last > first + 2 for first, last in spans)
        return swallowing[0][0] if swallowing and (self.delimiter == "\t" or convincing) else None

    @cached_property
    def _quoting(self) -> Any:
        """Stray quotes are text where they cannot hide a delimiter, and forgiven where they swallow no row."""
        if b'"' not in self._data or (line := self._stray_quote()) is None:
            return csv.QUOTE_MINIMAL
        if self.delimiter in ("\t", ONE_COLUMN):
            return csv.QUOTE_NONE
        try:
            if not any(last > first or "".join(cells[-1:]).endswith("\n") for first, last, cells in self._parse()):
                return csv.QUOTE_MINIMAL
        except csv.Error:
            pass
        what = f"{self.path}:{line} has a stray or unclosed quote."
        raise UsageError(f"{what} Put the cell in quotes and double the quotes inside it.")

    def records(self) -> Iterator[Record]:
        """Each row's first line, counted from 1, and its cells."""
        rows = ((first, cells) for first, _, cells in self._parse(quoting=self._quoting))
        if b"```" not in self._data and b"--" not in self._data:
            return rows
        rules = {number for number, line in enumerate(self._lines(), 1) if _MARKDOWN.fullmatch(line[:2000])}
        return ((first, cells) for first, cells in rows if first not in rules)

    def padded_records(self) -> Iterator[Record]:
        """The rows that have blanks around a cell, with those blanks, as most other readers keep them."""
        if self.delimiter == BLANKS or b" " not in self._data:
            return
        with suppress(csv.Error):
            for first, _, cells in self._parse(quoting=self._quoting, padded=True):
                if cells != list(map(str.strip, cells)):
                    yield first, cells

    @cached_property
    def head(self) -> list[Record]:
        """The first rows that are not empty, with their cells trimmed."""
        trimmed = ((line, [cell.strip() for cell in cells]) for line, cells in self.records())
        return list(islice(((line, cells) for line, cells in trimmed if any(cells)), HEAD_ROWS))

    @property
    def decimal_mark(self) -> str:
        """As the later rows of the head show it."""
        cells = (cell for _, row in self.head[len(self.head) // 2 :] for cell in row)
        return "," if self.delimiter != "," and any("," in each and _NUMBER.fullmatch(each) for each in cells) else "."

    def columns(self, start: int, names: Sequence[Name], comments: tuple[str, ...] = ("#",)) -> dict[Name, np.ndarray]:
        """The first columns of the rows from line `start` on: as float64 where each cell is a number or missing, and
        else as strings. Empty lines, and those that start with one of `comments`, are passed over.
        """
        mark, width = self.decimal_mark, len(names)
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # Most files hold only numbers.
            lines = islice(io.TextIOWrapper(io.BytesIO(self._data), "utf-8"), start - 1, None)
            values = np.loadtxt(
                (line.replace(",", ".") if "." not in line else "?" for line in lines) if mark == "," else lines,
                delimiter=None if self.delimiter == BLANKS else self.delimiter,
                comments=None,
                ndmin=2,
            )
            if values.shape[1] == width:
                return dict(zip(names, values.T, strict=True))
        rows = []
        for line, cells in self.records():
            blank = len(cells) < min(width, 2) and not "".join(cells).strip()
            if line >= start and not blank and not cells[0].startswith(comments if cells[0] not in MISSING else ()):
                if "".join(cells[width:]).strip():
                    raise UsageError(f"{self.path}:{line} has {len(cells)} cells, and the header {width}. Mend it.")
                rows.append(cells[:width] + [""] * (width - len(cells)))
        return {name: _typed([cells[place].strip() for cells in rows], mark) for place, name in enumerate(names)}


def _typed(cells: list[str], mark: str) -> np.ndarray:
    if all(cell in MISSING or (_NUMBER.fullmatch(cell) and other_mark(mark) not in cell) for cell in cells):
        return np.array(["nan" if cell in MISSING else cell.replace(",", ".") for cell in cells], np.float64)
    return np.array(["" if cell in MISSING else cell for cell in cells], object)
