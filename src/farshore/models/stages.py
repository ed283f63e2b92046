"""Splits an image model into a stem and four stages."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from farshore.errors import UsageError
from farshore.models.backbone import Backbone, Block, Layout, Readout
from farshore.models.pretrained import VERSION
from farshore.models.small_maps import speed_up
from farshore.models.transformer import PlainViT
from farshore.models.vision import MeanReadout, Normalize, TailReadout
from farshore.models.vit_stages import (
    STAGES,
    Call,
    probe,
    split_dinov3,
    split_mae,
    split_plain_vit,
    split_timm_dinov3,
    split_vit,
)

_LAYOUTS: dict[int, Layout] = {2: "flat", 3: "tokens", 4: "channels"}
_MISFITS = (RuntimeError, ValueError, TypeError, AssertionError, AttributeError, IndexError)
"""What a model raises when it is given an input that it cannot take."""


def split(
    model: Any, normalize: Normalize, size: int, native: int, whole: bool | None = None, version: int = VERSION
) -> Backbone:
    """`model` as blocks, the first of which begins with `normalize`.

    An unfamiliar model that refuses images of side `size` gets them resized to `native`. It is cut between its
    children if running them in turn gives its own output; `whole` repeats an earlier verdict on that.
    """
    kind = type(model).__name__ if type(model).__module__.startswith(("timm.", "transformers.")) else ""
    model.eval()
    with torch.no_grad():
        if isinstance(model, PlainViT):
            backbone = split_plain_vit(model, normalize)
        elif version > 1 and kind in _OWN_POOLING:
            backbone = _OWN_POOLING[kind](model, normalize)
        elif version > 1 and kind == "Eva" and "DinoV3" in type(model.rope).__name__ and model.dynamic_img_size:
            backbone = split_timm_dinov3(model, normalize)
        elif kind in ("ResNet", "ResNetModel"):
            backbone = _resnet(model, normalize)
        elif kind in ("ViTModel", "Dinov2Model", "Dinov2WithRegistersModel") or (
            kind in ("VisionTransformer", "VisionTransformerDistilled") and model.dynamic_img_size
        ):
            backbone = split_vit(model, normalize, version)
        else:
            backbone = _unfamiliar(model, normalize, size, native, whole)
    return nn.Module.train(backbone)


def first_stages(backbone: Backbone, count: int) -> Backbone:
    """The stem and so many stages, under the mean over the last one's positions. With no more stages, all of it."""
    if 1 + count >= len(backbone.blocks):
        return backbone
    blocks = [backbone.block(number) for number in range(1 + count)]
    return Backbone(blocks, MeanReadout(blocks[-1].layout), blocks[-1].width)


def _resnet(model: Any, normalize: Normalize) -> Backbone:
    """The stem ends before its pooling, so that a decoder has a map at half the resolution."""
    if hasattr(model, "embedder"):
        stem, pool, stages = [model.embedder.embedder], model.embedder.pooler, list(model.encoder.stages)
    else:
        stem, pool = [model.conv1, model.bn1, model.act1], model.maxpool
        stages = [model.layer1, model.layer2, model.layer3, model.layer4]
    speed_up(model)
    _shrink_kernels(model)
    x, blocks = probe(32), []
    for layers in [normalize, *stem], [pool, stages[0]], *([stage] for stage in stages[1:]):
        body = nn.Sequential(*layers)
        x = body(x)
        blocks.append(Block(body, "channels", x.shape[1]))
    return Backbone(blocks, MeanReadout(), x.shape[1])


def _shrink_kernels(resnet: nn.Module) -> None:
    """Scale each kernel that BatchNorm follows down to the size of He's initialization; outputs stay the same.

    Such a kernel's size only sets how fast it learns. timm's `a1` kernels are ten times torchvision's, and would
    hardly move at the usual rates.
    """
    for conv, norm in pairwise(layer for layer in resnet.modules() if not list(layer.children())):
        if isinstance(conv, nn.Conv2d) and conv.bias is None and type(norm) is nn.BatchNorm2d:
            factor = (2 / conv.weight.square().sum((1, 2, 3)).mean()).sqrt()
            if factor < 1 and norm.running_mean is not None and norm.running_var is not None:
                variance = (norm.running_var + norm.eps) * factor**2 - norm.eps
                factors = torch.where(variance > 0, factor, 1)  # A dead channel's variance is all epsilon.
                conv.weight.mul_(factors.view(-1, 1, 1, 1))
                norm.running_mean.mul_(factors)
                norm.running_var.copy_(torch.where(variance > 0, variance, norm.running_var))


def _convnext(model: Any, normalize: Normalize) -> Backbone:
    if hasattr(model, "embeddings"):
        stages, norm = [model.embeddings, *model.encoder.stages], model.layernorm
    else:
        stages, norm = [*getattr(model, "model", model).stages], model.layer_norm
    normalize.least = 32  # A smaller image would vanish before the last stage.
    x, blocks = probe(32), []
    for body in nn.Sequential(normalize, stages[0]), *stages[1:]:
        x = body(x)
        blocks.append(Block(body, "channels", x.shape[1]))
    return Backbone(blocks, TailReadout(nn.AdaptiveAvgPool2d(1), nn.Flatten(), norm), x.shape[1])


_OWN_POOLING = {
    "ViTMAEModel": split_mae,
    "DINOv3ViTModel": split_dinov3,
    "ConvNextModel": _convnext,
    "ConvNextV2Model": _convnext,
    "DINOv3ConvNextModel": _convnext,
}


def _unfamiliar(model: nn.Module, normalize: Normalize, size: int, native: int, whole: bool | None) -> Backbone:
    body = nn.Sequential(normalize, Call(model))
    for normalize.side in None, native:
        try:
            output = body(probe(size))
            break
        except _MISFITS as error:
            reason = str(error).partition("\n")[0]
    else:
        raise UsageError(
            f"The backbone {type(model).__name__} cannot take RGB images of {size} x {size} pixels ({reason}). "
            "Give an image model, or another --image-size."
        )
    if not isinstance(output, Tensor) or output.ndim not in _LAYOUTS:
        raise UsageError(f"The backbone {type(model).__name__} must return (N, D), (N, L, D) or (N, D, h, w).")
    layout = _LAYOUTS[output.ndim]
    width = output.shape[2 if layout == "tokens" else 1]
    if not whole:
        try:
            blocks, tail, result = _chain(list(_children(model)), normalize, probe(size))
            if len(blocks) > 1 and result.shape == output.shape and (whole is False or torch.allclose(result, output)):
                return Backbone(blocks, _tail(tail, layout), width)
        except _MISFITS:
            pass
    return Backbone([Block(body, layout, width)], Readout() if layout == "flat" else MeanReadout(layout), width)


def _children(model: nn.Module) -> Iterator[nn.Module]:
    for child in model if isinstance(model, nn.Sequential) else model.children():
        if type(child) in (nn.Sequential, nn.ModuleList):
            yield from _children(child)
        elif not isinstance(child, nn.Identity):
            yield child


def _chain(layers: Sequence[nn.Module], normalize: Normalize, x: Tensor) -> tuple[list[Block], list[nn.Module], Tensor]:
    """Run `layers` in turn. A stage begins at each of the last four that shrink the map; pooling begins the tail."""
    x = normalize(x)
    body: list[nn.Module] = []
    tail: list[nn.Module] = []
    shapes = []
    for layer in layers:
        if isinstance(layer, nn.Linear) and x.ndim == 4:
            tail.append(nn.Flatten())
            x = x.flatten(1)
        x = layer(x)
        if tail or x.ndim != 4 or x.shape[2] != x.shape[3] or (x.shape[2] == 1 and "Adaptive" in type(layer).__name__):
            tail.append(layer)
        else:
            body.append(layer)
            shapes.append(x.shape)
    if x.ndim == 4 and tail and x.shape[2:] == (1, 1):
        tail.append(nn.Flatten())
        x = x.flatten(1)
    cuts = [number for number in range(1, len(body)) if shapes[number][2] < shapes[number - 1][2]][-STAGES:]
    blocks = [
        Block(nn.Sequential(*([] if start else [normalize]), *body[start:stop]), "channels", shapes[stop - 1][1])
        for start, stop in pairwise([0, *cuts, len(body)])
    ]
    return blocks, tail, x


def _tail(layers: list[nn.Module], layout: Layout) -> Readout:
    if layout == "channels" and not layers:
        return MeanReadout()
    if layout != "flat":
        raise ValueError("the layers after the last map do not give one vector")
    return TailReadout(*layers)
