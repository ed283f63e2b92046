"""From a text's tokens to its features, as the model's sentence-transformers pipeline prescribes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.files import read_json
from farshore.models.backbone import Readout
from farshore.nn.tensors import token_mask

_MODES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}
"""Each mode and its flag in a pooling's config.json, in the order in which their results are joined."""
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")


@dataclass
class Pipeline:
    """The defaults are those of a model that publishes no pipeline."""

    modes: list[str] = field(default_factory=lambda: ["mean"])
    skipped: int = 0
    """Pooling leaves out this many tokens at the start: a prompt."""
    layers: list[dict[str, Any]] = field(default_factory=list)
    """What follows the pooling: each module's `kind`, its `path` in the model's folder, and its configuration."""

    @classmethod
    def read(cls, folder: Path, prompt_tokens: int) -> "Pipeline":
        pipeline = cls()
        modules = optional_json(folder / "modules.json")
        if not modules and (folder / "1_Pooling").is_dir():
            modules = [{"type": "Pooling", "path": "1_Pooling"}]
        for module in modules:
            kind, path = module["type"].rpartition(".")[2], module["path"]
            if kind == "Pooling":
                config = read_json(folder / path / "config.json")
                flagged = [mode for mode, flag in _MODES.items() if config.get(f"pooling_mode_{flag}")]
                modes = config.get("pooling_mode") or flagged or ["mean"]
                pipeline.modes = [modes] if isinstance(modes, str) else modes
                pipeline.skipped = 0 if config.get("include_prompt", True) else prompt_tokens
            elif kind in ("Dense", "LayerNorm"):
                pipeline.layers.append({**read_json(folder / path / "config.json"), "kind": kind, "path": path})
            elif kind == "Normalize":
                pipeline.layers.append({"kind": kind})
            elif kind not in ("Transformer", "Dropout"):
                raise ValueError(f"its pipeline has a {kind} module, which farshore cannot run")
        if strange := set(pipeline.modes) - set(_MODES):
            raise ValueError(f"its pooling mode {min(strange)} is unknown")
        return pipeline


def optional_json(path: Path) -> Any:
    return read_json(path) if path.is_file() else {}


class _UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x)


class Pooling(Readout):
    def __init__(self, pipeline: Pipeline, width: int, weights: Path | None = None) -> None:
        """`width` is that of a token; `self.width` that of the features. `weights` is the model's folder."""
        super().__init__()
        self.modes, self.skipped = pipeline.modes, pipeline.skipped
        self.width, self.layers = width * len(self.modes), nn.Sequential()
        for layer in pipeline.layers:
            if layer["kind"] == "Normalize":
                self.layers.append(_UnitLength())
                continue
            dense = layer["kind"] == "Dense"
            module = (
                nn.Linear(self.width, layer["out_features"], layer.get("bias", True))
                if dense
                else nn.LayerNorm(self.width)
            )
            if weights:
                stored = load_file(weights / layer["path"] / "model.safetensors")
                module.load_state_dict({name.partition(".")[2]: value for name, value in stored.items()})
            self.layers.append(module)
            if dense:
                activation = layer.get("activation_function", "Tanh").rpartition(".")[2]
                if activation not in _ACTIVATIONS:
                    raise ValueError(f"its activation {activation} is unknown")
                self.layers.append(getattr(nn, activation)())
                self.width = layer["out_features"]

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.layers(torch.cat([self._pool(mode, maps[-1]) for mode in self.modes], 1))

    def _pool(self, mode: str, tokens: Tensor) -> Tensor:
        if mode == "cls":
            return tokens[:, 0]
        real = token_mask(tokens)
        place, length = real.long().cumsum(1), real.sum(1, keepdim=True)
        real = real & (place > (length - 1).clamp(max=self.skipped))
        if mode == "max":
            return tokens.masked_fill(~real, -1e4).amax(1)
        weights = real * (place if mode == "weightedmean" else place == length if mode == "lasttoken" else 1)
        total = weights.sum(1).clamp(min=1).to(tokens.dtype)
        return (tokens * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)

    def extra_repr(self) -> str:
        return f"modes={self.modes}, skipped={self.skipped}"
