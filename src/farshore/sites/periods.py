"""The day, week or month of each of a site's samples."""

from typing import Any

import numpy as np
import pandas as pd

from farshore.console import log
from farshore.data import dates
from farshore.data.index import Index
from farshore.data.read import read_index
from farshore.data.schema import Format
from farshore.errors import UsageError, listing, unknown
from farshore.predictors import Predictor
from farshore.settings import Settings
from farshore.sites.columns import HasColumns
from farshore.spelling import fold

_FREQUENCIES = {"day": "D", "week": "W-SUN", "month": "M"}
DEFAULT_PERIOD = "month"
MOST_PERIODS = 1000


def check_period(time_column: str | None, period: str | None) -> None:
    if period is not None and period not in _FREQUENCIES:
        raise unknown("period", period, _FREQUENCIES)
    if period is not None and not time_column:
        raise UsageError("--period needs the time of each sample. Name its column with --time-column.")


def period_starts(
    model: Predictor, data: Any, settings: Settings, sites: Index, time_column: str, period: str
) -> np.ndarray:
    """For each sample of `sites`, which is `data` as it was read, its period's first day; `""` where it has no time."""
    cells = _time_cells(model, data, settings, sites, time_column)
    times = pd.Series(_format(model, time_column, cells).dates(cells))
    if (lost := times.isna().to_numpy()).any():
        what = f"{lost.sum():,} of {len(times):,} samples have no date in '{time_column}'"
        what += f" ({listing(map(repr, cells[lost].unique()), 3)})"
        if lost.mean() > 0.5:
            raise UsageError(f"{what}. Write its dates as 2024-01-31, or name another column with --time-column.")
        log.warning("%s. They count for their site, and for no period.", what)
    starts = times.dt.to_period(_FREQUENCIES[period]).dt.start_time.dt.strftime("%Y-%m-%d")
    if (count := starts.nunique()) > MOST_PERIODS:
        raise UsageError(
            f"{count:,} periods are past the limit of {MOST_PERIODS:,}. Choose a longer --period, or give less data."
        )
    return starts.fillna("").to_numpy(object)


def _time_cells(model: Predictor, data: Any, settings: Settings, sites: Index, name: str) -> pd.Series:
    """Every reader can carry one column beside the samples, as their group. So the data is read again for it."""
    as_group: dict[str, Any] = {"group_column": name, "group_regex": None, "classes": (), "rename": {}}
    cells = read_index(data, settings.model_copy(update=as_group), model.classes).meta["group"]
    if len(cells) != len(sites):
        raise UsageError(f"--time-column {name} changes within a recording. Name a column that has one time for each.")
    if (cells == "").all():
        raise UsageError(
            f"The data has no values in a column '{name}'. Name another with --time-column. "
            "For files, give a table that lists them, with the columns file_name and that one."
        )
    return cells


def _format(model: Predictor, name: str, cells: pd.Series) -> Format:
    """That of the training data, where the column is one of the model's."""
    for column in model.modality.columns if isinstance(model.modality, HasColumns) else ():
        if column.kind == "date" and fold(column.name) == fold(name):
            return column.format
    texts = cells.unique().tolist()
    day_first = dates.day_comes_first(texts)
    if day_first is None and (unsure := [text for text in dates.in_either_order(texts) if "." not in text[:6]]):
        raise UsageError(
            f"In column '{name}', '{unsure[0]}' could have the day or the month first. Write its dates as 2024-01-31."
        )
    return Format("date", day_first=bool(day_first))
