"""What users should hear where a column's cells are unlike those that the run was trained on."""

from collections.abc import Iterator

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


def warnings(column: Column, cells: pd.Series) -> Iterator[str]:
    if column.kind not in ("number", "date"):
        return
    read = column.format.read(cells)
    for what, fix in doubts(column.format, cells, read):
        yield f"Column '{column.name}': {what} {fix}"
    if column.kind == "number" and (far := _far(column, read.to_numpy())).any():
        what = f"values far outside the training range of {column.format.low:g} to {column.format.high:g}"
        yield (
            f"{_rows(column, cells, far, what)}. Check its units and its decimal mark, or declare a placeholder "
            "with --missing COLUMN=VALUE."
        )


def _far(column: Column, values: np.ndarray) -> np.ndarray:
    """Values in far smaller units can lie inside a range that holds zero; then nearly all of them are tiny."""
    if column.format.low is None:
        return np.zeros(len(values), bool)
    sized = np.abs(values) > 0
    tiny = sized & (np.abs(values) < column.format.typical / 100)
    return column.format.is_far(values) | (tiny & (tiny.sum() >= max(_FEWEST_TO_JUDGE, 0.9 * sized.sum())))


def shortened(messages: list[str]) -> list[str]:
    """A spectrum in other units would draw a warning for each of its hundreds of columns."""
    if len(messages) <= _MOST_WARNINGS + 1:
        return messages
    names = dict.fromkeys(each.removeprefix("Column ").partition(": ")[0] for each in messages[_MOST_WARNINGS:])
    rest = f"{len(names):,} more columns have cells unlike those of training: {listing(names, 30)}. Check them too."
    return [*messages[:_MOST_WARNINGS], rest]
