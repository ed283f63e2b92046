"""What users should hear where a column's cells are unlike those that the run was trained on."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from farshore.data.columns import known_text
from farshore.data.schema import doubts
from farshore.errors import listing
from farshore.modalities.table.columns import Column

_FEWEST_TO_JUDGE = 5
_MOST_WARNINGS = 8


def _rows(column: Column, cells: pd.Series, odd: np.ndarray, what: str) -> str:
    examples = (f"{cell:g}" if isinstance(cell, float) else str(cell)[:40] for cell in cells[odd].unique()[:4])
    return f"Column '{column.name}': {odd.sum():,} of {len(cells):,} rows hold {what} ({listing(examples, 3)})"


def notes(column: Column, cells: pd.Series) -> Iterator[str]:
    if column.kind == "category" and (odd := column.codes(cells) == len(column.categories)).any():
        what = "a category that is new, or was rare in training"
        yield f"{_rows(column, cells, odd, what)}, and are read as other."
    if column.kind == "text" and (odd := known_text(cells).notna().to_numpy() & ~column.bag(cells).any(1)).any():
        yield f"{_rows(column, cells, odd, 'no word that the model knows')}, and are read as empty."


def warnings(columns: Sequence[Column], cells: Mapping[str, pd.Series]) -> list[str]:
    """A few for cells that may be misread, and one for all values that are far outside the training range."""
    numeric = [column for column in columns if column.kind == "number"]
    read = {column.name: column.format.read(cells[column.name]) for column in numeric}
    far = [(column, rows) for column in numeric if (rows := far_rows(column, read[column.name].to_numpy())).any()]
    found = misreadings(columns, cells, read)
    return [*found, far_warning(far, cells)] if far else found


def misreadings(columns: Sequence[Column], cells: Mapping[str, pd.Series], read: Mapping[str, pd.Series]) -> list[str]:
    """`read` holds the columns that have been read already."""
    doubtful = []
    for column in (each for each in columns if each.kind in ("number", "date")):
        own = read[column.name] if column.name in read else column.format.read(cells[column.name])
        doubtful += [(column.name, *doubt) for doubt in doubts(column.format, cells[column.name], own)]
    found = [f"Column '{name}': {what} {fix}" for name, what, fix in doubtful[:_MOST_WARNINGS]]
    if rest := dict.fromkeys(name for name, _, _ in doubtful[_MOST_WARNINGS:]):
        found.append(f"{len(rest):,} more columns may be misread: {listing(rest, 30)}. Check them too.")
    return found


def far_warning(far: Sequence[tuple[Column, np.ndarray]], cells: Mapping[str, pd.Series]) -> str:
    """The columns with the most such rows come first."""
    what, fix = "values far outside the training range", "Check the units, or declare placeholders with --missing."
    if len(far) == 1:
        ((column, rows),) = far
        what += f" of {column.format.low:g} to {column.format.high:g}"
        return f"{_rows(column, cells[column.name], rows, what)}. {fix}"
    names = [f"'{column.name}'" for column, _ in sorted(far, key=lambda each: -each[1].sum())]
    rows = np.logical_or.reduce([rows for _, rows in far])
    return f"{rows.sum():,} of {len(rows):,} rows hold {what}, in {listing(names, _MOST_WARNINGS)}. {fix}"


def far_rows(column: Column, values: np.ndarray) -> np.ndarray:
    """Values in far smaller units can lie inside a range that holds zero; then nearly all of them are tiny."""
    if column.format.low is None:
        return np.zeros(len(values), bool)
    sized = np.abs(values) > 0
    tiny = sized & (np.abs(values) < column.format.typical / 100)
    return column.format.is_far(values) | (tiny & (tiny.sum() >= max(_FEWEST_TO_JUDGE, 0.9 * sized.sum())))
