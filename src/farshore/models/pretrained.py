"""Builds image models of timm and transformers: with their weights from a folder, or empty from a description."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from farshore.errors import UsageError
from farshore.files import read_json
from farshore.models.hub import load_pretrained, locate, revision_of, silence
from farshore.models.transformer import PlainViT, Shape

VERSION = 2
"""Of the way from a model to its features. A run saves it, and keeps the features that it was trained on.

In version 1, the models of transformers other than ViT, DINOv2 and ResNet gave the mean of their last hidden state.
"""
_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_RANDOM_FILLS = frozenset({"uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "trunc_normal_"})


@dataclass(frozen=True)
class Architecture:
    """All of a pretrained model but its weights."""

    config: dict[str, Any]
    """Its `config.json`."""
    mean: list[float]
    std: list[float]
    revision: str | None = None
    """The commit on the hub that its weights came from."""

    @property
    def is_timm(self) -> bool:
        return "architecture" in self.config and "pretrained_cfg" in self.config

    @property
    def side(self) -> int:
        """The image size that it was trained at."""
        if self.is_timm:
            return self.config["pretrained_cfg"].get("input_size", [224])[-1]
        side = self.config.get("vision_config", self.config).get("image_size", 224)
        return side if isinstance(side, int) else side[-1]

    @property
    def tied_to_side(self) -> bool:
        """Whether it is a CLIP or SigLIP model, each of which is published for one image size."""
        return bool(
            re.search(r"(^|_)(siglip|clip)(_|$)", self.config.get("architecture") or self.config.get("model_type", ""))
        )

    def build(self, weights: Path | None, version: int = VERSION) -> nn.Module:
        """The model without its classifier; without `weights`, it is only fit to have some loaded."""
        try:
            if version > 1 and (shape := Shape.of(self.config)):
                with NoRandomFill():
                    model = PlainViT(shape)
                if weights:
                    model.load(weights)
                return model
            return self._timm(weights) if self.is_timm else self._transformers(weights)
        except UsageError:
            raise
        except Exception as error:  # Both libraries and safetensors have errors of their own for a damaged file.
            raise UsageError(
                f"Cannot build the backbone{f' in {weights}' if weights else ''}: {str(error).partition(chr(10))[0]} "
                "Check that its files are whole, and that timm and transformers are recent enough for it."
            ) from error

    def _timm(self, weights: Path | None) -> nn.Module:
        import timm

        name, arguments = self.config["architecture"], {"num_classes": 0}
        if timm.models.is_model_in_modules(name, ["vision_transformer", "deit"]):
            arguments["dynamic_img_size"] = True
        with NoRandomFill():
            if weights:
                return timm.create_model(f"local-dir:{weights}", pretrained=True, **arguments)
            arguments = self.config.get("model_args", {}) | arguments
            return timm.models.model_entrypoint(name)(
                pretrained=False, pretrained_cfg=self.config["pretrained_cfg"], **arguments
            )

    def _transformers(self, weights: Path | None) -> nn.Module:
        from transformers import AutoConfig, AutoModel

        if weights:
            model = load_pretrained(AutoModel, weights, unused="pooler|mask")
        else:
            with silence(), NoRandomFill():
                config = AutoConfig.for_model(**self.config)
                model = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
        return getattr(model, "vision_model", model)


def find(name: str) -> tuple[Architecture, Path]:
    """A timm name, a Hugging Face id or a folder, as its architecture and the folder of its weights."""
    model, at, revision = name.partition("@")
    is_timm_name = len(Path(model).parts) == 1 and not name.startswith((".", "~")) and not Path(name).is_dir()
    folder = locate(_timm_id(model) + at + revision if is_timm_name else name)
    config = read_json(folder / "config.json")
    if "pretrained_cfg" in config:
        mean, std = config["pretrained_cfg"].get("mean"), config["pretrained_cfg"].get("std")
    else:
        path = folder / "preprocessor_config.json"
        processor = read_json(path) if path.is_file() else {}
        plain = not processor.get("do_normalize", True)
        mean, std = ([0.0], [1.0]) if plain else (processor.get("image_mean"), processor.get("image_std"))
    return Architecture(config, mean or _IMAGENET[0], std or _IMAGENET[1], revision_of(folder)), folder


def _timm_id(name: str) -> str:
    from timm import models

    tagged = models.list_pretrained()
    known = {*tagged, *(each.partition(".")[0] for each in tagged)}
    if name in known and (hub_id := models.get_pretrained_cfg(name).hf_hub_id):
        return hub_id
    nearest = get_close_matches(name.lower(), {*known, "convnet", "facebook/dinov2-small"} - {name}, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    raise UsageError(
        f"Unknown backbone '{name}'.{hint} --backbone takes the name of a pretrained timm model, "
        "a Hugging Face id such as facebook/dinov2-small, a local folder, or convnet."
    )


class NoRandomFill(TorchFunctionMode):
    """Writes zeros where a constructor draws initial weights, which takes longer than loading the real ones."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") not in _RANDOM_FILLS:
            return func(*args, **kwargs)
        tensor: Tensor = args[0] if args else kwargs["tensor"]
        tensor.detach().zero_()
        return tensor
