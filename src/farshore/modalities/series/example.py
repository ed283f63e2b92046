"""Answers for the recordings that are its arguments, one in each file, with a line for each window.

Needs onnxruntime and numpy; and pandas for Parquet and xlsx files.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from farshore.data.windows import window_starts
from farshore.errors import UsageError
from farshore.modalities.example import main
from farshore.modalities.series.files import column_names, read_recording
from farshore.modalities.series.layout import no_channels
from farshore.modalities.series.recording import Recording, channel_key
from farshore.modalities.series.schema import Schema


def read(path: str, about: dict) -> list[Recording]:
    settings: Any = SimpleNamespace(**about["reading"])
    column = None if path.endswith(".npy") else settings.recording_column
    if column and channel_key(column) in map(channel_key, column_names(path, settings.encoding)):
        raise UsageError(f"This script reads one recording from each file. Split the table by '{column}'.")
    recording = read_recording(path, no_channels(settings), settings.encoding)
    (starts,) = window_starts([len(recording)], settings)
    return [recording.part(start, settings.window or len(recording)) for start in starts]


def prepare(recordings: list[Recording], about: dict) -> dict[str, np.ndarray]:
    """Recordings of one length, as the run's channels at the run's rate, with missing values filled in."""
    return {"readings": np.stack([*map(Schema(**about["schema"]).readings, recordings)]).astype(np.float32)}


if __name__ == "__main__":
    main(__doc__, read, prepare)
