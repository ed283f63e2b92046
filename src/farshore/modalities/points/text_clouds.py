"""Point clouds in text files, with or without a header."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from farshore.data import numbers
from farshore.data.delimited import Delimited

HEADER_LINES = 30
_COMMENT_MARKS = ("#", "//")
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


def _is_point(cells: Sequence[str]) -> bool:
    """Whether a row starts with three numbers."""
    known = [cell for cell in cells[:3] if cell.lower() != "nan"]
    return len(cells) >= 3 and bool(np.isfinite(numbers.from_texts(known)).all())


def _named_columns(header: str, row: list[str]) -> list[int] | None:
    """Where x, y and z are in a row, if `header` names its columns. Its names may be parted in another way."""
    header = re.sub(r"(?i)^[#/% ]*((columns|fields|format): *)?", "", _UNIT.sub("", header))
    names = header.split("\n") if "\n" in header else re.split(r"[,;]\s*|\s+", header)
    names = names[1:] if not names[0] and len(names) > len(row) else names
    columns = axis_columns(names)
    if columns is None and len(names) >= 4 and names[0].strip().casefold() in _COUNTERS:
        columns = [1, 2, 3]
    if columns is None or len(row) <= max(columns):
        return None
    is_units = not any(re.search(r"\d|nan", row[column], re.IGNORECASE) for column in columns)
    return None if is_units else columns


def _start(file: Delimited) -> tuple[int, list[int]]:
    """The line of the first point, and the columns of its coordinates."""
    above: list[str] = []
    for line, cells in file.head[:HEADER_LINES]:
        if not cells[0].startswith(_COMMENT_MARKS):
            named = next(filter(None, (_named_columns(header, cells) for header in reversed(above))), None)
            if named or _is_point(cells):
                return line, named or [0, 1, 2]
        above.append("\n".join(cells))
    raise ValueError("its first lines hold no x, y and z")


def holds_points(path: Path, encoding: str | None = None) -> bool:
    """Whether most of the first rows of a text file have coordinates."""
    try:
        file = Delimited(path, encoding)
        start, columns = _start(file)
    except ValueError:
        return False
    points = [_is_point([cells[place] for place in columns if place < len(cells)]) for _, cells in file.head]
    return 2 * sum(points) >= sum(line >= start for line, _ in file.head) >= len(file.head) / 2


def read_lines(path: Path, encoding: str | None = None) -> np.ndarray:
    """(P, 3) from the columns that a header calls x, y and z, or else from the first three."""
    file = Delimited(path, encoding)
    start, places = _start(file)
    rows = [cells for line, cells in file.head if line >= start and not cells[0].startswith(_COMMENT_MARKS)]
    header = next((cells for line, cells in reversed(file.head) if line < start), [])
    if len(rows[0]) == len(header) + 1 and all(cells[0] == str(number) for number, cells in enumerate(rows, 1)):
        places = [place + 1 for place in places]  # R numbers its rows, and gives that column no name.
    columns = file.columns(start, range(max(map(len, rows))), _COMMENT_MARKS)
    points = np.column_stack([_coordinate(columns[place], file.decimal_mark) for place in places])
    if len(points) > 1 and np.isfinite(points[-1, 0]) and np.isnan(points[-1, 2]):
        raise ValueError("the file is cut short")
    return points


def _coordinate(cells: np.ndarray, mark: str) -> np.ndarray:
    if cells.dtype.kind != "O":
        return cells
    values = numbers.from_texts(cells, mark)
    if wrong := next((cell for cell in cells[np.isnan(values)] if cell and "inf" not in cell.lower()), None):
        raise ValueError(f"the coordinate '{wrong[:40]}' is no number")
    return values
