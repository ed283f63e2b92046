"""Scores for each value of a column, such as sex or age."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.data.read import read_index
from farshore.errors import UsageError
from farshore.inference.evaluation import evaluate
from farshore.predictors import Predictor
from farshore.settings import Settings
from farshore.spelling import fold

EMPTY = "(empty)"
_PREFIX = "by "
_MOST_NUMBERS, _MOST_VALUES = 20, 200


def with_columns(index: Index, data: Any, settings: Settings, classes: list[str], columns: list[str]) -> Index:
    """`index`, which was read from `data`, with the groups of these columns in its `meta`.

    Every layout that has a table can give any column as the samples' `group`, be it an input, ignored or unused.
    """
    found = {}
    for column in columns:
        role = {settings.domain_column or "domain": "domain", settings.label_column or "label": "label"}.get(column)
        cells = index.meta[role] if role else _read_column(index, data, settings, classes, column)
        found[_PREFIX + column] = _as_groups(pd.Series(cells.to_numpy()), column)
    return replace(index, meta=index.meta.assign(**found))


def _read_column(index: Index, data: Any, settings: Settings, classes: list[str], column: str) -> pd.Series:
    ignored = tuple(name for name in settings.ignore_columns if fold(name) != fold(column))
    reading = settings.model_copy(update={"group_column": column, "group_regex": None, "ignore_columns": ignored})
    cells = read_index(data, reading, classes).meta["group"]
    if len(cells) != len(index):
        raise UsageError(f"--by {column} names a column that the samples are made from. Choose another.")
    unchanged = cells.tolist() == index.meta["group"].tolist() and not (settings.group_column or settings.group_regex)
    if unchanged or (cells == "").all():  # Some layouts have groups of their own, such as recordings.
        raise UsageError(
            f"The data has no values in a column '{column}'. --by takes a column of a table, or of a metadata.csv "
            "beside the files."
        )
    return cells


def _as_groups(cells: pd.Series, column: str) -> pd.Categorical:
    """Many different numbers are cut into quarters, which are the same in every domain."""
    cells = cells.mask(cells == "")
    numbers = pd.to_numeric(cells, errors="coerce")
    if numbers.count() < cells.count():
        names = sorted(cells.dropna().unique())
    else:
        bins = pd.qcut(numbers, 4, labels=False, duplicates="drop") if numbers.nunique() > _MOST_NUMBERS else numbers
        ends = numbers.groupby(bins).agg(["min", "max"])
        titles = {key: " to ".join(dict.fromkeys(f"{end:.15g}" for end in row)) for key, row in ends.iterrows()}
        cells, names = bins.map(titles), list(titles.values())
    if len(names) > _MOST_VALUES:
        raise UsageError(f"--by {column} has {len(names):,} values, and the limit is {_MOST_VALUES}. Choose another.")
    return pd.Categorical(cells.astype(object).fillna(EMPTY), list(dict.fromkeys([*names, EMPTY])))


def score_groups(model: Predictor, index: Index, columns: list[str]) -> dict[str, dict[str, dict[str, Any]]]:
    """By column and value, for labeled samples from `with_columns`. Numbers have no `recall`."""
    found: dict[str, dict[str, dict[str, Any]]] = {}
    index = index.take(model.target.scorable(index.meta["label"]))
    for column in columns:
        groups, found[column] = index.meta[_PREFIX + column], {}
        for value in groups.cat.remove_unused_categories().cat.categories:
            part = index.take(np.asarray(groups == value))
            details = evaluate(model, part, f"Testing {column} {value}", warn=False).details(model)
            recall = details.get("recall", details.get("tag_recall"))
            found[column][value] = {key: details[key] for key in ("score", "interval", "samples")} | {"recall": recall}
    return found
