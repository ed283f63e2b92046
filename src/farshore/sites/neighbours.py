"""Distances between samples in a model's features."""

from collections.abc import Sequence

import torch
from torch import Tensor

from farshore.adapters.summary import deviation


def side_by_side(features: Sequence[Tensor], scales: Sequence[Tensor]) -> Tensor:
    """All members' features as one matrix, each in units of the spread of its `scales`."""
    parts = [each / (deviation(scale) or 1) for each, scale in zip(features, scales, strict=True)]
    return torch.cat(parts, 1) / len(parts) ** 0.5
