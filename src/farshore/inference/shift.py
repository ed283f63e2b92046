"""How far a domain's features lie from those of the validation data."""

import math

import torch
from torch import Tensor


class Moments:
    """The mean and the variance of each feature."""

    def __init__(self) -> None:
        self._count, self._sums = 0, torch.zeros(2, 1, dtype=torch.float64)

    def add(self, features: Tensor) -> None:
        rows = features.double()
        self._count += len(rows)
        self._sums = self._sums + torch.stack([rows.sum(0), rows.square().sum(0)])

    def describe(self, samples: int) -> dict:
        mean, square = self._sums / self._count
        variance = (square - mean.square()).clamp(min=0) * samples / max(samples - 1, 1)
        return {"samples": samples, "mean": mean.tolist(), "variance": variance.tolist()}


def shift(reference: dict, other: dict) -> float:
    """The Fréchet distance of two diagonal Gaussians, less what sampling explains, over the reference's spread."""
    means, variances = (torch.tensor([reference[key], other[key]], dtype=torch.float64) for key in ("mean", "variance"))
    distance = means.diff(dim=0).square().sum() + variances.sqrt().diff(dim=0).square().sum()
    spread, other_spread = variances.sum(1).tolist()
    # A sample's mean errs by variance / n, and its standard deviation by half of that.
    chance = 1.5 * (spread / reference["samples"] + other_spread / other["samples"])
    return math.sqrt(max(float(distance) - chance, 0) / (spread or other_spread or 1))
