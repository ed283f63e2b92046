"""What a run learns about each column from its training rows."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from farshore.data import numbers
from farshore.data.columns import known_text
from farshore.data.schema import WORD, YES_OR_NO, Format

Scaling = Literal["robust", "standard", "log", "quantile"]
ABSENT = -1
"""In place of the code of a category or a word."""
DAY = 86_400
LOG_GAIN = 100.0
"""The signed logarithm is linear below a hundredth of the column's typical size, whatever its units."""
_QUANTILES = 33


def category_names(cells: pd.Series) -> pd.Categorical:
    """Each cell as a category. `1`, `01` and 1.0 are one, and so are `Red` and `red `."""
    codes, distinct = pd.factorize(known_text(cells))
    words = pd.Series(distinct, dtype="str")
    values = pd.Series(pd.to_numeric(words.where(words.str.fullmatch(numbers.PLAIN))))
    names = (
        words.str.normalize("NFC").str.lower().mask(np.isfinite(values), values.astype("str").str.removesuffix(".0"))
    )
    merged, categories = pd.factorize(names, sort=True)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], categories)


@dataclass(frozen=True)
class Column:
    """One column as a run stores it."""

    name: str
    format: Format
    categories: list[str] = field(default_factory=list)
    """For free text, its words."""
    centre: float = 0.0
    scale: float = 1.0
    """Of a number; of a date's trend."""
    knots: list[float] = field(default_factory=list)
    """A number's quantiles, under that scaling."""
    months: list[int] = field(default_factory=list)
    """Those in which the training dates lie, from 0."""
    yearly: bool = False
    """The trend counts years, not days."""

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Column":
        """Runs of format 1 store no `format`."""
        spelled = saved.get("format") or {"kind": "category" if saved["categories"] else "number", "limits": False}
        fields: dict[str, Any] = saved | {"format": Format(**spelled)}
        return cls(**fields)

    @property
    def kind(self) -> str:
        return self.format.kind

    def codes(self, cells: pd.Series) -> np.ndarray:
        """Each cell's category, where one past the last is any other."""
        names = category_names(cells)
        codes = pd.Index(self.categories).get_indexer(names.categories)
        if (codes < 0).any():
            meant = self._meanings(pd.Series(self.categories, dtype="str")).dropna().drop_duplicates(keep=False)
            same = pd.Index(meant).get_indexer(self._meanings(pd.Series(names.categories, dtype="str")))
            codes = np.where(codes < 0, np.append(meant.index, len(self.categories))[same], codes)
        return np.append(codes, ABSENT)[names.codes]

    def _meanings(self, names: pd.Series) -> pd.Series:
        """What other spellings of a category share: `1,5` and `1.5`, or `yes` and `true`."""
        if set(self.categories) <= YES_OR_NO.keys():
            return names.map(YES_OR_NO).astype(np.float64)
        return pd.Series(numbers.under(numbers.readings(names), self.format.mark))

    def bag(self, cells: pd.Series) -> np.ndarray:
        """(rows, words): whether each cell holds each of the column's words."""
        names, places = category_names(cells), {word: place for place, word in enumerate(self.categories)}
        found = np.zeros((len(names.categories) + 1, len(places)), bool)
        for row, text in enumerate(names.categories):
            found[row, [places[word] for word in re.findall(WORD, text) if word in places]] = True
        return found[names.codes]

    def seconds(self, cells: pd.Series) -> np.ndarray:
        """Each date in seconds since 1970, or NaN."""
        return (self.format.dates(cells) - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def fit_column(
    column: Column, cells: pd.Series, scaling: Scaling, most_categories: int, most_words: int
) -> Column | None:
    """`column` with what its kind needs, or None if its cells hold nothing to learn from."""
    if column.kind == "number":
        values = column.format.numbers(cells)
        return _fit_number(column, values[~np.isnan(values)], scaling)
    if column.kind == "date":
        dates = column.format.dates(cells)
        return _fit_date(column, dates[~np.isnat(dates)])
    counts = pd.Series(category_names(cells)).value_counts(sort=False)
    kept = _commonest(counts, 2, most_categories) if column.kind == "category" else _words(counts, most_words)
    return replace(column, categories=kept) if kept else None


def _commonest(counts: pd.Series, least: int, most: int) -> list[str]:
    counts = counts.sort_values(ascending=False, kind="stable")
    return list(counts.index[counts >= least][:most])


def _words(texts: pd.Series, most: int) -> list[str]:
    """The words that most rows hold. `texts` counts the rows of each text."""
    rows: Counter[str] = Counter()
    for text, count in texts.items():
        rows.update(dict.fromkeys(re.findall(WORD, str(text)), count))
    return _commonest(pd.Series(rows, dtype=np.int64).sort_index(), 2 if texts.sum() < 200 else 3, most)


def _fit_number(column: Column, values: np.ndarray, scaling: Scaling) -> Column | None:
    if not len(values):
        return None
    if scaling == "quantile":
        knots = np.quantile(values, np.linspace(0, 1, _QUANTILES), method="nearest")
        return replace(column, knots=knots.tolist())
    if scaling == "robust":
        centre = np.median(values)
        distances = np.abs(values - centre)
        # Ties are left out, or a flag or a mostly empty count would have no spread.
        scale = 1.5 * np.median(distances[distances > 0]) if distances.any() else 1
        return replace(column, centre=float(centre), scale=float(scale))
    if scaling == "log":
        values = np.sign(values) * np.log1p(np.abs(values) / (column.format.typical or 1) * LOG_GAIN)
    size = np.abs(values).max() or 1  # The squares of huge values would overflow.
    return replace(column, centre=float((values / size).mean() * size), scale=float((values / size).std() * size) or 1)


def _fit_date(column: Column, dates: np.ndarray) -> Column | None:
    """Where training saw the same season of several years, a trend in days would only repeat that season's course."""
    if not len(dates):
        return None
    months = np.unique(dates.astype("datetime64[M]").astype(np.int64) % 12).tolist()
    days = dates.astype(np.int64) // DAY
    yearly = len(months) < 12 and bool(np.ptp(days) > 366)
    trend = dates.astype("datetime64[Y]").astype(np.int64) + 1970 if yearly else days
    centre, scale = float(trend.max() + trend.min()) / 2, float(np.ptp(trend)) / 2
    return replace(column, months=months, yearly=yearly, centre=centre, scale=scale or 0.5)
