"""Layers for recordings of any length, and a small convolutional network over time.

A batch of recordings is (N, T, C + 1). The last channel is 1 at a reading, and a row of padding is all zeros.
No layer's output for a recording depends on how far it was padded, and all of them export with a free T.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.models.backbone import Backbone, Block, Readout
from farshore.nn.tensors import Samples, stack, token_mask

_CHUNK_VALUES = 2**18


def marked(samples: Samples) -> Tensor:
    """Recordings of shape (T, C) as one batch."""
    if isinstance(samples, Tensor):
        return F.pad(samples, (0, 1), value=1)
    return stack([F.pad(sample, (0, 1), value=1) for sample in samples])


def split(batch: Tensor) -> tuple[Tensor, Tensor]:
    """The values, (N, C, T), and the mask, (N, 1, T), which is 1 at a reading."""
    mask = (batch[:, :, -1:] > 0.5).to(batch.dtype).transpose(1, 2)
    return batch[:, :, :-1].transpose(1, 2) * mask, mask


def joined(values: Tensor, mask: Tensor) -> Tensor:
    """Undoes `split`."""
    return torch.cat([values * mask, mask], 1).transpose(1, 2)


def mean(values: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis, where the mask is 1."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


def part_means(values: Tensor, mask: Tensor, parts: int) -> Tensor:
    """(N, C, parts): means under overlapping bell curves, spread evenly over each recording's own length."""
    place = (mask.cumsum(2) - 0.5) / mask.sum(2, keepdim=True).clamp(min=1) * parts
    distance = place - (torch.arange(parts, device=values.device)[:, None] + 0.5)
    weights = mask * (torch.exp(-2 * distance.square()) + 1e-6)
    return values @ (weights / weights.sum(2, keepdim=True).clamp(min=1e-12)).transpose(1, 2)


def delayed(values: Tensor, steps: int) -> Tensor:
    """Moved later along the last axis, with zeros in front."""
    return F.pad(values, (steps, 0))[..., :-steps]


class PowerSpectrum(nn.Module):
    """From (N, T) to (N, frames, size / 2 + 1), under a Hann window. The caller pads.

    It exports as a convolution, which every ONNX runtime has.
    """

    basis: Tensor

    def __init__(self, size: int, hop: int) -> None:
        super().__init__()
        self.size, self.hop = size, hop
        angles = torch.outer(torch.arange(size // 2 + 1), torch.arange(size)).double() * math.tau / size
        basis = torch.cat([angles.cos(), angles.sin()]) * torch.hann_window(size, dtype=torch.float64)
        self.register_buffer("basis", basis.float()[:, None], persistent=False)

    def extra_repr(self) -> str:
        return f"size={self.size}, hop={self.hop}"

    def forward(self, signals: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            real, imaginary = F.conv1d(signals[:, None], self.basis, stride=self.hop).transpose(1, 2).chunk(2, 2)
        else:
            spectrum = torch.fft.rfft(signals.float().unfold(1, self.size, self.hop) * self.basis[0, 0])
            real, imaginary = spectrum.real, spectrum.imag
        return real.square() + imaginary.square()


class _Convolution(nn.Module):
    """Convolution, BatchNorm and SiLU on (N, T, C), where a row of zeros is padding. The first takes a marked batch."""

    def __init__(self, before: int, after: int, kernel: int, stride: int, first: bool = False) -> None:
        super().__init__()
        self.stride, self.first = stride, first
        self.convolution = nn.Conv1d(before, after, kernel, stride, kernel // 2, bias=False)
        self.norm = nn.BatchNorm1d(after)

    def forward(self, x: Tensor) -> Tensor:
        values, mask = split(x) if self.first else (x.transpose(1, 2), token_mask(x).transpose(1, 2))
        values, mask = self.convolution(values), mask[:, :, :: self.stride]
        if self.norm.training:  # Each recording is repeated over its padding, which would bias the statistics.
            rows = torch.arange(mask.shape[2], device=x.device) % mask.sum(2, keepdim=True).long().clamp(min=1)
            values = values.gather(2, rows.expand_as(values))
        return (F.silu(self.norm(values)) * mask).transpose(1, 2)


class _Pool(Readout):
    """The maximum over time, and the means of the first and the second half."""

    def forward(self, maps: list[Tensor]) -> Tensor:
        values, mask = maps[-1].transpose(1, 2), token_mask(maps[-1]).transpose(1, 2).to(maps[-1].dtype)
        return torch.cat([(values + mask - 1).amax(2), part_means(values, mask, 2).flatten(1)], 1)


def temporal_network(front: nn.Module, channels: int, length: int) -> Backbone:
    """Four blocks, whose strides leave 8 to 16 positions of a recording of the usual `length`.

    `front` turns a marked batch into one with so many channels.
    """
    halvings = min(max(int(math.log2(length)) - 3, 0), 12)
    blocks = []
    for number, (before, after) in enumerate(pairwise((channels, 32, 48, 64, 96))):
        stride = 2 ** ((halvings + number) // 4)
        layer = _Convolution(before, after, max(5, 2 * stride + 1), stride, first=number == 0)
        blocks.append(Block(layer if number else nn.Sequential(front, layer), "tokens", after))
    return Backbone(blocks, _Pool(), 3 * blocks[-1].width)


class _InChunks(nn.Module):
    """Runs a transform on a few recordings at a time, without the padding that they share. This bounds its memory."""

    def __init__(self, transform: nn.Module) -> None:
        super().__init__()
        self.transform = transform

    def forward(self, batch: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return self.transform(batch)
        chunks = batch.split(max(1, _CHUNK_VALUES // batch[0].numel()))
        return torch.cat([self.transform(chunk[:, : int(split(chunk)[1].sum(2).max())]) for chunk in chunks])


def fixed_backbone(transform: nn.Module, channels: int) -> Backbone:
    """A transform from a marked batch with so many channels to features, as one block."""
    with torch.no_grad():
        width = transform.eval()(torch.ones(1, 16, channels + 1)).shape[1]
    return Backbone([Block(_InChunks(transform), "flat", width)], Readout(), width)
