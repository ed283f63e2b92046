"""Prediction of a large image in overlapping tiles."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_OVERLAP = 0.2


def tiled(model: Callable[[Tensor], Tensor], x: Tensor, tile: int) -> Tensor:
    """The logits of one image (1, 3, H, W). Where tiles overlap, each counts less towards its own edge."""
    if max(x.shape[2:]) <= tile:
        return resize(model(x), x.shape[2:])
    total, weights = None, x.new_zeros(x.shape[2:])
    for rows, columns in product(*(spans(length, tile) for length in x.shape[2:])):
        part = x[:, :, rows, columns]
        logits = resize(model(part), part.shape[2:])
        ramps = [torch.arange(1, side + 1, device=x.device) for side in part.shape[2:]]
        weight = torch.outer(*(ramp.minimum(ramp.flip(0)) for ramp in ramps))
        if total is None:
            total = x.new_zeros(1, logits.shape[1], *x.shape[2:])
        total[:, :, rows, columns] += logits * weight
        weights[rows, columns] += weight
    assert total is not None
    return total.div_(weights)


def spans(length: int, tile: int) -> list[slice]:
    """As few as cover `length` with the overlap, and no longer than that takes."""
    overlap = int(tile * _OVERLAP)
    count = max(math.ceil((length - overlap) / (tile - overlap)), 1)
    side = math.ceil((length + (count - 1) * overlap) / count)
    return [slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int).tolist()]


def resize(logits: Tensor, size: torch.Size) -> Tensor:
    return logits.float() if logits.shape[2:] == size else F.interpolate(logits.float(), size, mode="bilinear")
