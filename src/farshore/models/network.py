"""Network = backbone + neck + head."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from farshore.models import lora
from farshore.models.backbone import Backbone
from farshore.nn.classifier import Classifier
from farshore.nn.layers import Adapter, Branched, Standardize
from farshore.nn.portable import describe, rebuild

Criterion = Callable[[Tensor], Tensor]
"""From logits to the supervised loss of one batch."""


class Head(nn.Module):
    """Owns the supervised loss. Only `classifier()` is saved."""

    ready = True
    """False while `forward` is untrained: such steps are never selected, averaged or used as a teacher."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        return self.layer(features)

    def loss(self, features: Tensor, criterion: Criterion) -> Tensor:
        return criterion(self(features))

    def classifier(self) -> nn.Module:
        """What predicts: layers that `farshore.nn.portable` can describe, equal to `forward` in eval mode."""
        return self.layer


@dataclass
class Encoded:
    """One pass through backbone and neck."""

    maps: list[Tensor]
    """The outputs of the blocks that train."""
    pooled: Tensor
    """The neck's input."""
    features: Tensor
    """The head's input."""

    def __getitem__(self, rows: slice) -> "Encoded":
        return Encoded([each[rows] for each in self.maps], self.pooled[rows], self.features[rows])


class _Before(nn.Module):
    """A forward pre-hook that is a module, so that it follows train mode and deep copies."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return (self.layer(inputs[0]), *inputs[1:])


class Network(nn.Module):
    """Takes input at the backbone's cut. Frozen features are standardized and get an adapter as their neck."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        frozen = backbone.tune == "head"
        self.backbone, self.classes = backbone, classes
        self.standardize: nn.Module = Standardize(backbone.width) if frozen else nn.Identity()
        self.neck: nn.Module = Adapter(backbone.width) if frozen else nn.Identity()
        self.width = backbone.width
        """Of the neck's output."""
        self.head = Head(Classifier(self.width, classes, backbone.dilations))
        self.inserted = nn.ModuleList()
        self._hooks: list[RemovableHandle] = []
        self._replaced: list[str] = []

    def encode(self, x: Tensor) -> Encoded:
        maps = self.backbone.maps(x)
        pooled = self.standardize(self.backbone.readout(maps) if maps else x)
        return Encoded(maps, pooled, self.neck(pooled))

    def features(self, x: Tensor) -> Tensor:
        return self.encode(x).features

    def forward(self, x: Tensor) -> Tensor:
        layers = self.branched()
        if self.training or not layers:
            return self.head(self.features(x))
        logits = []
        for branch in range(layers[0].branches):
            for layer in layers:
                layer.branch = branch
            logits.append(self.head(self.features(x)))
        return torch.stack(logits).mean(0)

    def continuous(self, x: Tensor) -> Tensor:
        """An equivalent input that has a gradient: token ids become their embeddings."""
        return x if x.is_floating_point() else self.backbone.blocks[0](x)

    def feature_parameters(self) -> list[nn.Parameter]:
        """What trains below the head."""
        return [p for part in (self.backbone, self.neck) for p in part.parameters() if p.requires_grad]

    def changing_state(self) -> dict[str, Tensor]:
        """`state_dict()` without the frozen prefix."""
        backbone = self.backbone
        state: dict[str, Tensor] = {}
        parts = {f"backbone.blocks.{n}": backbone.blocks[n] for n in range(backbone.cut, len(backbone.blocks))}
        if backbone.tune != "head":
            parts |= {"backbone.readout": backbone.readout, "backbone.after": backbone.after}
        parts |= {name: part for name, part in self.named_children() if part is not backbone}
        for name, part in parts.items():
            state |= part.state_dict(prefix=f"{name}.")
        return state

    def snapshot(self) -> dict[str, Tensor]:
        """What `changing_state()` would be after `strip()`."""
        temporary = ("head.", "inserted.", "backbone.after.")
        state = {name: value for name, value in self.changing_state().items() if not name.startswith(temporary)}
        state = lora.merged_state(self, state) if self.backbone.adapters else state
        return state | self.head.classifier().state_dict(prefix="head.layer.")

    def set_neck(self, neck: nn.Module, width: int) -> None:
        """Replace the neck, and give the network a fresh linear head of the new width."""
        self.neck, self.width = neck, width
        self.head = Head(Classifier(width, self.classes, self.backbone.dilations))

    def insert_after(self, block: int, layer: nn.Module) -> None:
        """Add a layer, for training only, after one of `backbone.sites()`."""
        self.backbone.after[block].add_module(f"layer{len(list(self.backbone.after[block].children()))}", layer)

    def insert_before(self, module: nn.Module, layer: nn.Module) -> None:
        """Add a layer, for training only, in front of any module inside the network."""
        self.inserted.append(_Before(layer))
        self._hooks.append(module.register_forward_pre_hook(self.inserted[-1]))

    def replace(self, path: str, layer: nn.Module) -> None:
        """Swap the module at a dotted path for a portable one, which stays in the saved model."""
        self.set_submodule(path, layer)
        self._replaced.append(path)

    def branched(self) -> list[Branched]:
        return [layer for path in self._replaced if isinstance(layer := self.get_submodule(path), Branched)]

    def strip(self) -> None:
        """Drop all that only training needs."""
        for hook in self._hooks:
            hook.remove()
        self._hooks, self.inserted = [], nn.ModuleList()
        self.backbone.after = nn.ModuleList(nn.Sequential() for _ in self.backbone.blocks)
        if self.backbone.adapters:
            self.backbone.set_tune("all")
        self.head = Head(self.head.classifier())
        self.eval()

    def describe(self) -> dict[str, Any]:
        """What `restore` needs beside the backbone."""
        return {
            "tune": self.backbone.tune,
            "classes": self.classes,
            "width": self.width,
            "standardize": describe(self.standardize),
            "neck": describe(self.neck),
            "head": describe(self.head.classifier()),
            "replaced": {path: describe(self.get_submodule(path)) for path in self._replaced},
        }

    @classmethod
    def restore(cls, backbone: Backbone, description: dict[str, Any]) -> "Network":
        """The stripped network, ready for its weights."""
        backbone.set_tune(description["tune"])
        network = cls(backbone, description["classes"])
        if "standardize" in description:
            network.standardize = rebuild(description["standardize"])
        network.set_neck(rebuild(description["neck"]), description["width"])
        network.head = Head(rebuild(description["head"]))
        for path, layer in description["replaced"].items():
            network.replace(path, rebuild(layer))
        return network.eval()
