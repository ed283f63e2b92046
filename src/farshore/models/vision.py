"""The layers that image backbones begin and end with, and the built-in `convnet`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.models.backbone import Backbone, Block, Layout, Readout


class Normalize(nn.Module):
    """From RGB in [0, 1] to what a model was trained on: its statistics and, if it insists, its size.

    Sides are rounded to a multiple of `patch` and raised to `least`, or set to `side`. `square` makes them equal.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float] = (0.0,), std: Sequence[float] = (1.0,)) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))
        self.patch = self.least = 1
        self.square = False
        self.side: int | None = None

    def forward(self, x: Tensor) -> Tensor:
        size = [self.side or max((side + self.patch // 2) // self.patch, 1) * self.patch for side in x.shape[2:]]
        size = [max(self.least, *(size if self.square else [side])) for side in size]
        if size != list(x.shape[2:]):
            x = F.interpolate(x, size, mode="bilinear")
        return (x - self.mean) / self.std


class MeanReadout(Readout):
    """The mean over the last block's positions or tokens."""

    def __init__(self, layout: Layout = "channels") -> None:
        super().__init__()
        self.layout = layout

    def forward(self, maps: list[Tensor]) -> Tensor:
        return maps[-1].mean((2, 3) if self.layout == "channels" else 1)

    def positions(self, last: Tensor) -> Tensor | None:
        return last if self.layout == "channels" else None


class TailReadout(Readout):
    """A model's own layers after its last feature map."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.layers(maps[-1])


class TokenReadout(Readout):
    """After the final norm, the class token joined with a mean of the patch tokens that favours the foreground.

    `extra` tokens precede the patches. A model without any was trained on the plain mean, and keeps it.
    """

    def __init__(self, norm: nn.Module, extra: int, patch: int) -> None:
        super().__init__()
        self.norm, self.extra, self.patch = norm, extra, patch

    def forward(self, maps: list[Tensor]) -> Tensor:
        first, patches = self._parts(maps[-1])
        return torch.cat([first, patches.mean(1)], 1) if self.extra else patches.mean(1)

    def positions(self, last: Tensor) -> Tensor | None:
        first, patches = self._parts(last)
        if self.extra:
            patches = torch.cat([first[:, None].expand_as(patches), patches], 2)
        return patches.transpose(1, 2).unflatten(2, (math.isqrt(patches.shape[1]), -1))

    def _parts(self, last: Tensor) -> tuple[Tensor, Tensor]:
        """The class token, and the patches, weighted so that their mean is as long as it."""
        tokens = self.norm(last)
        first, patches = tokens[:, 0], tokens[:, self.extra :]
        if self.extra:
            patches = patches * foreground(patches.detach())[:, :, None]
            stretch = first.norm(dim=1) / patches.mean(1).norm(dim=1).clamp(min=1e-6)
            patches = patches * stretch[:, None, None]
        return first, patches


class PooledTokens(TokenReadout):
    """A model's own trained pooling after its final norm: of all tokens, or else of the class token alone."""

    def __init__(self, norm: nn.Module, extra: int, patch: int, pool: nn.Module, class_token: bool) -> None:
        super().__init__(norm, extra, patch)
        self.pool, self.class_token = pool, class_token

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.pool(self.norm(maps[-1][:, 0] if self.class_token else maps[-1]))

    def positions(self, last: Tensor) -> None:
        return None


def foreground(patches: Tensor) -> Tensor:
    """Weights (N, L), of mean 1, for a square of patches (N, L, D): the less one is like the image's edge, the more.

    Backgrounds differ most between domains. A patch is compared with the edge patches that are nearest to it.
    """
    side = math.isqrt(patches.shape[1])
    edge = [row * side + column for row in range(side) for column in range(side) if {row, column} & {0, side - 1}]
    unit = F.normalize(patches, dim=2)
    likeness = (unit @ unit[:, edge].mT).topk(math.ceil(len(edge) / 6)).values.mean(2)
    weights = (1 - likeness.float()).square() + 1e-4
    return weights / weights.mean(1, keepdim=True)


def convolution(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def convnet() -> Backbone:
    """Four convolutions, for small images and no download."""
    blocks = [Block(nn.Sequential(Normalize([0.5], [0.25]), convolution(3, 32)), "channels", 32)]
    for width, stride in (64, 2), (64, 2), (128, 1):
        blocks.append(Block(convolution(blocks[-1].width, width, stride=stride), "channels", width))
    return Backbone(blocks, MeanReadout(), blocks[-1].width)
