"""Splits a vision transformer into its embedding and four stages, under the pooling that suits its family."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from farshore.models.backbone import Backbone, Block
from farshore.models.transformer import PlainViT
from farshore.models.vision import Normalize, PooledTokens, TokenReadout

STAGES = 4


class Call(nn.Module):
    """Calls a method of a library's module with fixed keywords, and keeps the first of several results."""

    def __init__(self, module: nn.Module, method: str = "__call__", **keywords: Any) -> None:
        super().__init__()
        self.module, self.method, self.keywords = module, method, keywords

    def forward(self, x: Tensor) -> Tensor:
        result = getattr(self.module, self.method)(x, **self.keywords)
        return result if isinstance(result, Tensor) else result[0]


def probe(side: int) -> Tensor:
    return torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0))


def split_vit(model: Any, normalize: Normalize, version: int) -> Backbone:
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
    tokens = embed(probe(patch))
    extra, width = tokens.shape[1] - 1, tokens.shape[2]
    blocks = [Block(nn.Sequential(normalize, embed), "tokens", width)]
    for start, stop in pairwise(sorted({len(layers) * stage // STAGES for stage in range(STAGES + 1)})):
        blocks.append(Block(nn.Sequential(*layers[start:stop]), "tokens", width))
    readout = TokenReadout(norm, extra, patch) if pool is None else PooledTokens(norm, extra, patch, pool, class_token)
    return Backbone(blocks, readout, readout([tokens]).shape[1])


def split_plain_vit(model: PlainViT, normalize: Normalize) -> Backbone:
    family = model.shape.family
    pool = None if family == "dinov2" else model.pool
    return _token_stages(normalize, model.embed, [*model.layers], model.norm, model.shape.patch, pool, family == "clip")


def _keep_all_patches(patches: Tensor, noise: Any = None) -> tuple[Tensor, None, None]:
    return patches, None, None


def split_mae(model: Any, normalize: Normalize) -> Backbone:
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


def split_dinov3(model: Any, normalize: Normalize) -> Backbone:
    config = model.config
    config.pos_embed_shift = config.pos_embed_jitter = config.pos_embed_rescale = None  # Only pretraining uses them.
    model.embeddings.mask_token, normalize.square = None, True
    rotary = model.rotary_emb if hasattr(model, "rotary_emb") else model.rope_embeddings
    layers = [
        _Rotary(layer, rotary, 1 + config.num_register_tokens, config.patch_size)
        for layer in getattr(model, "model", model).layer
    ]
    return _token_stages(normalize, model.embeddings, layers, model.norm, config.patch_size, nn.Identity(), True)


class _TimmRotary(nn.Module):
    """The same for timm's DINOv3."""

    def __init__(self, layer: nn.Module, rotary: Any, extra: int) -> None:
        super().__init__()
        self.layer, self.rotary, self.extra = layer, rotary, extra

    def forward(self, tokens: Tensor) -> Tensor:
        side = math.isqrt(tokens.shape[1] - self.extra)
        return self.layer(tokens, rope=self.rotary.get_embed(shape=(side, side)))


class _PatchMean(nn.Module):
    def __init__(self, extra: int) -> None:
        super().__init__()
        self.extra = extra

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, self.extra :].mean(1)


def split_timm_dinov3(model: Any, normalize: Normalize) -> Backbone:
    extra, norm, class_token = model.num_prefix_tokens, model.norm, model.global_pool == "token"
    layers = [_TimmRotary(layer, model.rope, extra) for layer in model.blocks]
    pool = nn.Sequential(nn.Identity() if class_token else _PatchMean(extra), model.fc_norm)
    model.blocks, model.norm, model.fc_norm, normalize.square = nn.ModuleList(), nn.Identity(), nn.Identity(), True
    embed = Call(model, "forward_features")
    return _token_stages(normalize, embed, layers, norm, model.patch_embed.patch_size[0], pool, class_token)
