"""A recording: its channels, its clock and its gaps."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from farshore.data import numbers
from farshore.data.columns import read_numbers
from farshore.data.hashing import hash_bytes
from farshore.data.index import Rows
from farshore.errors import UsageError, listing
from farshore.spelling import fold

MAX_CHANNELS = 1024
LONGEST_FILLED_GAP = 25
_TIME = re.compile(
    r"(elapsed|unix|epoch|utc|local|rel|relative)?(time|timestamp|date|datetime|seconds|millis|milliseconds)"
    r"(elapsed|utc)?(in)?([mun\u03bc]?s|sec|secs|seconds|min|millis|milliseconds)?"
)
_PERHAPS_TIME = re.compile(r"t|ts|t?[mun]?s|t?sec|.*(time|stamp|clock|elapsed).*")
_COUNTER = re.compile(r"index|idx|n|sample|sampleindex|frame|step|timestep|counter|unnamed0")
_AXIS = re.compile(r"(?i:(?<![a-z])[xyz](?![a-z]))|(?<=[a-z])[XYZ](?![a-z])|(?i:[xyz](?=\d*\s*([(\[].*)?$))|^[xyzXYZ]")


@lru_cache(4096)
def channel_key(name: str) -> str:
    """What all spellings of a column's name share."""
    return re.sub(r"[\s_.:()\[\]-]+", "", fold(name))


@dataclass(frozen=True, eq=False)
class Recording:
    values: np.ndarray
    """(T, C), of any numeric type. NaN and infinity are missing values."""
    channels: tuple[str, ...] = ()
    """Empty where the columns have no names."""
    step: float | None = None
    """The time between readings, in the time column's own unit."""
    gaps: int = 0
    """Jumps of the time column. The short ones are rows of NaN in `values`."""
    labels: np.ndarray | None = None
    """Of each reading, where they change within a recording of a long table."""
    unused: tuple[str, ...] = ()
    """The columns of its file that hold no numbers."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def names(self) -> tuple[str, ...]:
        return self.channels or tuple(f"channel {number + 1}" for number in range(self.values.shape[1]))

    def part(self, start: int, length: int) -> "Recording":
        """A view. The first part counts the gaps of the whole."""
        return replace(self, values=self.values[start : start + length], gaps=self.gaps * (start == 0), labels=None)

    def columns(self, channels: Sequence[str], count: int) -> list[int]:
        """Where a model's `count` channels are: by name if both sides have names, and otherwise by position."""
        if not (channels and self.channels):
            if self.values.shape[1] != count:
                raise UsageError(f"It has {self.values.shape[1]} channels, and the labeled recordings have {count}.")
            return list(range(count))
        places = {channel_key(name): place for place, name in enumerate(self.channels)}
        if absent := [name for name in channels if channel_key(name) not in places]:
            raise UsageError(f"It lacks the channels {listing(absent)}; it has {listing(self.channels)}.")
        return [places[channel_key(name)] for name in channels]

    def key(self) -> str:
        """A hash that the order of named channels does not change."""
        keys = list(map(channel_key, self.channels))
        values = (self.values[:, np.argsort(keys)] if keys else self.values).astype(np.float64)
        values = np.where(np.isfinite(values), values + 0.0, np.nan)
        return hash_bytes(repr((sorted(keys), values.shape, self.step)).encode(), values.tobytes())


def usual_channels(recordings: Iterable[Recording]) -> tuple[tuple[str, ...], int]:
    """The names and the number of the channels that most recordings have."""
    kinds = [(each.channels, each.values.shape[1]) for each in recordings]
    keys = [(frozenset(map(channel_key, names)), count) for names, count in kinds]
    return kinds[keys.index(Counter(keys).most_common(1)[0][0])]


def find_vectors(channels: Sequence[str], count: int) -> list[list[int]]:
    """The x, y and z columns of each three-axis sensor. Three, six or nine unnamed channels are taken for such."""
    if not channels:
        return np.arange(count).reshape(-1, 3).tolist() if count in (3, 6, 9) else []
    sensors: dict[str, dict[str, int]] = {}
    for place, name in enumerate(channels):
        for axis in _AXIS.finditer(name):
            sensor = channel_key(f"{name[: axis.start()]}*{name[axis.end() :]}")
            sensors.setdefault(sensor, {})[axis[0].lower()] = place
    return [[axes[axis] for axis in "xyz"] for axes in sensors.values() if len(axes) == 3]


def filled(values: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """As float64, with missing values interpolated in time. A channel that has none takes its `fallback`."""
    values = np.array(values, np.float64)
    known = np.isfinite(values)
    for channel in np.flatnonzero(~known.all(0)):
        rows = np.flatnonzero(known[:, channel])
        column = np.interp(np.arange(len(values)), rows, values[rows, channel]) if len(rows) else fallback[channel]
        values[:, channel] = column
    return values


def _numbers(cells: pd.Series, mark: str) -> np.ndarray:
    return cells.to_numpy(np.float64, na_value=np.nan) if cells.dtype.kind in "fiub" else read_numbers(cells, mark)


def _times(cells: pd.Series, mark: str) -> np.ndarray:
    """Numbers as they are, and dates or times of day in seconds."""
    if cells.dtype.kind not in "mM":
        if np.isfinite(_numbers(cells.iloc[:20], mark)).any():
            return _numbers(cells, mark)
        if cells.iloc[:20].astype("str").str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?").all():
            cells = pd.to_timedelta(cells.astype("str"), errors="coerce")
        else:
            cells = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    return (cells - cells.min()).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)


def is_clock(values: np.ndarray) -> bool:
    """Whether a column rises in even steps, as no measurement does."""
    steps = np.diff(values[:10_000].astype(np.float64))
    return len(steps) >= 7 and bool((steps > 0).all() and np.mean(np.abs(steps / np.median(steps) - 1) < 0.01) > 0.9)


def _decimal_mark(frame: pd.DataFrame) -> str:
    """As all columns of text show it together, since `9,812` alone does not."""
    cells = pd.Series(frame.iloc[:200].select_dtypes("str").to_numpy().ravel(), dtype="str")
    return numbers.decimal_mark(numbers.readings(cells))


def split_columns(
    frame: pd.DataFrame, ignored: Collection[str] = (), mark: str = "", one: Rows = slice(None)
) -> tuple[pd.DataFrame, np.ndarray | None, tuple[str, ...]]:
    """The channels as numbers, the time if a column holds it, and the columns of text. Row counters are left out.

    In a table of several recordings, the rows of `one` show which columns rise with time.
    """
    channels: dict[str, np.ndarray] = {}
    clocks, texts, skipped = [], [], set(map(channel_key, ignored))
    mark = mark or _decimal_mark(frame) or "."
    for place, (name, cells) in enumerate(frame.items()):
        if (key := channel_key(str(name))) in skipped:
            continue
        if _TIME.fullmatch(key) or cells.dtype.kind in "mM":
            clocks.append(_times(cells, mark))
            continue
        values = _numbers(cells, mark)
        rises = len(values[one]) > 1 and np.mean(np.diff(values[one]) > 0) > 0.9
        if _COUNTER.fullmatch(key) and rises:
            continue
        if frame.shape[1] > 1 and ((rises and _PERHAPS_TIME.fullmatch(key)) or (place == 0 and is_clock(values[one]))):
            clocks.append(values)
        elif np.isfinite(values).any() or (cells.isna().all() and not key.startswith("unnamed")):
            channels[str(name)] = values
        elif cells.notna().any():
            texts.append(str(name))
    return pd.DataFrame(channels), max(clocks, key=lambda times: len(np.unique(times)), default=None), tuple(texts)


def _completed(times: np.ndarray) -> np.ndarray:
    """A few missing times are filled in, as an even clock would have them."""
    known, rows = np.flatnonzero(np.isfinite(times)), np.arange(len(times))
    if not 0.9 * len(times) <= len(known) < len(times):
        return times
    step = np.median(np.diff(times[known]) / np.diff(known))
    return np.interp(rows, known, times[known] - step * known) + step * rows


def make_recording(
    values: np.ndarray, channels: Sequence[str] = (), times: np.ndarray | None = None, labels: np.ndarray | None = None
) -> Recording:
    """Readings are put in order of time, and short gaps in an even clock become missing values.

    A clock that repeats itself, or is unknown for many readings, says nothing: the rows keep their order.
    """
    if not values.size:
        raise UsageError("It holds no readings: no row has a number beside the time.")
    if values.shape[1] > MAX_CHANNELS:
        raise UsageError(f"It has {values.shape[1]:,} channels, past the limit of {MAX_CHANNELS:,}.")
    if not any(np.isfinite(values[start : start + 2**16]).any() for start in range(0, len(values), 2**16)):
        raise UsageError("All of its values are missing.")
    times = None if times is None else _completed(times)
    if times is None or not np.isfinite(times).all() or len(np.unique(times)) < max(0.9 * len(times), 3):
        return Recording(values, tuple(channels), labels=labels)
    order = np.argsort(times, kind="stable")
    steps = np.diff(times[order])
    multiples = steps / np.median(steps)
    even = np.mean(np.abs(multiples - 1) < 0.25) > 0.7
    gaps = multiples > (1.75 if even else 5)
    lost = np.where(gaps & even & (multiples < LONGEST_FILLED_GAP + 1.5), multiples.round() - 1, 0)
    rows = np.repeat(order, np.append(lost.astype(int) + 1, 1))
    values = values[rows].astype(np.float64, copy=False)
    values[1:][rows[1:] == rows[:-1]] = np.nan
    step = float(f"{steps[~gaps].mean():.4g}")
    return Recording(values, tuple(channels), step, int(gaps.sum()), None if labels is None else labels[rows])
