"""Log-mel frames, their statistics, and their augmentation. Batches are marked, as in `models.temporal`."""

import math
import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.modalities.series.augment import independent, time_warp
from farshore.models.temporal import PowerSpectrum, delayed, joined, mean, part_means, split

BANDS = 48
_FLOOR = 1e-10
_RANGE = 12.0
"""How far below a clip's loudest cell its frames are cut off, in nats of power: 52 dB."""


class LogMel(nn.Module):
    """From waveforms (N, T) to natural logs of power, (N, frames, BANDS).

    Frames of about 30 ms start every 10 ms, and `pool` of them are averaged.
    """

    filters: Tensor

    def __init__(self, rate: int, pool: int = 1) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        size, self.pool = 2 ** round(math.log2(0.03 * rate)), pool
        self.spectrum = PowerSpectrum(size, rate // 100)
        with warnings.catch_warnings(action="ignore"):  # At a very low rate, some bands are empty.
            filters = mel_filter_bank(size // 2 + 1, BANDS, 0, rate / 2, rate, triangularize_in_mel_space=True)
        self.register_buffer("filters", torch.from_numpy(filters).float() / size**2, persistent=False)

    def forward(self, waves: Tensor) -> Tensor:
        size, hop = self.spectrum.size, self.spectrum.hop
        power = self.spectrum(F.pad(waves, (size // 2, size // 2 + hop * (self.pool - 1)))) @ self.filters
        return (F.avg_pool1d(power.transpose(1, 2), self.pool).transpose(1, 2) + _FLOOR).log()


def _relative(frames: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Frames from -1 to 1, where 1 is the clip's loudest cell; and that cell's level, (N, 1, 1)."""
    peak = frames.masked_fill(mask == 0, -1e4).amax((1, 2), keepdim=True)
    return ((frames - peak).clamp(min=-_RANGE) / (_RANGE / 2) + 1) * mask, peak


class Relative(nn.Module):
    """What the network reads: frames relative to the loudest cell, whose level is one more channel."""

    def forward(self, batch: Tensor) -> Tensor:
        frames, mask = split(batch)
        relative, peak = _relative(frames, mask)
        return joined(torch.cat([relative, (peak / _RANGE + 0.5) * mask], 1), mask)


class MelStatistics(nn.Module):
    """For each band its mean, spread, maximum, rate of change and course in time; and the level and the duration."""

    def forward(self, batch: Tensor) -> Tensor:
        frames, mask = split(batch)
        relative, peak = _relative(frames, mask)
        level = mean(relative, mask)
        centred = (relative - level[..., None]) * mask
        features = [
            level,
            (mean(centred.square(), mask) + 1e-6).sqrt(),
            (relative + mask - 1).amax(2),
            *(mean((relative - delayed(relative, lag)).abs(), mask * delayed(mask, lag)) for lag in (1, 4, 16)),
            part_means(centred, mask, 4),
            peak,
            mask.sum(2).log(),
        ]
        return torch.cat([each.flatten(1) for each in features], 1)


def shake(batch: Tensor, strength: float) -> Tensor:
    """Speed, pitch, gain, filtering, reverberation and noise, as they show in log-mel frames. Training uses 1."""
    draw = independent(batch)
    frames, mask = split(time_warp(batch, draw, 0.1 * strength))
    bands = torch.arange(BANDS, device=batch.device)
    sources = (bands[:, None] * (0.04 * strength * draw(1, 1)).exp()).clamp(max=BANDS - 1)
    frames = (1 - (sources - bands).abs()).clamp(min=0) @ frames

    def curve() -> Tensor:
        return F.interpolate(draw(1, 5), BANDS, mode="linear").transpose(1, 2)

    power = (frames + strength * (1.5 * draw(1, 1) + curve())).exp() * mask
    decay = (0.3 * strength * draw(1, 1)).clamp(0, 0.7)
    for lag in (1, 2, 4):  # Together, an exponential decay over eight frames.
        power = power + decay**lag * delayed(power, lag)
    loudness = mean(power, mask).mean(1)[:, None, None]
    hiss = loudness * (2 * draw(1, 1) + curve() + 0.5 * draw(*power.shape[1:]) - 9 + 2 * strength).exp()
    return joined((power + hiss + _FLOOR).log(), mask)
