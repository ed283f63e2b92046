"""Where sound is found, and how long recordings are cut."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from farshore.data.hashing import hash_bytes, source_keys
from farshore.data.index import Index, Problem
from farshore.data.layout import Content, Layout
from farshore.data.registry import register
from farshore.data.windows import as_windows, window_starts
from farshore.errors import UsageError, listing, require
from farshore.modalities.audio.clips import Clip, open_clip
from farshore.settings import Settings

MAX_SECONDS = 30
WINDOW_RATE = 16_000
"""`--window` and `--stride` count at this rate, so that they mean the same time in every file."""
_SILENT = 1e-4
_MAGIC = re.compile(rb"RIFF....WAVE|fLaC|OggS|ID3|\xff[\xe3\xf3\xfb\xf1]|....ftypM4A|\x1aE\xdf\xa3", re.DOTALL)
_UNREADABLE = Clip(np.zeros(0, np.float32), WINDOW_RATE, 0)


@register
class AudioLayout(Layout):
    """`Index.inputs` has `source`, a `Clip`."""

    name = "audio"
    suffixes = (
        *(".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".webm", ".weba"),
        *(".aif", ".aiff", ".aifc", ".au", ".caf", ".amr"),
    )
    file_columns = ("path", "audio", *Layout.file_columns[1:], "audio_path", "audio_filepath", "wav")
    header_words = ("path", "audio")
    lazy = False

    def modality(self) -> type[Any]:
        from farshore.modalities.audio.modality import Audio

        return Audio

    def toy(self) -> Any:
        from farshore.modalities.audio.toy import TOY

        return TOY

    def score_value(self, value: Any) -> float:
        if isinstance(value, Mapping) and "sampling_rate" in value:
            return 2.0
        if isinstance(value, tuple) and len(value) == 2 and np.ndim(value[0]) and isinstance(value[1], int):
            return 2.0
        content = value.get("bytes") if isinstance(value, Mapping) else value
        return 2.0 if isinstance(content, bytes) and _MAGIC.match(content) else super().score_value(value)

    def from_files(self, paths: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        for library in ("soundfile", "av"):  # Or its absence would be every file's problem.
            require(library, "audio")
        clips, problems, silent = [], [], []
        for source, name in zip(paths, names, strict=True):
            try:
                clip, peak = open_clip(source)
                silent += [name] * (peak < _SILENT)
            except UsageError as error:
                clip = _UNREADABLE
                problems.append(Problem(name, str(error), "Replace or remove it.", fatal=True))
            clips.append(clip)
        if silent:
            what = f"{len(silent):,} recordings are silent: {listing(silent, 50)}."
            problems.append(Problem(silent[0], what, "Remove them, unless silence is what they should hold."))
        return {"source": clips}, problems

    def from_values(self, values: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        return self.from_files(values, names, settings)

    def expand(self, index: Index, settings: Settings) -> Index:
        """Without `--window`, a recording past the limit is cut into equal parts."""
        clips, size = list(index.inputs["source"]), settings.window
        if size is not None and not WINDOW_RATE // 100 <= size <= MAX_SECONDS * WINDOW_RATE:
            raise UsageError(
                f"For audio, --window counts readings at 16 kHz, so that 16000 is one second. "
                f"Choose from {WINDOW_RATE // 100} to {MAX_SECONDS * WINDOW_RATE}."
            )
        starts = window_starts(list(map(window_length, clips)), settings)
        if size is None and all(clip.seconds <= MAX_SECONDS for clip in clips):
            return index
        parts = [clip_parts(clip, own, size) for clip, own in zip(clips, starts, strict=True)]
        return as_windows(index, [[(_start(part), part) for part in each] for each in parts])

    def keys(self, index: Index) -> Sequence[str]:
        clips = list(index.inputs["source"])
        sources = {id(clip.source): clip.source for clip in clips}
        keys = dict(zip(sources, source_keys(sources.values()), strict=True))
        return [
            hash_bytes(f"{keys[id(clip.source)]} {clip.rate} {clip.start} {clip.frames}".encode()) for clip in clips
        ]

    def describe(self, index: Index, settings: Settings) -> dict[str, str]:
        if not (clips := [clip for clip in index.inputs["source"] if clip.frames]):
            return {}
        rates, seconds = Counter(clip.rate for clip in clips), [clip.seconds for clip in clips]
        return {
            "rates": listing(f"{rate:,} Hz ({count:,})" for rate, count in rates.most_common()),
            "seconds": f"{min(seconds):.2f} to {max(seconds):.2f} in a sample",
        }


def _start(clip: Clip) -> str:
    """In seconds."""
    return np.format_float_positional(clip.start / clip.rate, 5, trim="-")


def window_length(clip: Clip) -> int:
    """Its length as `--window` counts."""
    return clip.frames * WINDOW_RATE // clip.rate


def clip_parts(clip: Clip, starts: range, size: int | None) -> list[Clip]:
    """Its windows or, without a `size`, as few equal parts as keep to the limit."""
    if size is None:
        return _equal_parts(clip)
    frames = min(size * clip.rate // WINDOW_RATE, clip.frames)
    return [replace(clip, start=start * clip.rate // WINDOW_RATE, frames=frames) for start in starts]


def _equal_parts(clip: Clip) -> list[Clip]:
    count = max(math.ceil(clip.seconds / MAX_SECONDS), 1)
    edges = [clip.frames * part // count for part in range(count + 1)]
    return [replace(clip, start=start, frames=end - start) for start, end in pairwise(edges)]
