"""Point clouds in text files, with or without a header."""

import csv
import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from farshore.data.encoding import open_text
from farshore.data.limits import MAX_POINTS

HEADER_LINES = 30
_COMMAS = str.maketrans(",;", "  ")
_DECIMAL_COMMAS = str.maketrans(",;", ". ")
_UNIT = re.compile(r"\s*[\[(].*?[\])]")
_AXIS = re.compile(r"(?:(?:pos|position|point|coord|coordinate)s?[\W_]*)?([xyz])(?:[\W_]*(?:coord\w*|pos|[cm]?m))?")
_MAP_AXES = {"easting": "x", "northing": "y", "elevation": "z", "points:0": "x", "points:1": "y", "points:2": "z"}
_COUNTERS = ("", "id", "index", "idx", "no", "nr", "point_id", "time", "timestamp")


def axis_columns(names: Sequence[str]) -> list[int] | None:
    """Where x, y and z are among the names of columns."""
    found: dict[str, int] = {}
    for place, name in enumerate(names):
        name = _UNIT.sub("", name).strip("\"' ").casefold()
        match = _AXIS.fullmatch(name)
        found.setdefault(match[1] if match else _MAP_AXES.get(name, ""), place)
    return [found[axis] for axis in "xyz"] if set("xyz") <= found.keys() else None


def _separators(line: str) -> dict[int, int]:
    """Commas are decimal marks where something else parts the numbers."""
    return _DECIMAL_COMMAS if re.search(r"\d(;|\s+[-+\d])", line) and re.search(r"\d,\d", line) else _COMMAS


def is_point(line: str) -> bool:
    """Whether a line of text is three or more numbers."""
    try:
        return len([float(cell) for cell in line.translate(_separators(line)).replace('"', " ").split()]) >= 3
    except ValueError:
        return False


def _is_content(line: str) -> bool:
    return bool(line.strip(" ,;\t\r\n")) and not line.startswith(("#", "//"))


def _delimiter(line: str) -> str | None:
    """`None` stands for any run of spaces."""
    marks = ";\t" if _separators(line) is _DECIMAL_COMMAS else ";\t,"
    return next((mark for mark in marks if mark in line), None)


def _cells(line: str, delimiter: str | None) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter)) if delimiter else line.split()


def _named_columns(header: str, row: str) -> tuple[list[int], str | None] | None:
    """Where x, y and z are in a row, and what parts its cells, if `header` names its columns."""
    header = _UNIT.sub("", header).lstrip("#/% ")
    own = _delimiter(header)
    delimiter = own if own and own in row else _delimiter(row)
    names, cells = _cells(header, own), _cells(row, delimiter)
    columns = axis_columns(names)
    if columns is None and len(names) >= 4 and names[0].strip('" ').casefold() in _COUNTERS:
        columns = [1, 2, 3]
    if columns is None:
        return None
    if len(cells) == len(names) + 1 and row.startswith('"') and header.startswith('"'):  # R's row names.
        columns = [column + 1 for column in columns]
    elif len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
        return None
    is_units = not any(re.search(r"\d|nan", cells[column], re.IGNORECASE) for column in columns)
    return None if is_units else (columns, delimiter)


def read_lines(path: Path) -> np.ndarray:
    """(P, 3) from the columns that a header calls x, y and z, or else from the first three."""
    with open_text(path) as file:
        lines = iter(lambda: file.readline(100_000), "")
        above: list[str] = []
        for first in islice(lines, HEADER_LINES):
            headers = reversed(above) if _is_content(first) else ()
            named = next(filter(None, (_named_columns(header, first) for header in headers)), None)
            if named or is_point(first):
                break
            above.append(first)
        else:
            raise ValueError("its first lines hold no x, y and z")
        rows = islice(filter(_is_content, chain([first], lines)), MAX_POINTS + 1)
        if named and (named[0] != [0, 1, 2] or not is_point(first)):
            columns, delimiter = named
            pointed = rows if delimiter == "," else (row.replace(",", ".") for row in rows)
            return np.loadtxt(pointed, delimiter=delimiter, usecols=columns, quotechar='"', ndmin=2)
        plain = (row.translate(_separators(row) if "," in row else _COMMAS).replace('"', " ") for row in rows)
        return np.loadtxt(plain, usecols=(0, 1, 2), ndmin=2)
