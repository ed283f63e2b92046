"""How a run reads recordings. It is decided on the training data, and saved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farshore.modalities.series.recording import Recording, channel_key, filled, find_vectors, usual_channels

MOST_DEVIATIONS = 1e4
"""Scaled values are cut off here, so that a placeholder such as 1e38 cannot overflow."""
_MEASURED_VALUES = 5_000_000
_MOST_RESAMPLING = 8


def resampled(values: np.ndarray, length: int) -> np.ndarray:
    """(T, C) as (length, C): linear interpolation, which averages over the readings that a lower rate skips."""
    scale = len(values) / length
    reach, centres = max(scale, 1), (np.arange(length) + 0.5) * scale - 0.5
    total, weights = np.zeros((length, values.shape[1])), np.zeros(length)
    for offset in range(-math.ceil(reach), math.ceil(reach) + 2):
        rows = np.floor(centres).astype(int) + offset
        weight = np.maximum(1 - np.abs(rows - centres) / reach, 0) * ((rows >= 0) & (rows < len(values)))
        total += weight[:, None] * values[rows.clip(0, len(values) - 1)]
        weights += weight
    return total / weights[:, None]


@dataclass(frozen=True)
class Schema:
    channels: list[str]
    """Empty if they have no names."""
    mean: list[float]
    centre: list[float]
    """The mean; but 0 for a three-axis sensor, whose direction must be kept."""
    scale: list[float]
    """The standard deviation, which the axes of a sensor share."""
    vectors: list[list[int]]
    """The three-axis sensors. The one whose mean is the steadiest, as gravity is, comes first."""
    length: int
    """The median number of readings."""
    step: float | None

    @classmethod
    def fit(cls, recordings: Sequence[Recording], with_vectors: bool) -> "Schema":
        channels, count = usual_channels(recordings)
        shared = set.intersection(*(set(map(channel_key, each.channels or channels)) for each in recordings))
        channels = tuple(name for name in channels if channel_key(name) in shared)
        count = len(channels) or count
        every = sum(each.values.size for each in recordings) // _MEASURED_VALUES + 1
        parts = [each.values[::every, each.columns(channels, count)] for each in recordings]
        values = np.ma.masked_invalid(np.concatenate(parts, dtype=np.float64))
        mean, scale = values.mean(0).filled(0), values.std(0).filled(0)
        centre, vectors = mean.copy(), find_vectors(channels, count) if with_vectors else []
        for vector in vectors:
            centre[vector], scale[vector] = 0, np.sqrt(np.mean(scale[vector] ** 2))
        scale = np.where(scale > 1e-9 * np.abs(mean), scale, np.maximum(np.abs(mean), 1))
        vectors.sort(key=lambda vector: -np.linalg.norm(mean[vector] / scale[vector]))
        steps = sorted(each.step for each in recordings if each.step)
        length, step = int(np.median(list(map(len, recordings)))), steps[len(steps) // 2] if steps else None
        return cls(list(channels), mean.tolist(), centre.tolist(), scale.tolist(), vectors, length, step)

    def stretch(self, recording: Recording) -> float:
        """The recording's time step over the run's. A factor of 1,000 is taken for another unit of time."""
        if not (self.step and recording.step):
            return 1.0
        ratio = recording.step / self.step
        ratio /= 1000 ** round(math.log(ratio, 1000))
        return 1.0 if 0.9 < ratio < 1.1 else ratio

    def resamples(self, recording: Recording) -> bool:
        """A far greater difference in rate is more likely a row counter against a clock."""
        return 0 < abs(math.log(self.stretch(recording))) <= math.log(_MOST_RESAMPLING)

    def readings(self, recording: Recording) -> np.ndarray:
        """(T, C) in the recording's units: the run's channels at the run's rate, with nothing missing."""
        values = filled(recording.values[:, recording.columns(self.channels, len(self.mean))], np.array(self.mean))
        if not self.resamples(recording):
            return values
        return resampled(values, max(round(len(values) * self.stretch(recording)), 1))

    def scaled(self, recording: Recording) -> np.ndarray:
        values = (self.readings(recording) - self.centre) / self.scale
        return values.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).astype(np.float32)
