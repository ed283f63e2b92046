"""Sound files and arrays. A file is read a block at a time, so its length does not matter."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from farshore.data.items import as_array, cause
from farshore.errors import UsageError, require

LOWEST_RATE, HIGHEST_RATE = 1_000, 768_000
_BLOCK_VALUES = 2**20
_CUT_SHORT = re.compile(r"(?:data|SSND) *: *(\d+) \(should be (\d+)\)")
_UNKNOWN_SIZE = 2**31 - 2**24
"""A program that streams a WAV file writes a size past this into its header."""


@dataclass(frozen=True, eq=False)
class Clip:
    """A stretch of sound, in frames at its own rate."""

    source: str | bytes | np.ndarray
    """A path, a file's bytes, or samples of one channel."""
    rate: int
    frames: int
    start: int = 0

    @property
    def seconds(self) -> float:
        return self.frames / self.rate

    def read(self, rate: int | None = None) -> np.ndarray:
        """The mean of its channels as float32, at this rate or its own."""
        if isinstance(self.source, np.ndarray):
            wave = self.source[self.start : self.start + self.frames]
        else:
            with _opened(self.source) as file:
                file.seek(self.start)
                wave = np.concatenate([np.zeros(0, np.float32), *_blocks(file, self.frames)])
        return resample(wave, self.rate, rate or self.rate)


def resample(wave: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """At least one sample is left."""
    if rate != new_rate:
        wave = require("soxr", "audio").resample(wave, rate, new_rate)
    return wave if len(wave) else np.zeros(1, np.float32)


@contextmanager
def _opened(source: str | bytes) -> Iterator[Any]:
    soundfile = require("soundfile", "audio")
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as raw:
            if not raw.read(1):
                raise UsageError("The file is empty.")
            raw.seek(0)
            with soundfile.SoundFile(raw) as file:
                yield file
    except OSError as error:
        raise UsageError(f"It cannot be opened: {cause(error)}.") from None
    except soundfile.LibsndfileError as error:
        why = error.error_string.removeprefix("Error : ").rstrip(".")
        raise UsageError(f"It is truncated, damaged, or not WAV, FLAC, OGG or MP3 ({why}).") from None


def _blocks(file: Any, frames: int) -> Iterator[np.ndarray]:
    size = _BLOCK_VALUES // file.channels
    while frames > 0 and len(block := file.read(min(size, frames), "float32", always_2d=True)):
        frames -= len(block)
        yield block.mean(1)


def _is_truncated(file: Any, frames: int) -> bool:
    """libsndfile reads what is left of a WAV or an Ogg file, and mentions the loss only in its log."""
    if sizes := _CUT_SHORT.search(file.extra_info):
        return int(sizes[2]) + 8 < int(sizes[1]) < _UNKNOWN_SIZE
    return frames < 0.9 * file.frames or "lacks an end-of-stream bit" in file.extra_info


def _from_samples(samples: Any, rate: int) -> Clip:
    """The longer axis is time. Whole numbers are scaled by the range of their type."""
    values = as_array(samples)
    if values.dtype.kind not in "fiu" or values.ndim not in (1, 2):
        raise UsageError(f"Its samples are {values.dtype} of the shape {values.shape}, not (T,) or (T, channels).")
    if values.dtype.kind != "f":
        values = values / 2 ** (8 * values.itemsize - 1) - (values.dtype.kind == "u")
    if values.ndim == 2:
        values = values.mean(int(np.argmin(values.shape))) if values.size else values.ravel()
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
        source, frames, peak = os.fspath(source), 0, np.float32(0)
        with _opened(source) as file:
            for block in _blocks(file, file.frames):
                frames, peak = frames + len(block), np.maximum(peak, np.abs(block).max())
            if _is_truncated(file, frames):
                raise UsageError(f"It is truncated: it breaks off after {frames / file.samplerate:.2f} s.")
            clip = Clip(source, file.samplerate, frames)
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
