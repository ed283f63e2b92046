"""Rows that remark on a table and are no samples: units below the header, and totals at the end."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from farshore.data.columns import MISSING, NO_NUMBER
from farshore.data.index import Problem
from farshore.data.sheets import HEAD_ROWS, Sheet

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|average:?", re.IGNORECASE)
_NUMBER = r"[-+<>$€£(]* ?[.,]?\d[-+\d.,:/ eE%)]*"


def is_total(last: Sequence[str], column: Callable[[int], Iterable[str]]) -> bool:
    """Whether the last row is a word such as `Total`, which is not in its `column` again, and then only numbers."""
    cells = [(place, cell) for place, cell in enumerate(last) if cell]
    if len(cells) < 2 or not _TOTAL.fullmatch(cells[0][1]) or list(column(cells[0][0])).count(cells[0][1]) > 1:
        return False
    return not any(re.search(r"[^\W\d]", cell) for _, cell in cells[1:])


def are_units(head: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has no number and no cell that recurs, and has words where the rows below have numbers."""
    worded = [
        cells for cells in zip(*head, strict=True) if cells[0] not in MISSING and cells[0].lower() not in NO_NUMBER
    ]
    if not worded:  # Dashes say that the columns have no unit.
        return len(head[0]) > 1 and "-" in head[0] and set(head[0]) <= {"", "-"}
    if any(re.fullmatch(_NUMBER, first) or first in below for first, *below in worded):
        return False
    filled = ([cell.strip() for cell in cells[1:] if cell.strip() not in MISSING] for cells in worded)
    numeric = sum(sum(bool(re.fullmatch(_NUMBER, cell)) for cell in cells) > 0.8 * len(cells) for cells in filled)
    return numeric >= 2 or (numeric == len(worded) == 1 and len(head[0]) > 1)


def without_remarks(sheet: Sheet, name: str) -> tuple[Sheet, list[Problem]]:
    """Only tables that people lay out have such rows, and all their cells are text."""
    frame, found = sheet.frame, {}
    if len(frame) < 2 or not all(dtype == "str" for dtype in frame.dtypes):
        return sheet, []
    if are_units(frame.iloc[:HEAD_ROWS].fillna("").to_numpy().tolist()):
        found[int(sheet.lines[0])] = "A row of units below the header was left out."
    if not frame.iloc[-1].hasnans and is_total(frame.iloc[-1].tolist(), lambda place: frame.iloc[:, place]):
        found[int(sheet.lines[-1])] = "A last row of totals was left out."
    keep = ~np.isin(sheet.lines, list(found))
    problems = [Problem(f"{name}:{line}", what, "Remove it.") for line, what in found.items()]
    return replace(sheet, frame=frame[keep], lines=sheet.lines[keep]) if found else sheet, problems
