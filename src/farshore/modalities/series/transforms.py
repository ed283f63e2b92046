"""Fixed transforms of a marked batch (see `models.temporal`), for linear models and trees to be fitted on."""

import math
from collections.abc import Sequence
from itertools import combinations, islice, pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.modalities.ranges import FEWEST_SAMPLES
from farshore.models.temporal import PowerSpectrum, delayed, joined, mean, part_means, split

_FLOOR = 1e-4
"""Added to a variance. Channels have unit variance over the training data."""
_QUANTILES = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1)
_PARTS, _QUIET = 16, 0.05
"""An envelope has so many parts. Those with less than this share of the mean energy look alike."""
_MOST_PAIRS = 2016
"""All pairs of 64 channels. Of more channels, the nearest pairs are correlated."""


class VectorChannels(nn.Module):
    """Adds three channels for each three-axis sensor, which no turn of the device changes.

    They are its length, and its parts along and across the mean direction of the first sensor. Where that one is an
    accelerometer, they are the vertical and the horizontal part.
    """

    def __init__(self, vectors: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.axes = [channel for vector in vectors for channel in vector]

    def forward(self, batch: Tensor) -> Tensor:
        if not self.axes:
            return batch
        values, mask = split(batch)
        vectors = values[:, self.axes].unflatten(1, (-1, 3))
        direction = mean(vectors[:, 0], mask)
        direction = (direction / (direction.square().sum(1, keepdim=True) + _FLOOR).sqrt())[:, None, :, None]
        along = (vectors * direction).sum(2)
        across = (vectors - along[:, :, None] * direction).square().sum(2)
        lengths = (torch.cat([across, vectors.square().sum(2)], 1) + _FLOOR**2).sqrt()
        return joined(torch.cat([values, along, lengths], 1), mask)


def _quantiles(values: Tensor, mask: Tensor) -> Tensor:
    ordered = values.masked_fill(mask == 0, 1e30).sort(2).values
    ranks = ((mask.sum(2, keepdim=True) - 1) * values.new_tensor(_QUANTILES)).round().long()
    return ordered.gather(2, ranks.expand(-1, values.shape[1], -1))


class Statistics(nn.Module):
    """Level, spread, shape, autocorrelation and band powers of each channel, and the correlations between channels.

    Amplitudes also come as logarithms and relative to the other channels, because gain differs between devices.
    Lags and bands follow the usual `length`.
    """

    bands: Tensor
    pairs: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        octaves = min(max(int(math.log2(length)) - 1, 3), 9)
        self.lags = [2**power for power in range(octaves)]
        self.spectrum = PowerSpectrum(2**octaves, 2 ** (octaves - 1))
        bins = torch.arange(2 ** (octaves - 1) + 1)
        edges = [0, *np.unique(np.geomspace(2, len(bins), 2 * octaves - 3).round())]
        bands = torch.stack([(bins >= low) & (bins < high) for low, high in pairwise(edges)], 1)
        self.register_buffer("bands", bands.float(), persistent=False)
        near = (first * channels + first + gap for gap in range(1, channels) for first in range(channels - gap))
        self.register_buffer("pairs", torch.tensor(list(islice(near, _MOST_PAIRS)) or [0]), persistent=False)

    def forward(self, batch: Tensor) -> Tensor:
        values, mask = split(batch)
        level = mean(values, mask)
        centred = (values - level[..., None]) * mask
        spread = (mean(centred.square(), mask) + _FLOOR).sqrt()
        unit = centred / spread[..., None]
        steps, stepped = unit - delayed(unit, 1), mask * delayed(mask, 1)
        features = [
            level,
            _quantiles(values, mask),
            part_means(centred, mask, 4),
            spread,
            spread.log(),
            spread.log() - spread.log().mean(1, keepdim=True),
            spread / spread.square().sum(1, keepdim=True).sqrt(),
            (mean(steps.abs(), stepped) * spread + _FLOOR**0.5).log(),
            _quantiles(unit, mask),
            mean(unit**3, mask).asinh(),
            (mean(unit**4, mask) - 3).asinh(),
            (mean(steps**3, stepped) / (mean(steps.square(), stepped) + _FLOOR) ** 1.5).asinh(),
            *(mean(unit * delayed(unit, lag), mask) for lag in self.lags),
            (unit @ unit.transpose(1, 2)).flatten(1)[:, self.pairs] / mask.sum(2),
            *self._spectral(centred, mask),
        ]
        return torch.cat([each.flatten(1) for each in features], 1)

    def _spectral(self, centred: Tensor, mask: Tensor) -> list[Tensor]:
        """Log powers by band, the same relative to the other channels, and the centroid."""
        power, hop = self._power(centred, mask), self.spectrum.hop
        bands = (power @ self.bands + _FLOOR).log()
        frequencies = torch.linspace(0, 1, hop + 1, device=power.device)
        return [bands, bands - bands.mean(1, keepdim=True), power @ frequencies / (power.sum(2) + _FLOOR)]

    def _power(self, centred: Tensor, mask: Tensor) -> Tensor:
        """Welch's estimate, (N, C, frequencies)."""
        hop = self.spectrum.hop
        frames = self.spectrum(F.pad(centred, (hop, hop - 1)).flatten(0, 1)).unflatten(0, centred.shape[:2])
        return mean(frames.transpose(2, 3), mask[:, :, None, ::hop]) / hop**2


class Shape(Statistics):
    """What no channel's level or scale changes, since each recording's own are taken away first.

    Relative band powers, autocorrelation, the size of the skewness, kurtosis, the correlations between channels, and
    when in the recording the signal moves.
    """

    def __init__(self, channels: int, length: int) -> None:
        super().__init__(channels, length)
        self.timing_lags = np.unique(np.geomspace(1, max(length / (1.5 * _PARTS), 1), 3).round()).astype(int).tolist()

    def forward(self, batch: Tensor) -> Tensor:
        values, mask = split(batch)
        centred = (values - mean(values, mask)[..., None]) * mask
        unit = centred / (mean(centred.square(), mask) + _FLOOR**2).sqrt()[..., None]
        bands = self._power(unit, mask) @ self.bands
        features = [
            (bands / (bands.sum(2, keepdim=True) + _FLOOR) + _FLOOR).log(),
            mean(unit**3, mask).abs().asinh(),
            (mean(unit**4, mask) - 3).asinh(),
            *(mean(unit * delayed(unit, lag), mask) for lag in self.lags),
            (unit @ unit.transpose(1, 2)).flatten(1)[:, self.pairs] / mask.sum(2),
            *(_envelope(unit, mask, lag) for lag in self.timing_lags),
        ]
        return torch.cat([each.flatten(1) for each in features], 1)


def _envelope(values: Tensor, mask: Tensor, lag: int) -> Tensor:
    """The log energy of the changes over `lag` readings in each part of a recording, relative to that of the whole.

    Channels are averaged, so that many of them do not drown the other features.
    """
    inside = mask * delayed(mask, lag)
    energy = ((values - delayed(values, lag)) * inside).square()
    relative = (energy / (mean(energy, inside)[..., None] + _FLOOR**2)).mean(1, keepdim=True)
    return (part_means(relative, inside, _PARTS) + _QUIET).log()


class RandomConvolutions(nn.Module):
    """MiniRocket (Dempster, Schmidt and Webb, 2021): the share of time that each filter's output is above a threshold.

    The 84 kernels have nine taps, of which three are 2 and six are -1. Each sums a few random channels at each
    dilation. Unlike the paper's, there are fewer thresholds and dilations, the step at a threshold is a steep ramp, so
    that rounding cannot flip it, and long recordings are filtered at a stride.
    """

    kernels: Tensor
    thresholds: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.dilations = np.unique(np.geomspace(1, max((length - 1) // 8, 1), 8).round()).astype(int).tolist()
        self.stride = math.ceil(length / 256)
        taps = torch.tensor([[3.0 * (tap in high) - 1 for tap in range(9)] for high in combinations(range(9), 3)])
        generator = torch.Generator().manual_seed(0)
        shape = (len(self.dilations), len(taps))
        counts = (min(channels, 9) + 1) ** torch.rand(*shape, 1, generator=generator)
        chosen = torch.rand(*shape, channels, generator=generator).argsort(2) < counts.floor()
        self.register_buffer("kernels", chosen[..., None] * taps[:, None])
        self.register_buffer("thresholds", torch.zeros(*shape, 4))

    def _outputs(self, values: Tensor, number: int) -> Tensor:
        dilation = self.dilations[number]
        return F.conv1d(values, self.kernels[number], None, self.stride, 4 * dilation, dilation)

    def fit(self, batch: Tensor) -> None:
        """Thresholds are quantiles of the outputs for these samples, at the multiples of the golden ratio.

        A quantile is one sample's output, so each threshold is the mean of those of five groups of samples. With fewer
        samples than that, the thresholds stay at 0.
        """
        if len(batch) < FEWEST_SAMPLES:
            return
        levels = (torch.arange(1, self.thresholds.numel() + 1) * (1 + 5**0.5) / 2 % 1).view_as(self.thresholds)
        self.thresholds.zero_()
        for group in range(FEWEST_SAMPLES):
            values, mask = split(batch[group::FEWEST_SAMPLES])
            inside = mask[:, 0, :: self.stride] > 0
            for number, wanted in enumerate(levels):
                outputs = self._outputs(values, number).transpose(0, 1)[:, inside].sort(1).values
                self.thresholds[number] += outputs.gather(1, (wanted * (outputs.shape[1] - 1)).long()) / FEWEST_SAMPLES

    def forward(self, batch: Tensor) -> Tensor:
        values, mask = split(batch)
        mask = mask[:, :, :: self.stride]
        weights = (mask / mask.sum(2, keepdim=True)).transpose(1, 2)
        features = []
        for number in range(len(self.dilations)):
            outputs, thresholds = 20 * self._outputs(values, number), 20 * self.thresholds[number]
            features += [(outputs - each[:, None]).clamp(0, 1) @ weights for each in thresholds.unbind(1)]
        return torch.cat(features, 1)[:, :, 0]
