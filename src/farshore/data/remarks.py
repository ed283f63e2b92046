"""Rows that remark on a table and are no samples: units below the header, and totals at the end."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from farshore.data.columns import MISSING, NO_NUMBER, as_text
from farshore.data.index import Problem
from farshore.data.sheets import HEAD_ROWS, Sheet

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|average:?", re.IGNORECASE)
_NUMBER = r"[-+<>$€£(]* ?[.,]?\d[-+\d.,:/ eE%)]*"


def _is_total(frame: pd.DataFrame) -> bool:
    """Whether the last row is a word such as `Total`, and then only numbers."""
    cells = [(name, cell) for name, cell in frame.iloc[-1].items() if cell]
    if len(cells) < 2 or not _TOTAL.fullmatch(cells[0][1]) or (frame[cells[0][0]] == cells[0][1]).sum() > 1:
        return False
    return not any(re.search(r"[^\W\d]", cell) for _, cell in cells[1:])


def _are_units(head: pd.DataFrame) -> bool:
    """Whether the first row has no number and no cell that recurs, and has words where the rows below have numbers."""
    words = {name: cell for name, cell in head.iloc[0].items() if cell not in MISSING and cell.lower() not in NO_NUMBER}
    if any(re.fullmatch(_NUMBER, cell) or (head[name] == cell).sum() > 1 for name, cell in words.items()):
        return False
    below = (as_text(head[name].iloc[1:]) for name in words)
    numeric = sum(cells[~cells.isin(MISSING)].str.fullmatch(_NUMBER).mean() > 0.8 for cells in below)
    return bool(numeric >= 2 or (numeric == len(words) == 1 and head.shape[1] > 1))


def without_remarks(sheet: Sheet, name: str) -> tuple[Sheet, list[Problem]]:
    """Only tables that people lay out have such rows, and all their cells are text."""
    frame, found = sheet.frame, {}
    if len(frame) < 2 or not all(dtype == "str" for dtype in frame.dtypes):
        return sheet, []
    if _are_units(frame.iloc[:HEAD_ROWS].fillna("")):
        found[int(sheet.lines[0])] = "A row of units below the header was left out."
    if not frame.iloc[-1].hasnans and _is_total(frame):
        found[int(sheet.lines[-1])] = "A last row of totals was left out."
    keep = ~np.isin(sheet.lines, list(found))
    problems = [Problem(f"{name}:{line}", what, "Remove it.") for line, what in found.items()]
    return replace(sheet, frame=frame[keep], lines=sheet.lines[keep]) if found else sheet, problems
