"""What a run learns about each column from its training rows."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from farshore.data import numbers
from farshore.data.columns import known_text
from farshore.data.dates import as_seconds
from farshore.data.privacy import FEWEST_SAMPLES, NO_COLLISIONS, hashed, pooled
from farshore.data.schema import WORD, YES_OR_NO, Format

Scaling = Literal["robust", "standard", "log", "quantile"]
ABSENT = -1
"""In place of the code of a category or a word."""
DAY = 86_400
LOG_GAIN = 100.0
"""The signed logarithm is linear below a hundredth of the column's typical size, whatever its units."""
_QUANTILES = 33


def category_name(text: str) -> str:
    """`1`, `01` and `1.0` are one, and so are `Red` and `red`."""
    if re.fullmatch(numbers.PLAIN, text) and math.isfinite(float(text)):
        return str(float(text)).removesuffix(".0")
    return unicodedata.normalize("NFC", text).lower()


def _codes_and_names(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """The names are sorted, and an empty cell has the code -1."""
    codes, distinct = known_text(cells).array.factorize()
    names = [*map(category_name, distinct.tolist())]
    places = {name: place for place, name in enumerate(sorted(set(names)))}
    return np.array([*map(places.get, names), -1])[codes], list(places)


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
    has_hashes: bool = False
    """Whether `farshore strip` has replaced rare categories or words by their hashes."""

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Column":
        """Runs of format 1 store no `format`."""
        spelled = saved.get("format") or {"kind": "category" if saved["categories"] else "number", "limits": False}
        fields: dict[str, Any] = saved | {"format": Format(**spelled)}
        return cls(**fields)

    @property
    def kind(self) -> str:
        return self.format.kind

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.categories)}

    def _place(self, name: str) -> int:
        """One past the last for a category or word that is not stored."""
        if self.has_hashes and name not in self._places:
            name = hashed(name, NO_COLLISIONS)
        return self._places.get(name, len(self.categories))

    def codes_of_names(self, names: Sequence[str]) -> np.ndarray:
        """The category of each `category_name`, where one past the last is any other."""
        codes = np.array([*map(self._place, names)], np.int64)
        if len(others := np.flatnonzero(codes == len(self.categories))):
            meant = self._meanings(self.categories)
            counts = Counter(meant)
            same = {value: code for code, value in enumerate(meant) if counts[value] == 1 and not math.isnan(value)}
            found = self._meanings([names[row] for row in others.tolist()])
            codes[others] = [same.get(value, len(self.categories)) for value in found]
        return codes

    def _meanings(self, names: Sequence[str]) -> list[float]:
        """What other spellings of a category share: `1,5` and `1.5`, or `yes` and `true`."""
        if set(self.categories) <= YES_OR_NO.keys():
            return [YES_OR_NO.get(name, math.nan) for name in names]
        return numbers.under(numbers.cell_readings(names), self.format.mark).tolist()

    def codes(self, cells: pd.Series) -> np.ndarray:
        codes, names = _codes_and_names(cells)
        return np.append(self.codes_of_names(names), ABSENT)[codes]

    def keys(self, codes: np.ndarray) -> np.ndarray:
        """What an exported graph takes for these codes."""
        return np.array([*self.categories, "(ANY OTHER)", ""], object)[codes]

    def word_places(self, name: str) -> list[int]:
        """Which of the column's words a cell holds."""
        return sorted({*map(self._place, re.findall(WORD, name))} - {len(self.categories)})

    def bag(self, cells: pd.Series) -> np.ndarray:
        """(rows, words): whether each cell holds each of the column's words."""
        codes, names = _codes_and_names(cells)
        found = np.zeros((len(names) + 1, len(self.categories)), bool)
        for row, text in enumerate(names):
            found[row, self.word_places(text)] = True
        return found[codes]

    def seconds(self, cells: pd.Series) -> np.ndarray:
        """Each date in seconds since 1970, or NaN."""
        return as_seconds(self.format.dates(cells))


def fit_column(
    column: Column, cells: pd.Series, scaling: Scaling, most_categories: int, most_words: int
) -> Column | None:
    """`column` with what its kind needs, or None if its cells hold nothing to learn from.

    Nothing in it rests on fewer than five rows.
    """
    if column.kind in ("number", "date"):
        values = column.format.numbers(cells) if column.kind == "number" else column.seconds(cells)
        if len(values := values[~np.isnan(values)]) < FEWEST_SAMPLES:
            return None
        return _fit_number(column, values, scaling) if column.kind == "number" else _fit_date(column, values)
    codes, names = _codes_and_names(cells)
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(names)), names)
    kept = _commonest(counts, most_categories) if column.kind == "category" else _words(counts, most_words)
    return replace(column, categories=kept) if kept else None


def _commonest(counts: pd.Series, most: int) -> list[str]:
    counts = counts.sort_values(ascending=False, kind="stable")
    return list(counts.index[counts >= FEWEST_SAMPLES][:most])


def _words(texts: pd.Series, most: int) -> list[str]:
    """The words that most rows hold. `texts` counts the rows of each text."""
    rows: Counter[str] = Counter()
    for text, count in texts.items():
        rows.update(dict.fromkeys(re.findall(WORD, str(text)), count))
    return _commonest(pd.Series(rows, dtype=np.int64).sort_index(), most)


def _range(values: np.ndarray, ordered: np.ndarray) -> tuple[float, float]:
    """The ends of the pooled values. Where single values come much nearer to zero, the range reaches it."""
    low, high = float(ordered[0]), float(ordered[-1])
    return 0.0 if low > max(0, 2 * values.min()) else low, 0.0 if high < min(0, 2 * values.max()) else high


def _fit_number(column: Column, values: np.ndarray, scaling: Scaling) -> Column:
    ordered, sizes = pooled(values), pooled(np.abs(values[values != 0]))
    low, high = _range(values, ordered) if np.ptp(ordered) else (None, None)
    typical = float(np.median(sizes)) if len(sizes) else 0.0
    column = replace(column, format=replace(column.format, low=low, high=high, typical=typical))
    if scaling == "quantile":
        knots = np.quantile(ordered, np.linspace(0, 1, _QUANTILES), method="nearest")
        return replace(column, knots=knots.tolist())
    if scaling == "robust" and np.ptp(ordered):
        centre = np.median(ordered)
        distances = np.abs(ordered - centre)
        # Ties are left out, or a flag or a mostly empty count would have no spread.
        return replace(column, centre=float(centre), scale=1.5 * float(np.median(distances[distances > 0])))
    if scaling == "log":
        values = np.sign(values) * np.log1p(np.abs(values) / (column.format.typical or 1) * LOG_GAIN)
    size = np.abs(values).max() or 1  # The squares of huge values would overflow.
    return replace(column, centre=float((values / size).mean() * size), scale=float((values / size).std() * size) or 1)


def _fit_date(column: Column, seconds: np.ndarray) -> Column:
    """Where training saw the same season of several years, a trend in days would only repeat that season's course."""
    dates = seconds.astype("datetime64[s]")
    counts = np.bincount(dates.astype("datetime64[M]").astype(np.int64) % 12, minlength=12)
    days = seconds // DAY
    yearly = not counts.all() and bool(np.ptp(days) > 366)
    trend = pooled(dates.astype("datetime64[Y]").astype(np.int64) + 1970.0 if yearly else days)
    centre, scale = float(trend[-1] + trend[0]) / 2, float(np.ptp(trend)) / 2
    months = np.flatnonzero(counts >= FEWEST_SAMPLES).tolist()
    return replace(column, months=months, yearly=yearly, centre=centre, scale=scale or 0.5)
