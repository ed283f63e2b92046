"""Jigsaw puzzles of 3x3 tiles. The one or two pixels by which a side exceeds a multiple of three stay in place."""

from functools import cache

import torch
from torch import Tensor

from farshore.nn.image_ops import gray
from farshore.nn.tensors import send

_CANDIDATES = 5000


@cache
def orders(count: int) -> Tensor:
    """The intact order of the tiles and `count` others, each as unlike those before it as can be: (count + 1, 9)."""
    candidates = torch.rand(_CANDIDATES, 9, generator=torch.Generator().manual_seed(0)).argsort(1)
    chosen, nearest = [torch.arange(9)], torch.full((_CANDIDATES,), 9)
    for _ in range(count):
        nearest = nearest.minimum((candidates != chosen[-1]).sum(1))
        chosen.append(candidates[nearest.argmax()])
    return torch.stack(chosen)


def shuffle_tiles(x: Tensor, order: Tensor) -> Tensor:
    """Place i of image n gets its tile `order[n, i]`."""
    result, order = x.clone(), order.view(-1, 3, 3)
    _tiles(result).copy_(_tiles(x)[torch.arange(len(x), device=x.device)[:, None, None], order // 3, order % 3])
    return result


def gray_tiles(x: Tensor, p: float) -> Tensor:
    """Take the colour out of each tile with chance `p`."""
    result = x.clone()
    chosen = send((torch.rand(len(x), 3, 3) < p).nonzero(), x.device).unbind(1)
    _tiles(result)[chosen] = gray(_tiles(x)[chosen])
    return result


def _tiles(x: Tensor) -> Tensor:
    """A view, (N, 3, 3, C, h, w)."""
    height, width = x.shape[2] // 3, x.shape[3] // 3
    return (
        x[:, :, : 3 * height, : 3 * width].unflatten(3, (3, width)).unflatten(2, (3, height)).permute(0, 2, 4, 1, 3, 5)
    )
