"""Dates and times as people write them. A time zone is passed over, so the hour is the one on the writer's clock."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
_TIME = r"(?:\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?|\d\d? ?[ap]m)"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
_DATES = (
    r"\d{4}-\d\d?-\d\d?",
    r"\d\d?[-/]\d\d?[-/](?:\d{4}|\d\d)|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",
    rf"{_DAY}[-/ ]?(?:of )?{_MONTH},?[-/ ]?(?:\d{{4}}|\d\d)|{_MONTH}[- ]{_DAY},?[- ](?:\d{{4}}|\d\d)",
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?",
)
_SHAPE = rf"(?:{'|'.join(_DATES)})(?:,? {_TIME})?"
_REWRITES = (
    ("^'|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\\.?,? ", ""),
    ("[\\s\xa0\u202f]+", " "),
    (r"([ap])\.m\.", r"\1m"),
    (rf"^({_MONTH} \d\d?) (\d\d:\d\d:\d\d)(?: [a-z]{{3,4}})? (\d{{4}})$", r"\1 \3 \2"),
    (r"(\d)(?:t|:| at | - )(\d\d?:\d\d:\d\d)", r"\1 \2"),
    (r"(\d)(?:t| at | - )(\d\d?:)", r"\1 \2"),
    (r"(:\d\d),(\d+)", r"\1.\2"),
    (r"(:\d\d(?:\.\d+)?(?: ?[ap]m)?) ?(?:z|utc|gmt|[a-z]{1,3}[sde]t)?(?: ?[-+]\d\d(?::?\d\d)?)?$", r"\1"),
    (r"^(\d{4})[/.年] ?(\d\d?)[/.月] ?(\d\d?)日?", r"\1-\2-\3"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[t_ ]?(\d\d):?(\d\d):?(\d\d)z?$", r"\1-\2-\3 \4:\5:\6"),
    (r"^((?:19|20)\d\d)[-/](\d\d)$", r"\1-\2-01"),
    (r"^(\d\d?)/((?:19|20)\d\d)$", r"\2-\1-01"),
    (rf"^({_MONTH})[- ](\d{{4}})$", r"1 \1 \2"),
    (rf"^({_TIME})$", r"1970-01-01 \1"),
)
_NAMED_AS_DATE = re.compile(r"(?i:(?<![a-z])(date|datetime|timestamp|time|day|when)(?![a-z]))|[a-z](Date|Time)|_at$")
DTYPE = "datetime64[s]"


def _tidy(cells: pd.Series) -> pd.Series:
    """Lower case, with no weekday or zone, and NaN for what has not the shape of a date."""
    if cells.str.fullmatch(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d(?::\d\d)?)?").all():
        return cells
    cells = cells.str.lower()
    for pattern, plain in _REWRITES:
        cells = cells.str.replace(pattern, plain, regex=True)
    return cells.where(cells.str.fullmatch(_SHAPE))


def _parse(tidy: pd.Series, day_first: bool) -> np.ndarray:
    texts = tidy.str.replace(_YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
    short = tidy.str.match(_YEAR_LAST) & texts.str.match(r"\d\d-")
    texts = texts.mask(short & (texts < "69"), "20" + texts).mask(short & (texts >= "69"), "19" + texts)
    texts = texts.mask(texts.str.match(r"\d{4}-(1[3-9]|[2-9]\d)-"))  # dateutil would swap the day and the month.
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce").to_numpy(DTYPE, copy=True)
    rest = np.isnat(dates) & texts.notna().to_numpy()
    with warnings.catch_warnings(action="ignore"):
        dates[rest] = pd.to_datetime(texts[rest], format="mixed", errors="coerce").to_numpy(DTYPE)
    return dates


def read_dates(cells: pd.Series, day_first: bool) -> np.ndarray:
    """Each text as a date, or NaT. One that is a date only in the other order, as `31/01/2024` is, is read so."""
    tidy = _tidy(cells)
    dates = _parse(tidy, day_first)
    rest = np.isnat(dates) & tidy.notna().to_numpy()
    if rest.any():
        dates[rest] = _parse(tidy[rest], not day_first)
    return dates


def look_like_dates(cells: pd.Series) -> bool:
    """A quick look at the first cells, which spares most columns from being parsed."""
    first = cells.iloc[:200]
    return bool(
        first.str.contains(r"\d[-/.].*[-/.]|\d[-/: 年]|\d[A-Za-z]|[A-Za-z.][- ]\d").mean() > 0.5
        and _tidy(first).notna().mean() > 0.5
    )


def day_comes_first(cells: pd.Series) -> bool | None:
    """What dates such as `31/01/2024` or `01.02.2024` show, or None if no date shows it."""
    tidy = _tidy(cells)
    days, months = (tidy.str.match(start + r"(1[3-9]|2\d|3[01])[-/.]").sum() for start in ("", r"\d\d?[-/.] ?"))
    if days != months:
        return bool(days > months)
    return True if tidy.str.match(r"\d\d?\. ?\d").any() else None


def in_either_order(cells: pd.Series) -> pd.Series:
    """The cells that are different dates with the day first and with the month first."""
    tidy = _tidy(cells)
    either = tidy.str.match(r"(0?[1-9]|1[0-2])[-/.] ?(0?[1-9]|1[0-2])[-/.]")
    return cells[either][_parse(tidy[either], True) != _parse(tidy[either], False)]


def strptime_format(cell: str, day_first: bool) -> str:
    with warnings.catch_warnings(action="ignore"):
        return guess_datetime_format(cell, dayfirst=day_first and not cell[:4].isdigit()) or ""


def numbers_as_dates(values: np.ndarray) -> np.ndarray:
    """By its size, each number is a spreadsheet's day count, `20240131`, or seconds or milliseconds since 1970."""
    ranges = [(values >= low) & (values < high) for low, high in ((1e4, 1e5), (1e8, 5e9), (1e11, 5e12))]
    with np.errstate(over="ignore"):
        seconds = np.select(ranges, [np.round((values - 25_569) * 86_400), values, values / 1000], np.nan)
    dates = np.floor(seconds).astype(DTYPE)
    compact = (values >= 19_000_101) & (values <= 21_001_231) & (np.floor(values) == values)
    dates[compact] = pd.to_datetime(values[compact].astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
    return dates


def are_numbered_dates(name: str, values: np.ndarray) -> bool:
    """Whether a column that is named like a date holds only `20240131`, recent Unix times or a spreadsheet's days."""
    if not len(values) or not _NAMED_AS_DATE.search(name):
        return False
    ranges = [(19_000_101, 21_001_231), (1e9, 2.2e9), (1e12, 2.2e12)]
    ranges += [(30_000, 55_000)] if "date" in name.lower() else []
    fits = any(low <= values.min() and values.max() <= high for low, high in ranges)
    return fits and not np.isnat(numbers_as_dates(values)).any()
