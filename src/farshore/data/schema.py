"""How a column's cells are read. It is decided once, on the training rows, and then applied to one cell at a time."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import Any, Literal

import numpy as np
import pandas as pd

from farshore.data import dates, numbers
from farshore.data.columns import MISSING, NO_NUMBER, cell_text, known_text
from farshore.data.privacy import FEWEST_SAMPLES
from farshore.errors import listing

Kind = Literal["number", "category", "date", "text"]
YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1"), 1.0) | dict.fromkeys(("no", "n", "false", "0"), 0.0)
_PLAINLY = "Write the column with the decimal mark of the training data, and no thousands marks."
_USUAL_SHARE = 0.9
_MOST_PLACEHOLDERS = 4
_UNIT = "^(?:([A-Z]{3}) )?[-+<>0-9.,' ]*[0-9] ?([A-Za-z°µ\u03bc][^0-9 ]{0,7})?$"
_CHARACTER_WORDS = "\u3040-\u30ff\u3400-\u9fff"
WORD = (
    f"[{_CHARACTER_WORDS}]|[^\\s!-/:-@\\[-`{{-~\u2010-\u205e\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f{_CHARACTER_WORDS}]+"
)
"""What lies between spaces and punctuation; in Chinese and Japanese, each character."""


def _each_distinct(cells: pd.Series, read: Callable[[pd.Series], np.ndarray], missing: Any) -> np.ndarray:
    codes, distinct = pd.factorize(known_text(cells))
    return np.append(read(pd.Series(distinct, dtype="str")), missing)[codes]


@dataclass(frozen=True)
class Format:
    """What a column holds, and how the training rows spell it."""

    kind: Kind
    mark: str = "."
    """The decimal mark."""
    unit: str = ""
    """Written beside the numbers, as in `12 kg`."""
    day_first: bool = False
    pattern: str = ""
    """How the days of dates are written, for `strptime`."""
    low: float | None = None
    high: float | None = None
    """The range of the numbers. A run stores the means of the five smallest and the five largest."""
    typical: float = 0.0
    """The median size of those that are not zero."""
    whole: bool = False
    limits: bool = True
    """Whether `<5` is read as 5. Runs of format 1 read it as missing."""

    @classmethod
    def decide(cls, name: str, cells: pd.Series, **spelling: Any) -> "Format":
        """From a column's training cells. `spelling` holds for what the cells themselves leave open."""
        given = cls("number", **spelling)
        if cells.dtype.kind == "M":
            return replace(given, kind="date")
        if cells.dtype.kind not in "fiub":
            texts = pd.Series(known_text(cells).dropna().unique(), dtype="str")
            if numeric := given._as_numbers(cells, texts):
                given = numeric
            else:
                return given._as_dates(cells, texts) or replace(
                    given, kind="text" if _is_prose(cells, texts) else "category"
                )
        values = given.numbers(cells)
        values = values[~np.isnan(values)]
        if dates.are_numbered_dates(name, values):
            return replace(given, kind="date")
        if not len(values):
            return given
        typical = float(np.median(np.abs(values[values != 0]))) if values.any() else 0.0
        whole = bool((values % 1 == 0).all())
        return replace(given, low=float(values.min()), high=float(values.max()), typical=typical, whole=whole)

    def _as_numbers(self, cells: pd.Series, texts: pd.Series) -> "Format | None":
        """Digits with leading zeros are codes. Among many different numbers, a few words such as `ND` are missing."""
        if texts.empty:
            return self
        if not any(re.search(r"\d", text) for text in texts.iloc[:1000].tolist()):
            return None
        texts = texts[~texts.str.lower().isin(NO_NUMBER)]
        if texts.str.fullmatch(r"0\d+").any() and not texts.str.fullmatch(r"[-+]?\d*[.,]\d+").any():
            return None
        if self.mark == "." and texts.str.fullmatch(numbers.PLAIN).all():
            return self
        tried = replace(self, unit=self.unit or _unit(texts))
        found = tried.readings(texts)
        tried = replace(tried, mark=numbers.decimal_mark(found) or self.mark)
        values, limits = numbers.under(found, tried.mark), texts.str.contains(numbers.LIMIT).to_numpy()
        distinct = len(np.unique(values[~np.isnan(values) & ~limits]))
        words = texts[np.isnan(values) | (limits & (distinct <= 5))]  # `<30` and `>60` alone name categories.
        if words.empty:
            return tried
        cells = known_text(cells)
        rare = cells.isin(words).sum() <= (1 - _USUAL_SHARE + 1e-9) * cells.isin(texts).sum()
        return tried if distinct > 10 and (rare or len(words) <= _MOST_PLACEHOLDERS) else None

    def _as_dates(self, cells: pd.Series, texts: pd.Series) -> "Format | None":
        if not dates.look_like_dates(texts):
            return None
        listed = texts.tolist()
        if (day_first := dates.day_comes_first(listed)) is None:
            day_first = self.day_first or "%m.%d" in dates.guess_format(listed[0]).replace(" ", "")
        pattern = mode(filter(None, (dates.guess_format(text, day_first) for text in listed[:200])))
        read = ~np.isnat(dates.read_dates(listed, day_first, pattern))
        cells = known_text(cells).dropna()
        cells = cells[~cells.str.lower().isin(NO_NUMBER)]
        if not read.any() or cells.isin(texts[read]).mean() < _USUAL_SHARE:
            return None
        return replace(self, kind="date", day_first=day_first, pattern=pattern)

    def spelling(self) -> dict[str, Any]:
        """What cells no longer show once they are read."""
        return {"mark": self.mark, "unit": self.unit, "day_first": self.day_first, "pattern": self.pattern}

    def readings(self, texts: pd.Series) -> dict[str, np.ndarray]:
        return numbers.readings(texts, self.unit, self.limits)

    def _chosen(self, found: dict[str, np.ndarray], texts: Iterable[str]) -> np.ndarray:
        """`1,234` is read by the training mark, unless only the other mark puts it near the training range."""
        values, other = numbers.under(found, self.mark), found[numbers.other_mark(self.mark)]
        possible = ~np.isnan(other) & (self.whole | (np.abs(other) < np.abs(values)))
        values = np.where(possible & self.is_far(values) & ~self.is_far(other), other, values)
        if self.whole and self.low is not None and self.high is not None and 0 <= self.low <= self.high <= 1:
            values = np.where(np.isnan(values), [YES_OR_NO.get(text.lower(), np.nan) for text in texts], values)
        return np.where(np.isfinite(values), values, np.nan)

    def numbers_from_texts(self, texts: Sequence[str]) -> np.ndarray:
        """`numbers` for trimmed texts, without pandas."""
        return self._chosen(numbers.cell_readings(texts, self.unit, self.limits), texts)

    def dates_from_texts(self, texts: Iterable[str]) -> np.ndarray:
        """`dates` for trimmed texts, without pandas."""
        return dates.as_array(
            (dates.number_as_date(float(text)) if re.fullmatch(numbers.PLAIN, text) else None)
            or dates.read_date(text, self.pattern, self.day_first)
            for text in texts
        )

    def in_order(self, day_first: bool | None) -> "Format":
        """For a file whose own dates may show their order."""
        return self if day_first is None or self.kind != "date" else replace(self, day_first=day_first)

    def plain(self, cells: pd.Series) -> np.ndarray | None:
        """The numbers, if all are written plainly and none could hold a thousands mark."""
        values = numbers.all_plain(cells, MISSING) if self.mark == "." else None
        return None if values is None or (self.whole and cells.str.contains(".", regex=False).any()) else values

    def numbers(self, cells: pd.Series) -> np.ndarray:
        """Each cell as a finite number, or NaN. A cell that is a number already has no spelling to interpret."""
        if cells.dtype.kind in "fiub":
            values = cells.to_numpy(np.float64, na_value=np.nan)
        elif (plain := self.plain(cells)) is not None:
            values = plain
        else:
            values = _each_distinct(cells, lambda texts: self._chosen(self.readings(texts), texts), np.nan)
            if cells.dtype == object:
                typed = np.array([isinstance(cell, float | np.floating) for cell in cells], bool)
                values[typed] = cells[typed].to_numpy(np.float64)
        return np.where(np.isfinite(values), values, np.nan)

    def dates(self, cells: pd.Series) -> np.ndarray:
        """Each cell as a date and time, or NaT."""
        if pd.api.types.is_datetime64_any_dtype(cells.dtype) and not isinstance(cells.dtype, pd.ArrowDtype):
            return cells.dt.tz_localize(None).to_numpy(dates.DTYPE)
        return _each_distinct(cells, lambda texts: self.dates_from_texts(texts.tolist()), np.datetime64("NaT", "s"))

    def read(self, cells: pd.Series) -> pd.Series:
        """As float64, datetime64 or strings, by the kind."""
        if self.kind in ("number", "date"):
            return pd.Series(self.numbers(cells) if self.kind == "number" else self.dates(cells), cells.index)
        texts = known_text(cells)
        return texts if texts.dropna().str.isascii().all() else texts.str.normalize("NFC")

    def is_far(self, values: np.ndarray) -> np.ndarray:
        """Outside the training range by twice its width, or a tenth the size of a range that keeps clear of zero."""
        if self.low is None or self.high is None:
            return np.zeros(len(values), bool)
        margin = 2 * (self.high - self.low)
        nearest = max(self.low, -self.high)
        tiny = (np.abs(values) < nearest / 10) & (nearest > self.typical / 50)
        return (values < self.low - margin) | (values > self.high + margin) | tiny


def _unit(texts: pd.Series) -> str:
    """The one unit that stands beside more than a few different numbers. `3A` and `3B` have none."""
    if len(texts) <= 10 or not texts.iloc[:1000].str.contains("[A-DF-Za-df-z°]").any():
        return ""
    found = texts.iloc[:1000].str.extract(_UNIT)
    units = found[0].fillna(found[1]).dropna()
    return str(units.iloc[0]) if units.nunique() == 1 and (len(units) > 10 or len(units.iloc[0]) > 1) else ""


def _is_prose(cells: pd.Series, distinct: pd.Series) -> bool:
    """Many different cells of several words. The fewer the words, the more different cells it takes.

    Short names that nearly all recur, such as those of towns or products, are categories.
    """
    words = 1 + distinct.iloc[:2000].str.count(f"[\\s;,|]+|[{_CHARACTER_WORDS}]{{2}}").mean()
    if not ((len(distinct) > 12 and words >= 3) or (len(distinct) > 30 and words >= 1.8)):
        return False
    counts = known_text(cells).value_counts()
    return bool(words >= 4 or counts[counts >= FEWEST_SAMPLES].sum() < _USUAL_SHARE * counts.sum())


def placeholder_flags(texts: Sequence[str], placeholders: Collection[str], form: Format) -> np.ndarray:
    """Which trimmed texts are placeholders. A number matches however it is written, and a word whatever its case."""
    if not placeholders:
        return np.zeros(len(texts), bool)
    given = [each.strip().lower() for each in placeholders]
    words = np.array([text.lower() in given for text in texts], bool)
    return words | np.isin(form.numbers_from_texts(texts), Format("number").numbers_from_texts(given))


def blank_placeholders(cells: np.ndarray, placeholders: Collection[str], form: Format) -> None:
    """`without_placeholders` in place, for a few texts and numbers as objects."""
    cells[placeholder_flags([cell_text(cell).strip() for cell in cells], placeholders, form)] = None


def without_placeholders(cells: pd.Series, placeholders: Collection[str], form: Format | None = None) -> pd.Series:
    if not placeholders:
        return cells
    given, plain = pd.Series(list(placeholders), dtype="str"), Format("number")
    if cells.dtype.kind in "fiub" or cells.dtype == object:
        found = np.isin((form or plain).numbers(cells), plain.numbers(given))
    else:
        found = (
            np.isin(plain.dates(cells), plain.dates(given)) if cells.dtype.kind == "M" else np.zeros(len(cells), bool)
        )
    if cells.dtype.kind not in "fiub":
        found |= _each_distinct(
            cells, lambda texts: placeholder_flags(texts.tolist(), placeholders, form or plain), False
        )
    return cells.astype(object if cells.dtype.kind == "b" else cells.dtype).mask(found) if found.any() else cells


def _order_doubts(form: Format, texts: list[str]) -> Iterator[tuple[str, str]]:
    if not (unsure := dates.in_either_order(texts)):
        return
    read = dates.read_date(unsure[0], form.pattern, form.day_first)
    day_first, shown = (
        form.day_first or ("." in unsure[0][:6] and "." not in form.pattern),
        dates.day_comes_first(texts),
    )
    first, other = ("day", "month") if day_first else ("month", "day")
    what, fix = f"'{unsure[0]}' is read with the {first} first", "Write dates as 2024-01-31."
    if read and shown == (not day_first):
        yield f"{what}, as in training, but other dates here have the {other} first.", fix
    elif read and shown is None and not re.match(r"%[dm]\W+%[dm]", form.pattern):
        yield f"{what}, but it is ambiguous: neither the training dates nor these show the order.", fix


def doubts(form: Format, cells: pd.Series, read: pd.Series) -> Iterator[tuple[str, str]]:
    """What may have gone wrong when cells of a column of numbers or dates were `read`, each with its next step."""
    if cells.dtype.kind == read.dtype.kind or (form.kind == "number" and cells.dtype.kind in "iub"):
        return
    if form.kind == "number" and form.plain(cells) is not None:
        return
    texts = known_text(cells)
    if (lost := read.isna() & texts.notna() & ~texts.str.lower().isin(NO_NUMBER)).any():
        what = f"{lost.sum():,} of {len(cells):,} rows hold no {form.kind}, and are read as missing"
        yield (
            f"{what}: {listing(map(repr, texts[lost].unique()), 5)}.",
            f"Write them as {form.kind}s, or leave them empty.",
        )
    first = (read.notna() & ~texts.duplicated()).to_numpy()
    texts, values = texts[first], read.to_numpy()[first]
    if form.kind == "date":
        yield from _order_doubts(form, texts.tolist())
        return
    found = form.readings(texts)
    two_ways = np.abs(found["."] - found[","]) > 0
    usual = two_ways & (values == found[form.mark])
    if (switched := two_ways & ~usual).any():
        what = f"Numbers such as '{texts[switched].iloc[0]}' are read as {values[switched][0]:g}"
        yield f"{what}, since the training data's decimal mark puts them far outside its range.", _PLAINLY
    if usual.any() and numbers.decimal_mark(found) == numbers.other_mark(form.mark):
        what = f"'{texts[usual].iloc[0]}' is read as {values[usual][0]:g}, by the training data's decimal mark"
        yield f"{what}, but other numbers here have the other mark.", _PLAINLY
