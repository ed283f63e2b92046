"""Splits an image model into a stem and four stages."""

import math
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
from farshore.models.vision import MeanReadout, Normalize, PooledTokens, TailReadout, TokenReadout

_STAGES = 4
_LAYOUTS: dict[int, Layout] = {2: "flat", 3: "tokens", 4: "channels"}
_MISFITS = (RuntimeError, ValueError, TypeError, AssertionError, AttributeError, IndexError)
"""What a model raises when it is given an input that it cannot take."""


class Call(nn.Module):
    """Calls a method of a library's module with fixed keywords, and keeps the first of several results."""

    def __init__(self, module: nn.Module, method: str = "__call__", **keywords: Any) -> None:
        super().__init__()
        self.module, self.method, self.keywords = module, method, keywords

    def forward(self, x: Tensor) -> Tensor:
        result = getattr(self.module, self.method)(x, **self.keywords)
        return result if isinstance(result, Tensor) else result[0]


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
            backbone = _plain_vit(model, normalize)
        elif version > 1 and kind in _OWN_POOLING:
            backbone = _OWN_POOLING[kind](model, normalize)
        elif kind in ("ResNet", "ResNetModel"):
            backbone = _resnet(model, normalize)
        elif kind in ("ViTModel", "Dinov2Model", "Dinov2WithRegistersModel") or (
            kind in ("VisionTransformer", "VisionTransformerDistilled") and model.dynamic_img_size
        ):
            backbone = _vit(model, normalize, version)
        else:
            backbone = _unfamiliar(model, normalize, size, native, whole)
    return nn.Module.train(backbone)


def _resnet(model: Any, normalize: Normalize) -> Backbone:
    """The stem ends before its pooling, so that a decoder has a map at half the resolution."""
    if hasattr(model, "embedder"):
        stem, pool, stages = [model.embedder.embedder], model.embedder.pooler, list(model.encoder.stages)
    else:
        stem, pool = [model.conv1, model.bn1, model.act1], model.maxpool
        stages = [model.layer1, model.layer2, model.layer3, model.layer4]
    speed_up(model)
    _shrink_kernels(model)
    x, blocks = _probe(32), []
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


def _vit(model: Any, normalize: Normalize, version: int) -> Backbone:
    pool: nn.Module | None = None
    class_token = False
    if hasattr(model, "embeddings"):
        layers = list(model.layers if hasattr(model, "layers") else model.encoder.layer)
        model.embeddings.mask_token = None  # Only pretraining uses it.
        keywords: Any = {"interpolate_pos_encoding": True} if type(model).__name__ == "ViTModel" else {}
        embed, norm, patch = Call(model.embeddings, **keywords), model.layernorm, model.config.patch_size
    else:
        layers, patch = list(model.blocks), model.patch_embed.patch_size[0]
        norm = model.fc_norm if isinstance(model.norm, nn.Identity) else model.norm
        if version > 1 and model.attn_pool is not None:  # SigLIP
            pool, norm = nn.Sequential(model.attn_pool, model.fc_norm), model.norm
        elif version > 1 and model.global_pool == "token" and not isinstance(model.norm_pre, nn.Identity):  # CLIP
            pool, class_token = nn.Identity(), True
        model.blocks = model.norm = model.fc_norm = model.attn_pool = model.head = nn.Identity()
        embed = Call(model, "forward_features")
    return _token_stages(normalize, embed, [*map(Call, layers)], norm, patch, pool, class_token)


def _token_stages(
    normalize: Normalize,
    embed: nn.Module,
    layers: Sequence[nn.Module],
    norm: nn.Module,
    patch: int,
    pool: nn.Module | None = None,
    class_token: bool = False,
) -> Backbone:
    """Without a `pool` of the model's own, features are those of `TokenReadout`."""
    normalize.patch = patch
    tokens = embed(_probe(patch))
    extra, width = tokens.shape[1] - 1, tokens.shape[2]
    blocks = [Block(nn.Sequential(normalize, embed), "tokens", width)]
    for start, stop in pairwise(sorted({len(layers) * stage // _STAGES for stage in range(_STAGES + 1)})):
        blocks.append(Block(nn.Sequential(*layers[start:stop]), "tokens", width))
    readout = TokenReadout(norm, extra, patch) if pool is None else PooledTokens(norm, extra, patch, pool, class_token)
    return Backbone(blocks, readout, readout([tokens]).shape[1])


def _plain_vit(model: PlainViT, normalize: Normalize) -> Backbone:
    family = model.shape.family
    pool = None if family == "dinov2" else model.pool
    return _token_stages(normalize, model.embed, [*model.layers], model.norm, model.shape.patch, pool, family == "clip")


def _keep_all_patches(patches: Tensor, noise: Any = None) -> tuple[Tensor, None, None]:
    return patches, None, None


def _mae(model: Any, normalize: Normalize) -> Backbone:
    """No patch is masked or shuffled, and the features are the class token, as in the paper's linear probes."""
    model.embeddings.random_masking = _keep_all_patches
    embed = Call(model.embeddings, interpolate_pos_encoding=True)
    layers = [*map(Call, model.layers if hasattr(model, "layers") else model.encoder.layer)]
    return _token_stages(normalize, embed, layers, model.layernorm, model.config.patch_size, nn.Identity(), True)


class _Rotary(nn.Module):
    """A layer of DINOv3, with the rotary positions of a square image."""

    def __init__(self, layer: nn.Module, rotary: nn.Module, extra: int, patch: int) -> None:
        super().__init__()
        self.layer, self.rotary, self.extra, self.patch = layer, rotary, extra, patch

    def forward(self, tokens: Tensor) -> Tensor:
        side = math.isqrt(tokens.shape[1] - self.extra) * self.patch
        return self.layer(tokens, position_embeddings=self.rotary(tokens.new_empty(0, 3, side, side)))


def _dinov3(model: Any, normalize: Normalize) -> Backbone:
    config = model.config
    config.pos_embed_shift = config.pos_embed_jitter = config.pos_embed_rescale = None  # Only pretraining uses them.
    model.embeddings.mask_token, normalize.square = None, True
    rotary = model.rotary_emb if hasattr(model, "rotary_emb") else model.rope_embeddings
    layers = [
        _Rotary(layer, rotary, 1 + config.num_register_tokens, config.patch_size)
        for layer in getattr(model, "model", model).layer
    ]
    return _token_stages(normalize, model.embeddings, layers, model.norm, config.patch_size, nn.Identity(), True)


def _convnext(model: Any, normalize: Normalize) -> Backbone:
    if hasattr(model, "embeddings"):
        stages, norm = [model.embeddings, *model.encoder.stages], model.layernorm
    else:
        stages, norm = [*getattr(model, "model", model).stages], model.layer_norm
    normalize.least = 32  # A smaller image would vanish before the last stage.
    x, blocks = _probe(32), []
    for body in nn.Sequential(normalize, stages[0]), *stages[1:]:
        x = body(x)
        blocks.append(Block(body, "channels", x.shape[1]))
    return Backbone(blocks, TailReadout(nn.AdaptiveAvgPool2d(1), nn.Flatten(), norm), x.shape[1])


_OWN_POOLING = {
    "ViTMAEModel": _mae,
    "DINOv3ViTModel": _dinov3,
    "ConvNextModel": _convnext,
    "ConvNextV2Model": _convnext,
    "DINOv3ConvNextModel": _convnext,
}


def _unfamiliar(model: nn.Module, normalize: Normalize, size: int, native: int, whole: bool | None) -> Backbone:
    body = nn.Sequential(normalize, Call(model))
    for normalize.side in None, native:
        try:
            output = body(_probe(size))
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
            blocks, tail, result = _chain(list(_children(model)), normalize, _probe(size))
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
    cuts = [number for number in range(1, len(body)) if shapes[number][2] < shapes[number - 1][2]][-_STAGES:]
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


def _probe(side: int) -> Tensor:
    return torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0))
