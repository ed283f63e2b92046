"""Turns a classification backbone into one for segmentation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.errors import UsageError
from farshore.models.backbone import Backbone, Block, Readout
from farshore.models.vision import TokenReadout, convolution

_WIDTH = 64
_FINE_WIDTH = 24
_FINE_BLOCKS = 4


class Pyramid(Readout):
    """From the coarsest map to the finest, each level adds a correction to the enlarged one before it."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, _WIDTH, 1, bias=False), nn.BatchNorm2d(_WIDTH)) for width in widths
        )
        self.corrections = nn.ModuleList(
            convolution(_WIDTH, _WIDTH, 3 if level else 1) for level in range(len(widths) - 1)
        )

    def forward(self, maps: list[Tensor]) -> Tensor:
        x = self.laterals[-1](maps[-1])
        for level in reversed(range(len(maps) - 1)):
            x = F.interpolate(x, maps[level].shape[2:], mode="bilinear")
            x = x + self.corrections[level](x + self.laterals[level](maps[level]))
        return x


class TokenPyramid(Readout):
    """Patches say what is there; a few convolutions on the image, which is the first map, say where it ends."""

    def __init__(self, tokens: TokenReadout, widths: Sequence[int]) -> None:
        super().__init__()
        self.extra, self.patch = tokens.extra, tokens.patch
        self.half_size = nn.Sequential(convolution(3, 16, stride=2), convolution(16, 16))
        self.quarter_size = convolution(16, 32, stride=2)
        self.pyramid = Pyramid([16, 32, sum(widths)])

    def forward(self, maps: list[Tensor]) -> Tensor:
        image, *stages = maps
        patches = torch.cat([F.layer_norm(tokens[:, self.extra :], tokens.shape[2:]) for tokens in stages], 2)
        grid = patches.unflatten(1, [side // self.patch for side in image.shape[2:]]).permute(0, 3, 1, 2)
        half = self.half_size(image)
        return self.pyramid([half, self.quarter_size(half), grid])


class FinePyramid(Readout):
    """A pyramid's output, enlarged and sharpened by convolutions on the image, which is the first map."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.pyramid = Pyramid(widths)
        self.narrow = convolution(_WIDTH, _FINE_WIDTH, 1)
        self.detail = convolution(3, _FINE_WIDTH)
        self.merge = convolution(_FINE_WIDTH, _FINE_WIDTH)

    def forward(self, maps: list[Tensor]) -> Tensor:
        image, *stages = maps
        coarse = F.interpolate(self.narrow(self.pyramid(stages)), image.shape[2:], mode="bilinear")
        return self.merge(coarse + self.detail(image))


def with_fine_decoder(encoder: Backbone, frozen: bool) -> Backbone:
    """A convolutional encoder under a decoder that predicts every pixel.

    The last stage of a deep encoder is left out: it holds most of the weights, and sees little of a small crop.
    """
    first, *others = (encoder.block(number) for number in range(min(len(encoder.blocks), _FINE_BLOCKS)))
    if any(block.layout != "channels" for block in (first, *others)):
        raise UsageError(
            "segmentation.full_resolution needs a convolutional network. Choose one, such as --backbone resnet18."
        )
    if frozen:
        encoder.requires_grad_(False)
    normalize, *stem = first.body.children()
    stages = [Block(nn.Sequential(*stem), "channels", first.width), *others]
    readout = FinePyramid([stage.width for stage in stages])
    return Backbone([Block(normalize, "channels", 3), *stages], readout, _FINE_WIDTH)


def with_decoder(encoder: Backbone, frozen: bool) -> Backbone:
    """The encoder's blocks under a light decoder. A `frozen` encoder still runs on every crop, but does not learn."""
    blocks = [encoder.block(number) for number in range(len(encoder.blocks))]
    if frozen:
        encoder.requires_grad_(False)
    if isinstance(encoder.readout, TokenReadout):
        stem: Any = blocks[0].body
        normalize, embed = stem
        first = Block(nn.Sequential(embed, blocks[1].body), "tokens", blocks[1].width)
        blocks = [Block(normalize, "channels", 3), first, *blocks[2:]]
        return Backbone(blocks, TokenPyramid(encoder.readout, [block.width for block in blocks[1:]]), _WIDTH)
    if any(block.layout != "channels" for block in blocks):
        raise UsageError(
            "This backbone gives no feature maps to segment with. "
            "Choose a ViT, a ResNet or another convolutional network with --backbone."
        )
    return Backbone(blocks, Pyramid([block.width for block in blocks]), _WIDTH)


def deeplab_v2(resnet: Backbone) -> Backbone:
    """Chen et al. (2017): the last two stages trade their stride for dilation, which leaves an output stride of 8."""
    blocks = [resnet.block(number) for number in range(len(resnet.blocks))]
    if len(blocks) == 5 and all(block.layout == "channels" for block in blocks):
        _dilate(blocks[3], 2)
        _dilate(blocks[4], 4)
        backbone = Backbone(blocks, Readout(), blocks[-1].width, dilations=(6, 12, 18, 24))
        with torch.no_grad():
            if backbone.eval()(torch.zeros(1, 3, 32, 32)).shape[2:] == (4, 4):
                return backbone.train()
    raise UsageError("DeepLab-V2 needs a plain ResNet, as in --backbone deeplabv2-resnet101.")


def _dilate(stage: nn.Module, dilation: int) -> None:
    for path, layer in list(stage.named_modules()):
        if isinstance(layer, nn.AvgPool2d):
            stage.set_submodule(path, nn.Identity())
        elif isinstance(layer, nn.Conv2d):
            if layer.kernel_size == (3, 3):
                # The convolution that had the stride still reads the grid of the stage before.
                rate = dilation // layer.stride[0]
                layer.dilation = layer.padding = (rate, rate)
            layer.stride = (1, 1)
