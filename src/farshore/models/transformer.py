"""The vision transformer of DINOv2, SigLIP and CLIP in plain PyTorch, read from their Hugging Face checkpoints.

Importing transformers' models takes longer than predicting with one, and its parameter names change between releases.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.models.hub import refuse_missing, weight_files
from farshore.nn.attention import plain_attention, plain_is_faster

_ACTIVATIONS = {
    "gelu": F.gelu,
    # The two forms differ by less than bfloat16's rounding, and PyTorch's exact one is four times as fast.
    "gelu_pytorch_tanh": lambda x: F.gelu(x, approximate="none" if x.dtype == torch.bfloat16 else "tanh"),
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
}
_BASE: dict[str, Any] = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "image_size": 224}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "dinov2": {"patch_size": 14, "hidden_act": "gelu", "layer_norm_eps": 1e-6, "mlp_ratio": 4},
    "siglip": {"patch_size": 16, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6, "intermediate_size": 3072},
    "clip": {"patch_size": 32, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "intermediate_size": 3072},
}
"""What a family's config.json may leave out."""
_RENAMES = {
    r"^(vision_model|dinov2)\.": "",
    r"^embeddings\.(cls_token|class_embedding)": "embed.first",
    r"^embeddings\.position_embedding(s|\.weight)": "embed.positions",
    r"^embeddings\.patch_embedding(s\.projection)?": "embed.patches",
    r"^pre_layrnorm": "embed.norm",
    r"^encoder\.layers?\.": "layers.",
    r"(attention|self_attn)\.(attention\.)?(q|k|v)(uery|ey|alue|_proj)": r"\3",
    r"(?<=\d\.)(attention|self_attn)\.(output\.dense|out_proj|o_proj)": "out",
    r"layer_(norm\d|scale\d)(\.lambda1)?": r"\1",
    r"^(post_)?layernorm": "norm",
    r"^(visual_projection|head)\.": "pool.",
}
"""From the names in a checkpoint to those here, applied in turn."""


@dataclass(frozen=True)
class Shape:
    family: str
    width: int
    depth: int
    heads: int
    hidden: int
    patch: int
    side: int
    activation: str
    eps: float
    projection: int | None

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Shape | None":
        """None for a model that this module cannot build, which is then left to transformers."""
        family = config.get("model_type", "").removesuffix("_vision_model")
        if family not in _DEFAULTS:
            return None
        values = _BASE | _DEFAULTS[family] | (config.get("vision_config_dict") or config.get("vision_config") or config)
        width, patch, side = values["hidden_size"], values["patch_size"], values["image_size"]
        unusual = (
            values["hidden_act"] not in _ACTIVATIONS
            or not (isinstance(patch, int) and isinstance(side, int))
            or not (values.get("qkv_bias", True) and values.get("vision_use_head", True))
            or any(values.get(name) for name in ("use_swiglu_ffn", "drop_path_rate", "hidden_dropout_prob"))
        )
        if unusual:
            return None
        projects = config["model_type"] == "clip" or "CLIPVisionModelWithProjection" in (
            config.get("architectures") or ()
        )
        return cls(
            family=family,
            width=width,
            depth=values["num_hidden_layers"],
            heads=values["num_attention_heads"],
            hidden=int(width * values["mlp_ratio"]) if family == "dinov2" else values["intermediate_size"],
            patch=patch,
            side=side,
            activation=values["hidden_act"],
            eps=values["layer_norm_eps"],
            projection=config.get("projection_dim", 512) if projects else None,
        )


class _Embed(nn.Module):
    """Patches, after the class token if there is one. Positions are interpolated for images of another size."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.grid, self.extra = shape.side // shape.patch, int(shape.family != "siglip")
        self.patches = nn.Conv2d(3, shape.width, shape.patch, shape.patch, bias=shape.family != "clip")
        self.first = nn.Parameter(torch.zeros(shape.width)) if self.extra else None
        self.positions = nn.Parameter(torch.zeros(self.extra + self.grid**2, shape.width))
        self.norm = nn.LayerNorm(shape.width, shape.eps) if shape.family == "clip" else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images)
        positions = self.positions[self.extra :].T.reshape(1, -1, self.grid, self.grid)
        if positions.shape[2:] != patches.shape[2:]:
            positions = F.interpolate(positions, patches.shape[2:], mode="bicubic")
        tokens = (patches + positions).flatten(2).mT
        if self.first is not None:
            tokens = torch.cat([(self.first + self.positions[0]).expand(tokens.shape[0], 1, -1), tokens], 1)
        return self.norm(tokens)


class _MLP(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(shape.width, shape.hidden), nn.Linear(shape.hidden, shape.width)
        self.activation = shape.activation

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(_ACTIVATIONS[self.activation](self.fc1(x)))


class _Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.norm1, self.norm2 = (nn.LayerNorm(shape.width, shape.eps) for _ in range(2))
        self.q, self.k, self.v, self.out = (nn.Linear(shape.width, shape.width) for _ in range(4))
        self.mlp = _MLP(shape)
        scaled = shape.family == "dinov2"
        self.scale1, self.scale2 = (nn.Parameter(torch.ones(shape.width)) if scaled else None for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        if torch.is_autocast_enabled(x.device.type):  # Once, not in each of three layers.
            normed = normed.to(torch.get_autocast_dtype(x.device.type))
        q, k, v = (each(normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for each in (self.q, self.k, self.v))
        mixed = (
            plain_attention(q, k, v) if plain_is_faster(q) else F.scaled_dot_product_attention(q, k, v).transpose(1, 2)
        )
        change = self.out(mixed.flatten(2))
        x = x + (change if self.scale1 is None else change * self.scale1)
        change = self.mlp(self.norm2(x))
        return x + (change if self.scale2 is None else change * self.scale2)


class _AttentionPool(nn.Module):
    """SigLIP's pooling: a learned query attends to the patches."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.zeros(1, 1, shape.width))
        self.attention = nn.MultiheadAttention(shape.width, shape.heads, batch_first=True)
        self.layernorm, self.mlp = nn.LayerNorm(shape.width, shape.eps), _MLP(shape)

    def forward(self, tokens: Tensor) -> Tensor:
        pooled = self.attention(self.probe.repeat(tokens.shape[0], 1, 1), tokens, tokens)[0][:, 0]
        return pooled + self.mlp(self.layernorm(pooled))


class PlainViT(nn.Module):
    """The parts that `stages.split` arranges. `pool` is SigLIP's pooling or CLIP's projection."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.embed = shape, _Embed(shape)
        self.layers = nn.ModuleList(_Layer(shape) for _ in range(shape.depth))
        self.norm = nn.LayerNorm(shape.width, shape.eps)
        self.pool: nn.Module = _AttentionPool(shape) if shape.family == "siglip" else nn.Identity()
        if shape.projection:
            self.pool = nn.Linear(shape.width, shape.projection, bias=False)

    @torch.no_grad()
    def load(self, folder: Path) -> None:
        """Reads no more of the checkpoint than the vision tower."""
        missing = self.state_dict()
        for path in weight_files(folder):
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    name = key
                    for pattern, replacement in _RENAMES.items():
                        name = re.sub(pattern, replacement, name)
                    if (weight := missing.pop(name, None)) is not None:
                        weight.copy_(file.get_tensor(key).view_as(weight))
        refuse_missing(list(missing), folder)
