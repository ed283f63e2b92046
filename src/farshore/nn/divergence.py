"""Distances between the features of several domains. Each takes one (N, D) tensor per domain, at least two."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor

_BANDWIDTHS = (1 / 8, 1 / 4, 1 / 2, 1, 2)


def mmd(groups: Sequence[Tensor]) -> Tensor:
    """The squared maximum mean discrepancy, averaged over pairs of groups.

    The kernel is a sum of Gaussians whose widths are multiples of the mean squared distance between samples.
    """
    with torch.autocast(groups[0].device.type, enabled=False):
        points = torch.cat(list(groups)).float()
        points = points - points.mean(0)
        norms = points.square().sum(1)
        distances = (norms[:, None] + norms - 2 * points @ points.T).clamp(min=0)
        typical = (distances.detach().sum() / (len(points) * (len(points) - 1))).clamp(min=1e-12)
        kernel = torch.stack([(-distances / (2 * width * typical)).exp() for width in _BANDWIDTHS]).sum(0)
    sizes = [len(group) for group in groups]
    means = [[block.mean() for block in rows.split(sizes, 1)] for rows in kernel.split(sizes)]
    pairs = combinations(range(len(groups)), 2)
    return torch.stack([means[a][a] + means[b][b] - 2 * means[a][b] for a, b in pairs]).mean()


def coral(groups: Sequence[Tensor]) -> Tensor:
    """The mean squared difference of means plus that of covariances, averaged over pairs of groups.

    A group of one sample has no covariance, and counts by its mean alone.
    """
    with torch.autocast(groups[0].device.type, enabled=False):
        moments = [_moments(group.float()) for group in groups]
    gaps = [
        torch.stack([(a - b).square().mean() for a, b in zip(first, second, strict=False)]).sum()
        for first, second in combinations(moments, 2)
    ]
    return torch.stack(gaps).mean()


def _moments(group: Tensor) -> list[Tensor]:
    mean = group.mean(0)
    centred = group - mean
    return [mean, centred.T @ centred / (len(group) - 1)] if len(group) > 1 else [mean]
