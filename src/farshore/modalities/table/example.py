"""Predicts for the rows of CSV or TSV files, which are the arguments. Needs onnxruntime and numpy.

Dates that are written neither as in training nor in ISO 8601 also need pandas.
"""

from pathlib import Path

import numpy as np

from farshore.data import dates, numbers
from farshore.data.columns import MISSING
from farshore.data.plain_rows import read_rows
from farshore.data.schema import placeholder_flags
from farshore.modalities.example import main
from farshore.modalities.table.columns import Column, category_name


def _texts(rows: list[dict[str, str]], column: Column, about: dict) -> list[str]:
    """With `""` for a missing value."""
    texts = [row[column.name].strip() for row in rows]
    declared = placeholder_flags(texts, about["missing"].get(column.name, ()), column.format)
    return ["" if hidden or text in MISSING else text for text, hidden in zip(texts, declared, strict=True)]


def read(path: str, about: dict) -> list[dict[str, str]]:
    """What only the whole file shows is settled here: the order of day and month, or an old run's decimal mark."""
    columns = [Column.load(each) for each in about["columns"]]
    rows, delimiter = read_rows(Path(path), [column.name for column in columns], about["reading"])
    for column in columns:
        if column.kind == "date":
            texts = _texts(rows, column, about)
            settled = column.format.in_order(dates.day_comes_first(texts)).dates_from_texts(texts)
        elif column.kind == "number" and not column.format.limits:
            settled = numbers.from_texts(_texts(rows, column, about), "," if delimiter == ";" else ".")
        else:
            continue
        for row, value in zip(rows, settled, strict=True):
            row[column.name] = f"{value:.17e}" if column.kind == "number" else str(value)
    return rows


def padded(words: list[list[str]]) -> np.ndarray:
    width = max(2, *map(len, words))
    return np.array([each + [""] * (width - len(each)) for each in words], object)


def prepare(rows: list[dict[str, str]], about: dict) -> dict[str, np.ndarray]:
    """The graph scales, fills what is missing, makes categories one-hot and takes dates apart."""
    feeds: dict[str, list] = {}
    words: list[list[str]] = [[] for _ in rows]
    for column in map(Column.load, about["columns"]):
        texts = _texts(rows, column, about)
        if column.kind == "number":
            feeds.setdefault("numbers", []).append(column.format.numbers_from_texts(texts))
        elif column.kind == "date":
            feeds.setdefault("dates", []).append(dates.as_seconds(column.format.dates_from_texts(texts)))
        elif column.kind == "category":
            codes = column.codes_of_names([category_name(text) for text in texts])
            feeds.setdefault("categories", []).append(column.keys(np.where([*map(bool, texts)], codes, -1)))
        else:
            for found, text in zip(words, texts, strict=True):
                found += (f"{column.name}:{column.categories[at]}" for at in column.word_places(category_name(text)))
    stacked = {name: np.column_stack(columns) for name, columns in feeds.items()}
    return stacked | ({"words": padded(words)} if about.get("words") else {})


if __name__ == "__main__":
    main(__doc__, read, prepare, size=1024)
