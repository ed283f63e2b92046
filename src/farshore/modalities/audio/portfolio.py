"""The models that `auto` tries, and the made-up shifts that it judges them under."""

from collections.abc import Callable

import numpy as np

from farshore.data.index import Index
from farshore.modalities.audio.clips import Clip, resample
from farshore.modalities.portfolio import Candidate, Shift
from farshore.modalities.series.portfolio import site_draws

_RIDGE = {"method": "linear", "linear.kind": "ridge", "linear.by_column": True}
_TINY = _RIDGE | {"backbone": "openai/whisper-tiny"}
CANDIDATES: tuple[Candidate, ...] = (
    Candidate("whisper-tiny", _TINY, cost=8, prior=4, races=True),
    Candidate("whisper-tiny-layer-3", _TINY | {"audio.layer": 3}, cost=6, costly=True, prior=4, races=True),
    Candidate("log-mel-linear", {"method": "linear", "backbone": "log-mel-statistics"}, costly=True),
    Candidate("log-mel-cnn", {"method": "erm", "backbone": "log-mel-cnn"}, cost=12, costly=True),
    Candidate("whisper-base", _RIDGE | {"backbone": "openai/whisper-base"}, "thorough", cost=20, prior=4, races=True),
)
"""Where Whisper holds, the others are not tried: they fit one voice as well, and no made-up shift is another voice."""

Normal = Callable[[int], np.ndarray]
"""So many standard normal values."""


def _gain(wave: np.ndarray, rate: int, normal: Normal) -> np.ndarray:
    """About 12 dB either way. What passes full scale is clipped."""
    limit = max(float(np.abs(wave).max()), 1)
    return (wave * 10 ** (12 * normal(1) / 20)).clip(-limit, limit)


def _filtered(wave: np.ndarray, rate: int, normal: Normal) -> np.ndarray:
    """A microphone's response: about 6 dB either way at each octave."""
    frequencies = np.fft.rfftfreq(2 * len(wave), 1 / rate)
    decibels = np.interp(np.log2(frequencies.clip(min=1)), np.arange(6, 15), 6 * normal(9))
    return np.fft.irfft(np.fft.rfft(wave, 2 * len(wave)) * 10 ** (decibels / 20))[: len(wave)]


def _noise(wave: np.ndarray, rate: int, normal: Normal) -> np.ndarray:
    """Coloured noise, about 20 dB below the sound."""
    share = 10 ** ((5 * normal(1) - 20) / 20)
    noise = _filtered(normal(len(wave)), rate, normal)
    return wave + noise * share * wave.std() / max(noise.std(), 1e-9)


def _speed(wave: np.ndarray, rate: int, normal: Normal) -> np.ndarray:
    """About 15% faster or slower, which moves the pitch too."""
    return resample(wave, rate * float(np.exp(0.15 * normal(1)[0])), rate)


def _reverberation(wave: np.ndarray, rate: int, normal: Normal) -> np.ndarray:
    """Echoes that have a third of the direct sound's energy, and fall by 60 dB in about 0.3 s."""
    length = int(0.3 * np.exp(0.3 * normal(1)[0]) * rate)
    response = normal(length) * np.geomspace(1, 1e-3, length)
    response *= 3**-0.5 / np.linalg.norm(response)
    response[0] = 1
    size = len(wave) + length
    return np.fft.irfft(np.fft.rfft(wave, size) * np.fft.rfft(response, size), size)[: len(wave)]


def _shift(change: Callable[[np.ndarray, int, Normal], np.ndarray]) -> Shift:
    def changed(clip: Clip, draw: Callable[[int], object]) -> Clip:
        rate = min(clip.rate, 48_000)
        wave = change(clip.read(rate), rate, lambda count: np.asarray(draw(count))[0])
        return Clip(wave.astype(np.float32), rate, len(wave))

    def shifted(index: Index, generator: np.random.Generator) -> Index:
        draws = site_draws(generator)
        return index.with_inputs({"source": [changed(clip, draws()) for clip in index.inputs["source"]]})

    return shifted


SHIFTS: dict[str, Shift] = {
    "gain": _shift(_gain),
    "noise": _shift(_noise),
    "speed": _shift(_speed),
    "filtering": _shift(_filtered),
    "reverberation": _shift(_reverberation),
}
