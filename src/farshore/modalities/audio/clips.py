"""Stretches of sound, from files and from arrays."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from farshore.data.items import as_array
from farshore.errors import UsageError, require
from farshore.modalities.audio.files import SoundFile, channel_signs, mix, open_sound

LOWEST_RATE, HIGHEST_RATE = 1_000, 768_000


@dataclass(frozen=True, eq=False)
class Clip:
    """A stretch of sound, in frames at its own rate."""

    source: str | bytes | np.ndarray
    """A path, a file's bytes, or samples of one channel."""
    rate: int
    frames: int
    start: int = 0
    file: SoundFile | None = None
    """How to read a source that is no array."""

    @property
    def seconds(self) -> float:
        return self.frames / self.rate

    def read(self, rate: int | None = None) -> np.ndarray:
        """One channel as float32, at this rate or its own."""
        if isinstance(self.source, np.ndarray):
            wave = self.source[self.start : self.start + self.frames]
        else:
            wave = (self.file or open_sound(self.source)).read(self.start, self.frames)
        return resample(wave, self.rate, rate or self.rate)


def resample(wave: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """At least one sample is left."""
    if rate != new_rate:
        wave = require("soxr", "audio").resample(wave, rate, new_rate)
    return wave if len(wave) else np.zeros(1, np.float32)


def _from_samples(samples: Any, rate: int) -> Clip:
    """The longer axis is time. Whole numbers are scaled by the range of their type."""
    values = as_array(samples)
    if values.dtype.kind not in "fiu" or values.ndim not in (1, 2):
        raise UsageError(f"Its samples are {values.dtype} of the shape {values.shape}, not (T,) or (T, channels).")
    if values.dtype.kind != "f":
        values = values / 2 ** (8 * values.itemsize - 1) - (values.dtype.kind == "u")
    if values.ndim == 2:
        values = values.T if len(values) <= values.shape[1] else values
        values = mix(values, channel_signs([values])) if values.size else values.ravel()
    return Clip(values.astype(np.float32), int(rate), len(values))


def open_clip(source: Any) -> tuple[Clip, float]:
    """A whole recording, after every frame of it has been tried, and its peak level."""
    if isinstance(source, Mapping):  # As the Hugging Face hub stores sound, decoded or not.
        encoded = source.get("bytes") or source.get("path")
        source = (source["array"], source.get("sampling_rate")) if "array" in source else encoded
    if isinstance(source, tuple | list) and len(source) == 2 and isinstance(source[1], int | np.integer):
        clip = _from_samples(*source)
        peak = np.abs(np.asarray(clip.source)).max(initial=0)
    elif isinstance(source, str | bytes | os.PathLike):
        file = open_sound(os.fspath(source))
        clip, peak = Clip(file.source, file.rate, file.frames, file=file), file.peak
    else:
        raise UsageError(f"It is a {type(source).__name__}, and neither a file nor a pair (samples, rate).")
    if not clip.frames:
        raise UsageError("It is empty: it holds no sound.")
    if not peak < 2**32:
        raise UsageError("It holds samples that are not finite, or far too large.")
    if not LOWEST_RATE <= clip.rate <= HIGHEST_RATE:
        raise UsageError(f"Its rate of {clip.rate:,} Hz is outside {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz.")
    return clip, float(peak)


def as_wav(clip: Clip) -> bytes:
    """16 bits, at a rate that browsers play."""
    rate, file = min(max(clip.rate, 8000), 22_050), io.BytesIO()
    require("soundfile", "audio").write(file, clip.read(rate).clip(-1, 1), rate, "PCM_16", format="WAV")
    return file.getvalue()
