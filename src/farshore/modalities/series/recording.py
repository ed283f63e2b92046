"""A recording: its readings and its channels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from farshore.data.hashing import hash_bytes
from farshore.errors import UsageError, listing
from farshore.modalities.series.clock import Timing, timing
from farshore.spelling import fold

MAX_CHANNELS = 1024
_PERSON = re.compile(r"(subject|subj|person|participant|patient|user|volunteer|athlete)(id|no|nr|number|name|code)?")
_AXIS = re.compile(r"(?i:(?<![a-z])[xyz](?![a-z]))|(?<=[a-z])[XYZ](?![a-z])|(?i:[xyz](?=\d*\s*([(\[].*)?$))|^[xyzXYZ]")


@lru_cache(4096)
def channel_key(name: str) -> str:
    """What all spellings of a column's name share."""
    return re.sub(r"[\s_.:()\[\]-]+", "", fold(name))


def names_a_person(column: str) -> bool:
    return bool(_PERSON.fullmatch(channel_key(column)))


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
    """The names and the number of the channels that most recordings have. A person's number is none."""
    kinds = [(each.channels, each.values.shape[1]) for each in recordings]
    keys = [(frozenset(map(channel_key, names)), count) for names, count in kinds]
    names, count = kinds[keys.index(Counter(keys).most_common(1)[0][0])]
    measured = tuple(name for name in names if not names_a_person(name))
    return (measured, len(measured)) if measured else (names, count)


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


def make_recording(
    values: np.ndarray, channels: Sequence[str] = (), times: np.ndarray | None = None, labels: np.ndarray | None = None
) -> Recording:
    """Readings are put in order of time, and short gaps in an even clock become missing values."""
    if not values.size:
        raise UsageError("It holds no readings: no row has a number beside the time.")
    if values.shape[1] > MAX_CHANNELS:
        raise UsageError(f"It has {values.shape[1]:,} channels, past the limit of {MAX_CHANNELS:,}.")
    if not any(np.isfinite(values[start : start + 2**16]).any() for start in range(0, len(values), 2**16)):
        raise UsageError("All of its values are missing.")
    rows, step, gaps = Timing() if times is None else timing(times)
    if rows is None:
        return Recording(values, tuple(channels), labels=labels)
    values = values[rows].astype(np.float64, copy=False)
    values[1:][rows[1:] == rows[:-1]] = np.nan
    return Recording(values, tuple(channels), step, gaps, None if labels is None else labels[rows])
