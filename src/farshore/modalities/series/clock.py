"""A recording's time column: the order of its readings, their rate and their gaps."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from farshore.data import dates

LONGEST_FILLED_GAP = 25
_TIME_OF_DAY = re.compile(r"(\d+):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?")
_FRACTION = re.compile(r"(?<=\d:\d\d:\d\d)[.,](\d+)")
_CALENDAR = 1e8
"""Times above this count from 1970, and never start again."""


class Timing(NamedTuple):
    rows: np.ndarray | None = None
    """The rows in order of time, each repeated for the readings that were lost after it. None for the file's order."""
    step: float | None = None
    gaps: int = 0


def read_seconds(texts: Sequence[str]) -> np.ndarray:
    """Dates as seconds since 1970, times of day as seconds since midnight, and NaN for other texts."""
    day_first = bool(dates.day_comes_first(texts[:: len(texts) // 1000 + 1]))
    return np.array([_seconds(text, day_first) for text in texts], np.float64)


def _seconds(text: str, day_first: bool) -> float:
    if clock := _TIME_OF_DAY.fullmatch(text):
        first, second, third, fraction = clock.groups("")
        parts = (0, first, second) if fraction and not third else (first, second, third or 0)  # `59:58.5` has no hour.
        return 3600 * int(parts[0]) + 60 * int(parts[1]) + float(f"{parts[2]}.{fraction}")
    with suppress(ValueError):
        exact = datetime.fromisoformat(text)
        return exact.replace(tzinfo=exact.tzinfo or UTC).timestamp()
    if not text or (moment := dates.read_date(text, day_first=day_first)) is None:
        return np.nan
    return moment.replace(tzinfo=UTC).timestamp() + (float(f".{rest[1]}") if (rest := _FRACTION.search(text)) else 0)


def is_clock(values: np.ndarray) -> bool:
    """Whether a column rises in even steps, as no measurement does. Now and then it may start again."""
    steps = np.diff(values[:10_000].astype(np.float64))
    if len(steps) < 7 or not np.median(steps) > 0 or np.sum(~(steps > 0)) > len(steps) // 100:
        return False
    return bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.01) > 0.9)


def mostly_rises(values: np.ndarray) -> bool:
    """Whether nine in ten changes are rises. Neighbours may be equal, as readings that share a timestamp are."""
    steps = np.diff(values)
    changes = steps[steps != 0]
    return len(changes) >= max(min(len(steps), 2), 1) and bool(np.mean(changes > 0) > 0.9)


def restarts(times: np.ndarray) -> np.ndarray:
    """For each step, whether the clock falls and runs on from there: past midnight, an overflow or a reset.

    After a reading that only came late, it leaps forward again, by more than half of its fall.
    """
    steps, reach = np.nan_to_num(np.diff(times)), LONGEST_FILLED_GAP
    found = steps < 0
    if found.any() and (steps > 0).any():
        nearby = np.lib.stride_tricks.sliding_window_view(np.pad(steps, reach), 2 * reach + 1)
        found[found] = nearby[found].max(1) < np.median(steps[steps > 0]) - steps[found] / 2
    return found


def _completed(times: np.ndarray) -> np.ndarray:
    """A few missing times are filled in, as an even clock would have them."""
    known, rows = np.flatnonzero(np.isfinite(times)), np.arange(len(times))
    if not 0.9 * len(times) <= len(known) < len(times):
        return times
    step = np.median(np.diff(times[known]) / np.diff(known))
    return np.interp(rows, known, times[known] - step * known) + step * rows


def _unwrapped(times: np.ndarray) -> np.ndarray:
    """The times as a clock that never starts again would have them. Parts of a calendar that do not overlap stay."""
    steps, cuts = np.diff(times), restarts(times)
    if not cuts.any():
        return times
    spans = np.array(sorted((part.min(), part.max()) for part in np.split(times, np.flatnonzero(cuts) + 1)))
    if spans[0, 0] > _CALENDAR and (spans[1:, 0] > spans[:-1, 1]).all():
        return times
    return np.r_[0, np.where(cuts, np.median(steps[steps > 0]), steps).cumsum()]


def _shared_step(times: np.ndarray) -> float:
    """The time between readings that come in bursts, or faster than the clock ticks. Pauses do not count.

    The first and the last timestamp may have lost some of their readings, so the ones between them decide.
    """
    stamps, counts = np.unique(times, return_counts=True)
    spans, counts = np.diff(stamps)[1:], counts[1:-1]
    running = spans / counts <= 5 * np.median(spans / counts)
    return spans[running].sum() / counts[running].sum()


def timing(times: np.ndarray) -> Timing:
    """Readings that came late, newest first or shuffled are sorted. A clock that starts again keeps their order."""
    times, rows = _completed(times), np.arange(len(times))
    if not np.isfinite(times).all() or len(np.unique(times)) < 3:
        return Timing()
    falling = np.mean(np.diff(times)[np.diff(times) != 0] < 0)
    if falling > 0.75:
        times, rows = times[::-1], rows[::-1]
    if not 0.25 < falling <= 0.75:
        times = _unwrapped(times)
    if len(np.unique(times)) < 0.9 * len(times):
        if 0.25 < falling <= 0.75:  # Such a column orders nothing.
            return Timing()
        return Timing(rows, float(f"{_shared_step(times):.4g}"))
    order = np.argsort(times, kind="stable")
    steps = np.diff(times[order])
    multiples = steps / np.median(steps)
    even = np.mean(np.abs(multiples - 1) < 0.25) > 0.7
    gaps = multiples > (1.75 if even else 5)
    lost = np.where(gaps & even & (multiples < LONGEST_FILLED_GAP + 1.5), multiples.round() - 1, 0)
    repeated = np.repeat(rows[order], np.append(lost.astype(int) + 1, 1))
    return Timing(repeated, float(f"{steps[~gaps].mean():.4g}"), int(gaps.sum()))
