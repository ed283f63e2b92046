"""Distances between samples in a model's features."""

from collections.abc import Sequence

import torch
from torch import Tensor

_NEIGHBOURS = 3
_CHUNK = 2048


def nearest(samples: Tensor, among: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The distances and positions, both (N, count), of each sample's nearest neighbours."""
    centre, count = among.mean(0), min(count, len(among))
    found = [torch.cdist(part - centre, among - centre).topk(count, largest=False) for part in samples.split(_CHUNK)]
    return torch.cat([each.values for each in found]), torch.cat([each.indices for each in found])


def spread(features: Tensor) -> float:
    """The root mean square distance from the mean."""
    return float(features.var(0, correction=0).sum().sqrt())


def side_by_side(features: Sequence[Tensor], scales: Sequence[Tensor]) -> Tensor:
    """All members' features as one matrix, each in units of the spread of its `scales`."""
    parts = [each / (spread(scale) or 1) for each, scale in zip(features, scales, strict=True)]
    return torch.cat(parts, 1) / len(parts) ** 0.5


def log_distance(features: Sequence[Tensor], training: Sequence[Tensor]) -> Tensor:
    """(N,): the logarithm of the distance to the nearest training samples, averaged over the members."""
    logs = [
        (nearest(each, known, _NEIGHBOURS)[0].mean(1) / (spread(known) or 1) + 0.01).log()
        for each, known in zip(features, training, strict=True)
    ]
    return torch.stack(logs).mean(0)
