"""Sound files as one channel of samples. A file is read a block at a time, so its length does not matter.

libsndfile reads what it can read whole, because it can seek to a sample. FFmpeg, through PyAV, reads the rest.
"""

import io
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from typing import IO, Any

import numpy as np

from farshore.errors import UsageError, require

Blocks = Iterator[tuple[np.ndarray, int]]
"""Samples as float32 (T, channels), each block with the file's rate."""

_BLOCK_VALUES = 2**19
_MOST_PADDING = 640
"""Two blocks of GSM, in frames."""
_INVERTED = -0.25
"""A channel whose correlation with the loudest is below this is taken to be wired the other way round."""
_CONTAINERS = "mp3,aac,mov,matroska,ogg,wav,flac,aiff,caf,au,amr"
"""All that FFmpeg may open. It also knows playlists, which would make it open other files and addresses."""
_CUT_SHORT = re.compile(r"(?:data|SSND) *: *(\d+) \(should be (\d+)\)")
_UNKNOWN_SIZE = 2**31 - 2**24
"""A program that streams a WAV file writes a size past this into its header."""
_LENGTH_FRAME = re.compile(rb"(?:(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]|VBRI\0\x01)....(....)", re.DOTALL)
"""The optional first frame of an MP3 file. The group is the number of bytes of sound."""
_TAG_OR_PADDING = re.compile(rb"\0?(ID3|id3 |TAG|APETAGEX|LIST)|\0*$")


class _NeedsFFmpeg(Exception):
    """libsndfile cannot read this file, or would stop before its end."""


@dataclass(frozen=True, eq=False)
class SoundFile:
    """A file of which every frame has been tried."""

    source: str | bytes
    rate: int
    frames: int
    signs: np.ndarray
    """For each channel, 1 or -1."""
    peak: float
    decoder: Callable[[IO[bytes]], Blocks]

    def read(self, start: int, frames: int) -> np.ndarray:
        """One channel, as float32."""
        with _opened(self.source) as raw:
            if self.decoder is _libsndfile_blocks:
                with require("soundfile", "audio").SoundFile(raw) as file:
                    if file.seekable():
                        file.seek(start)
                        return mix(file.read(frames, "float32", always_2d=True), self.signs)
            if start or frames < self.frames:
                return np.array(_unpacked(self)[start : start + frames])
            raw.seek(0)
            return np.concatenate([mix(block, self.signs) for block, _ in self.decoder(raw)])


@lru_cache(maxsize=16)
def _unpacked(sound: SoundFile) -> np.ndarray:
    """Without seeking, each window would be decoded from the file's start. So its samples go to a temporary file."""
    with _opened(sound.source) as raw, tempfile.TemporaryFile() as samples:
        samples.writelines(mix(block, sound.signs).tobytes() for block, _ in sound.decoder(raw))
        samples.flush()
        return np.memmap(samples, np.float32, "r")


def channel_signs(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """-1 for the channels that would cancel the first, and 1 for the others. Each block is (T, channels)."""
    scatter = np.atleast_2d(sum(_scatter(block) for block in blocks))
    powers, loudest = scatter.diagonal(), scatter.diagonal().argmax()
    signs = np.where(scatter[loudest] < _INVERTED * np.sqrt(powers * powers[loudest]), -1, 1)
    return (signs * signs[0]).astype(np.float32)


def _scatter(block: np.ndarray) -> np.ndarray:
    if block.shape[1] == 1:
        return np.ones((1, 1))
    with np.errstate(invalid="ignore"):
        centred = block - block.mean(0, np.float64)
        return centred.T @ centred


def mix(block: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """From (T, channels) to (T,)."""
    return (block * signs).mean(1)


def open_sound(source: str | bytes) -> SoundFile:
    """From a path or a file's bytes."""
    with suppress(_NeedsFFmpeg):
        return _measured(source, _libsndfile_blocks)
    return _measured(source, _ffmpeg_blocks)


def _measured(source: str | bytes, decoder: Callable[[IO[bytes]], Blocks]) -> SoundFile:
    rate, frames, peak = 0, 0, np.float32(0)

    def counted(blocks: Blocks) -> Iterator[np.ndarray]:
        nonlocal rate, frames, peak
        for block, own_rate in blocks:
            rate, frames, peak = own_rate, frames + len(block), np.maximum(peak, np.abs(block).max())
            yield block

    with _opened(source) as raw:
        signs = channel_signs(counted(decoder(raw)))
    return SoundFile(source, rate, frames, signs, float(peak), decoder)


@contextmanager
def _opened(source: str | bytes) -> Iterator[IO[bytes]]:
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as raw:
            if not raw.read(1):
                raise UsageError("The file is empty.")
            raw.seek(0)
            yield raw
    except (UsageError, _NeedsFFmpeg):
        raise
    except Exception as error:  # The decoders raise errors of many types on damaged files.
        why = str(getattr(error, "strerror", None) or error).rstrip(".")
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise UsageError(f"It cannot be opened: {why}.") from None
        raise UsageError(f"It is truncated, damaged, or no sound in a known format ({why}).") from None


def _truncated(seconds: float) -> UsageError:
    return UsageError(f"It is truncated: it breaks off after {seconds:.2f} s.")


def _libsndfile_blocks(raw: IO[bytes]) -> Blocks:
    soundfile = require("soundfile", "audio")
    is_mp3, frames = re.match(rb"ID3|\xff[\xe0-\xff]", _bytes_at(raw, 0, 3)), 0
    if _outgrew_its_header(raw) or _is_chained_ogg(raw) or (is_mp3 and not _mp3_states_length(raw)):
        raise _NeedsFFmpeg
    try:
        with soundfile.SoundFile(raw) as file:
            length = _true_length(file)
            while len(block := file.read(min(_BLOCK_VALUES // file.channels, length - frames), "float32", True)):
                frames += len(block)
                yield block, file.samplerate
            # It reads what is left of a WAV or an Ogg file, and mentions the loss only in its log.
            sizes = _CUT_SHORT.search(file.extra_info)
            if (sizes and int(sizes[2]) + 8 < int(sizes[1]) < _UNKNOWN_SIZE) or "lacks an end-of" in file.extra_info:
                raise _truncated(frames / file.samplerate)
            if not 0 < length <= frames:
                raise _NeedsFFmpeg
    except soundfile.LibsndfileError:
        raise _NeedsFFmpeg from None


def _true_length(file: Any) -> int:
    """GSM and G.721 come in whole blocks. Past the length that a WAV file states, the last ones decode to noise."""
    stated = None if file.seekable() else re.search(r"fact *: *\d+\s+frames *: *(\d+)", file.extra_info)
    return int(stated[1]) if stated and 0 < file.frames - int(stated[1]) < _MOST_PADDING else file.frames


def _bytes_at(raw: IO[bytes], start: int, count: int) -> bytes:
    place = raw.tell()
    raw.seek(start)
    found = raw.read(count)
    raw.seek(place)
    return found


def _size(raw: IO[bytes]) -> int:
    return raw.getbuffer().nbytes if isinstance(raw, io.BytesIO) else os.fstat(raw.fileno()).st_size


def _outgrew_its_header(raw: IO[bytes]) -> bool:
    """Whether sound follows the stated end of a WAV file, as when a recorder loses power or writes to a pipe."""
    head = _bytes_at(raw, 0, 8)
    rest = _bytes_at(raw, 8 + int.from_bytes(head[4:], "little"), 2**12) if head.startswith(b"RIFF") else b""
    return len(rest) == 2**12 and not _TAG_OR_PADDING.match(rest)


def _is_chained_ogg(raw: IO[bytes]) -> bool:
    """Whether a second stream begins, as in joined files and recorded broadcasts."""
    starts = range(1, _size(raw), 2**20) if _bytes_at(raw, 0, 4) == b"OggS" else ()
    return any(b"OggS\0\x02\0\0\0\0" in _bytes_at(raw, start, 2**20 + 9) for start in starts)


def _mp3_states_length(raw: IO[bytes]) -> bool:
    """If not, both libraries guess it from the first frames. Of joined files, the stated length is the first's."""
    head = _bytes_at(raw, 0, 10)
    tag = sum(byte << 7 * place for place, byte in enumerate(head[:5:-1])) if head.startswith(b"ID3") else 0
    stated = _LENGTH_FRAME.search(_bytes_at(raw, tag, 2**11))
    return stated is not None and _size(raw) - tag < int.from_bytes(stated[1]) + 256  # Old tags add 128 bytes.


@contextmanager
def _container(raw: IO[bytes]) -> Iterator[tuple[Any, Any]]:
    options = {"format_whitelist": _CONTAINERS, "ignore_length": str(int(_outgrew_its_header(raw)))}
    with require("av", "audio").open(raw, "r", container_options=options, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise UsageError("It has no sound track.")
        if container.streams.audio[0].codec_context is None:  # PyAV before 18.1 would crash on it.
            raise UsageError("It is damaged, or its sound is in a codec that FFmpeg does not know.")
        yield container, container.streams.audio[0]


def _ffmpeg_blocks(raw: IO[bytes]) -> Blocks:
    """The parts of a joined file are brought to the rate and the channels of the first."""
    av = require("av", "audio")
    with _container(raw) as (container, stream):
        rate, channels, frames = 0, 0, 0
        parts = groupby(_decoded(container, stream), lambda frame: (frame.rate, frame.layout.name, frame.format.name))
        for (own_rate, _, _), part in parts:
            resampler = av.AudioResampler("flt", rate=(rate := rate or own_rate), frame_size=2**14)
            for frame in chain.from_iterable(map(resampler.resample, chain(part, [None]))):
                block = frame.to_ndarray().reshape(frame.samples, -1)
                channels, frames = channels or block.shape[1], frames + len(block)
                if block.shape[1] != channels:
                    block = mix(block, channel_signs([block]))[:, None].repeat(channels, 1)
                yield block, rate
        whole = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
        stated = float(stream.duration * stream.time_base) if stream.duration else whole
        kind = container.format.name
        guessed = kind in ("aac", "amr") or (kind == "mp3" and not _mp3_states_length(raw))
        if frames and frames / rate < 0.9 * stated - 0.1 and not guessed:
            raise _truncated(frames / rate)


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """Tags and cover pictures lie between the frames of joined MP3 or AAC files. Elsewhere a bad packet is damage."""
    forgiven = [require("av", "audio").InvalidDataError] if container.format.name in ("mp3", "aac") else []
    for packet in container.demux(stream):
        with suppress(*forgiven):
            yield from packet.decode()
