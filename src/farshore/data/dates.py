"""Dates and times as people write them. A time zone is passed over, so the hour is the one on the writer's clock.

An export's script holds these functions. Only `guess_format` needs pandas.
"""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice

import numpy as np
from pandas.tseries.api import guess_datetime_format

DTYPE = "datetime64[s]"
EPOCH = datetime(1970, 1, 1)
ISO = "%Y-%m-%d"
_CLOCK = re.compile(
    r"(?:^|\s(?:at|-)\s|[\s,:_]+|(?<=\d)t|(?<=日))(\d\d?)(?=:\d\d|\s*[ap]\.?m)(?::(\d\d))?(?::(\d\d))?(?:[.,]\d+)?"
    r"(?:\s*([ap])\.?m\.?)?(?:\s*(?:z|utc|gmt|[a-z]{1,3}[sde]t))?(?:\s?[-+]\d\d(?::?\d\d)?)?(?=\s|$)"
    r"|(?<=^\d{8})[t_ ]?(\d\d):?(\d\d):?(\d\d)z?$"
)
_NOISE = re.compile(
    r"^'|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(?:st|nd|rd|th)\b(?: of)?|日$"
    r"|(?<=[a-z]{3})(?:r?uary|ch|il|e|y|ust|(?:te|o|e)m?ber|t)?\.?(?![a-z])"
)
"""A spreadsheet's apostrophe, the weekday, the ending of `2nd`, and all of a month's name past three letters."""
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_SHAPES = re.compile(
    r"9{4}([-/.] ?99?){2}|99?([-/])99?\2(99|9999)|99?\. ?99?\. ?9{4}|99\.99\.99|9{4}[-/]99|99?/9{4}|9{8}"
    r"|(?=.*9{4}|.*9\D+99)[-/., 9]*M[-/., 9]*"
)
"""With 9 for a digit and M for a month's name. Versions such as `1.2.10` and scores such as `3-1` are no dates."""
_UNGUESSED = {"9/9999": "%m/%Y", "M 9999": "%b %Y", "M-9999": "%b-%Y", "9M9999": "%d%b%Y", "9M9": "%d%b%y"}
_YEAR_LAST = re.compile(r"'?(?:[A-Za-z]+\.?,? )?(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d\d")
_NAMED_AS_DATE = re.compile(r"(?i:(?<![a-z])(date|datetime|timestamp|time|day|when)(?![a-z]))|[a-z](Date|Time)|_at$")


def _split(text: str) -> tuple[str, int | None]:
    """The part that names the day, and the seconds since midnight. Those are None for a time that no clock has."""
    text = text.lower()
    if len(text) > 80 or not (clock := _CLOCK.search(text)):
        return text[:80], 0
    hour, minute, second = (int(part or 0) for part in (clock.group(5, 6, 7) if clock[5] else clock.group(1, 2, 3)))
    if clock[4] and hour <= 12:
        hour = hour % 12 + 12 * (clock[4] == "p")
    possible = hour < 24 and minute < 60 and second < 60
    day = text[: clock.start()] + text[clock.end() :] or "1970-01-01"
    return day, 3600 * hour + 60 * minute + second if possible else None


def _plain(day: str) -> str:
    return re.sub("[年月]", "-", _NOISE.sub("", " ".join(day.split())))


@lru_cache(256)
def _format_of_shape(shape: str) -> str:
    """pandas guesses well from 3 February 2001, and not at all from a year of two digits."""
    if shape in _UNGUESSED:
        return _UNGUESSED[shape]
    short_year = "9999" not in shape
    example = "2001".join(shape.rsplit("9", 1)) if short_year else shape.replace("9" * 8, "20010203")
    example = example.replace("9999", "2001").replace("9", "03" if "M" in shape else "02", 1).replace("9", "03")
    with warnings.catch_warnings(action="ignore"):
        pattern = guess_datetime_format(example.replace("M", "Feb")) or ""
    return pattern.replace("%Y", "%y") if short_year else pattern


def _ordered(pattern: str, day_first: bool) -> str:
    """Where the year comes first, the month always follows."""
    return re.sub(r"^%[dm](\W+)%[dm]", r"%d\1%m" if day_first else r"%m\1%d", pattern)


def guess_format(text: str, day_first: bool = False) -> str:
    """The `strptime` format of the day in `text`, or `""`. The time of day is read apart, and needs none."""
    shape = _MONTH.sub("M", re.sub("[0-9]", "9", _plain(_split(text)[0])))
    if not _SHAPES.fullmatch(shape):
        return ""
    return _ordered(_format_of_shape(re.sub("(?<!9)99(?!9)", "9", shape)), day_first)


def _parsed(day: str, pattern: str, day_first: bool) -> datetime | None:
    """A day that exists only in the other order, as `31/01/2024` does, is read so."""
    for order in (day_first, not day_first):
        with suppress(ValueError):
            return datetime.strptime(day, _ordered(pattern, order)) if pattern else None
    return None


@lru_cache(2**16)
def _read_day(text: str, pattern: str, day_first: bool) -> datetime | None:
    day, pattern = _plain(text), re.split(r"[ T,]*%[HI]", pattern)[0]  # Formats of older runs include the clock.
    if known := _parsed(day, ISO, day_first) or _parsed(day, pattern, day_first):
        return known
    return _parsed(day, guess_format(day), day_first or "." in day)


def read_date(text: str, pattern: str = "", day_first: bool = False) -> datetime | None:
    """By ISO 8601, by `pattern`, or else by the format that the text shows, in which `01.02.2024` has the day first."""
    day, seconds = _split(text.strip())
    found = _read_day(day, pattern, day_first)
    return None if found is None or seconds is None else found + timedelta(seconds=seconds)


def as_array(moments: Iterable[datetime | None]) -> np.ndarray:
    return np.array([np.nan if each is None else (each - EPOCH).total_seconds() for each in moments]).astype(DTYPE)


def as_seconds(moments: np.ndarray) -> np.ndarray:
    """Since 1970, with NaN for NaT."""
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def read_dates(texts: Iterable[str], day_first: bool = False, pattern: str = "") -> np.ndarray:
    """Each text as a date, or NaT."""
    return as_array(read_date(text, pattern, day_first) for text in texts)


def look_like_dates(texts: Iterable[str]) -> bool:
    """A quick look at the first cells, which spares most columns from being parsed."""
    first = list(islice(texts, 200))
    return 2 * sum(not text.isdigit() and bool(guess_format(text)) for text in first) > len(first)


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """What dates such as `31/01/2024` show, or None if no date shows it."""
    pairs = {found.groups() for text in texts if (found := _YEAR_LAST.match(text))}
    days, months = (sum(12 < int(pair[place]) < 32 for pair in pairs) for place in (0, 1))
    return None if days == months else days > months


def in_either_order(texts: Iterable[str]) -> list[str]:
    """Those that are different dates with the day first and with the month first."""
    found = ((text, _YEAR_LAST.match(text)) for text in texts)
    return [text for text, parts in found if parts and len({*map(int, parts.groups())} & {*range(1, 13)}) == 2]


def number_as_date(value: float) -> datetime | None:
    """By its size, a number is a spreadsheet's day count, `20240131`, or seconds or milliseconds since 1970."""
    if 19_000_101 <= value <= 21_001_231 and value % 1 == 0:
        return _read_day(f"{value:.0f}", "%Y%m%d", False)
    if 1e4 <= value < 1e5:
        return EPOCH + timedelta(seconds=round((value - 25_569) * 86_400))
    if 1e8 <= value < 5e9 or 1e11 <= value < 5e12:
        return EPOCH + timedelta(seconds=value // (1000 if value >= 1e11 else 1))
    return None


def are_numbered_dates(name: str, values: np.ndarray) -> bool:
    """Whether a column that is named like a date holds only `20240131`, recent Unix times or a spreadsheet's days."""
    if not len(values) or not _NAMED_AS_DATE.search(name):
        return False
    ranges = [(19_000_101, 21_001_231), (1e9, 2.2e9), (1e12, 2.2e12)]
    ranges += [(30_000, 55_000)] if "date" in name.lower() else []
    fits = any(low <= values.min() and values.max() <= high for low, high in ranges)
    return fits and all(map(number_as_date, np.unique(values).tolist()))
