"""Answers for the sound files that are its arguments, a line for each window or each part of at most 30 seconds.

Needs onnxruntime, numpy, soundfile and soxr; and av for the files that libsndfile cannot read whole.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from farshore.data.windows import window_starts
from farshore.modalities.audio.clips import Clip, open_clip, resample
from farshore.modalities.audio.layout import clip_parts, window_length
from farshore.modalities.example import main


def read(path: str, about: dict) -> list[Clip]:
    settings: Any = SimpleNamespace(**about["reading"])
    clip, _ = open_clip(path)
    return clip_parts(clip, window_starts([window_length(clip)], settings)[0], settings.window)


def prepare(clips: list[Clip], about: dict) -> dict[str, np.ndarray]:
    """Clips of one length. Each is brought to the training data's rate, and from there to the graph's."""
    rate = about["training_rate"]
    return {"waveform": np.stack([resample(clip.read(rate), rate, about["rate"]) for clip in clips])}


if __name__ == "__main__":
    main(__doc__, read, prepare)
