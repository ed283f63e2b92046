"""How far a domain's features lie from those of the validation data."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from farshore.models.network import Network


class Moments:
    """The mean and the variance of each feature. A map counts as its mean over positions."""

    def __init__(self) -> None:
        self._count, self._sums = 0, torch.zeros(2, 1, dtype=torch.float64)

    def add(self, features: Tensor) -> None:
        rows = (features.flatten(2).mean(2) if features.ndim > 2 else features).cpu().double()
        self._count += len(rows)
        self._sums = self._sums + torch.stack([rows.sum(0), rows.square().sum(0)])

    def describe(self, samples: int) -> dict:
        mean, square = self._sums / self._count
        variance = (square - mean.square()).clamp(min=0) * samples / max(samples - 1, 1)
        return {"samples": samples, "mean": mean.tolist(), "variance": variance.tolist()}


@contextmanager
def watching(net: Network) -> Iterator[Moments]:
    """The moments of the backbone's features over all passes in the block."""
    moments = Moments()
    with net.standardize.register_forward_hook(lambda _, __, features: moments.add(features)):
        yield moments


def shift(reference: dict, other: dict) -> float:
    """The Fréchet distance of two diagonal Gaussians, less what sampling explains, over the reference's spread."""
    means, variances = (torch.tensor([reference[key], other[key]], dtype=torch.float64) for key in ("mean", "variance"))
    distance = means.diff(dim=0).square().sum() + variances.sqrt().diff(dim=0).square().sum()
    spread, other_spread = variances.sum(1).tolist()
    # A sample's mean errs by variance / n, and its standard deviation by half of that.
    chance = 1.5 * (spread / reference["samples"] + other_spread / other["samples"])
    return math.sqrt(max(float(distance) - chance, 0) / (spread or other_spread or 1))
