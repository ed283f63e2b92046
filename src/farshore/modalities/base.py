"""The interface of a data type."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from farshore import settings as config
from farshore import targets as target_types
from farshore.data.index import Index, Problem
from farshore.errors import UsageError
from farshore.modalities.export_input import ExportInput
from farshore.modalities.portfolio import Candidate, Shift
from farshore.models.backbone import Backbone
from farshore.nn.tensors import Samples, stack
from farshore.settings import Schedule, Settings, Tune, parse

Trait = Literal["pixels", "one-label", "mixable", "pretrained", "batchnorm", "features"]
"""What a data type can offer a method.

- pixels: inputs are RGB images, (N, 3, H, W) in [0, 1]
- one-label: a sample has one label and one feature vector; segmentation has neither
- mixable: a weighted mean of two inputs is an input
- pretrained: it has backbones with pretrained weights
- batchnorm: it has backbones with BatchNorm layers
- features: it has a backbone that needs no training, pretrained or fixed, on whose output a linear model or trees fit
"""


@dataclass(frozen=True)
class Defaults:
    """Values for the settings of the same name that users left open."""

    epochs: int
    batch_size: int
    lr: float
    backbone_lr_scale: float = 1.0
    optimizer: Literal["adamw", "sgd"] = "adamw"
    weight_decay: float = 0.01
    schedule: Schedule = "cosine"
    warmup: float = 0.05
    class_balance: float = 0.0
    image_size: int | None = None
    steps: tuple[int, int] = (200, 20_000)
    """Unless users set `epochs`, it is raised or lowered until the steps fall in this range."""


FROZEN = Defaults(epochs=10, batch_size=64, optimizer="sgd", lr=0.01, weight_decay=0.1)
"""For frozen features. Strong weight decay keeps a head near the class means, which travel better than fine margins."""


class Modality(ABC):
    """Checks, decodes and augments one kind of data, and builds its models.

    An instance is one run's preprocessing. It is made ready by `fit`, or from a saved run by `restore`.
    """

    name: ClassVar[str]
    """As in `Index.modality`, and the prefix of its options: `--set points.align=true`."""
    traits: ClassVar[frozenset[Trait]]
    auto: ClassVar[tuple[str, str]] = ("erm", "erm")
    """What `--method auto` means at `--effort fast`, without unlabeled domains and with them."""
    candidates: ClassVar[tuple[Candidate, ...]] = ()
    """What `auto` tries at a greater effort. Without any, it trains what it does at `fast`."""
    shifts: ClassVar[Mapping[str, Shift]] = {}
    """Made-up changes of domain, by name. They judge `auto`'s candidates, and show `audit` what a shift costs."""
    symmetries: ClassVar[Mapping[str, Shift]] = {}
    """Changes that keep the labels of some data sets and not of others, as a turn keeps a cell's and not a digit's."""
    reading_options: ClassVar[tuple[str, ...]] = ()
    """Its options that describe the data. Setting any other describes a model, and `auto` then trains just that."""
    eval_batch_size: int = 256

    class Options(config.Options):
        pass

    def __init__(self, settings: Settings, module: nn.Module | None = None) -> None:
        """`module` is a backbone that a user gave in Python; `settings.backbone` is then `custom`."""
        self.settings, self.module = settings, module
        self.options: Any = parse(self.Options, settings.options.get(self.name, {}), f"{self.name}.")
        self.target = target_types.find(settings.target_type or "class")(settings.target_type and settings.metric)
        """Ready before `fit` and `restore`."""

    @classmethod
    @abstractmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        """The backbone for methods that need these traits."""

    @abstractmethod
    def pretrained(self) -> bool:
        """Whether `settings.backbone` comes with weights. One that does not always trains whole."""

    def tunes(self) -> tuple[Tune, ...]:
        """The modes that `settings.backbone` allows, the default first."""
        return ("head", "last", "all", "lora") if self.pretrained() else ("all",)

    @abstractmethod
    def defaults(self) -> Defaults:
        """For `settings.backbone` and `settings.tune`."""

    def check(self, index: Index) -> list[Problem]:
        """Try every sample. One that `decode` or `targets` would fail on is a fatal problem, under its name."""
        return []

    def find_classes(self, labeled: Index) -> list[str]:
        return self.target.names_in(labeled.meta["label"])

    @abstractmethod
    def fit(self, train: Index) -> Backbone:
        """Learn the preprocessing from the labeled training samples, and build the backbone."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that `restore` needs into a run's `preprocess/`; no weights, no pickle."""

    @abstractmethod
    def restore(self, folder: Path) -> Backbone:
        """Undo `save`, offline. The backbone's weights are loaded afterwards."""

    def fingerprint(self) -> Any:
        """For the feature cache: all that changes a frozen prefix's output, but for weights and the sample."""
        return [self.name, self.settings.image_size, self.options.model_dump(mode="json")]

    @abstractmethod
    def decode(self, index: Index) -> Samples:
        """Samples in a compact form, on the CPU. A sample's result depends on its content alone."""

    def notes(self, index: Index) -> list[str]:
        """What users should hear about how these samples are read: texts cut short, new categories."""
        return []

    def targets(self, index: Index) -> Samples:
        """As `Target.encode` gives them, or a list of masks."""
        return self.target.encode(index.meta["label"])

    def lengths(self, index: Index) -> np.ndarray | None:
        """Rough lengths, where batching samples of like length saves work."""
        return None

    def inputs(self, samples: Samples) -> Tensor:
        """Decoded samples as one model input, unaugmented."""
        return stack(samples)

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        """Decoded samples as a training batch, on their device. Draws from torch's global generator only."""
        return self.inputs(samples), None if targets is None else stack(targets)

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        """Another view of a model input with the same targets, for consistency losses."""
        return perturb_features(x, strong)

    def logits(self, model: Callable[[Tensor], Tensor], samples: Samples) -> Samples:
        """(N, K); for segmentation a list of (K, H, W), each at its image's size."""
        return model(self.inputs(samples))

    def export_input(self, folder: Path) -> ExportInput:
        """What an exported graph takes. `folder` holds what `save` wrote."""
        raise UsageError(f"{self.name} data has no ONNX input, so this run cannot be exported. Use `farshore serve`.")

    def warnings(self, index: Index) -> list[str]:
        """What may make the answers for these samples wrong: values far outside the training range, another script."""
        return []

    def parts(self, train: Index) -> list[np.ndarray]:
        """Masks of training samples that stand in for other domains. `auto` refits its candidates without each."""
        return []

    def plain(self, index: Index) -> Index:
        """The samples in a form that a `Shift` can read without the run's preprocessing."""
        return index

    def readable(self, index: Index) -> np.ndarray:
        """For each sample, whether this backbone can read it at all, as an English encoder cannot read Hindi."""
        return np.ones(len(index), bool)

    def name_features(self, names: list[str]) -> Tensor | None:
        """Unit vectors (K, D) that stand for these class names among the frozen features, if the backbone has any."""
        return None

    def preview(self, index: Index) -> list[Any]:
        """Each sample for a report: a string, a PIL image, or an array of points (P, 3)."""
        return list(index.meta["name"])


def perturb_features(x: Tensor, strong: bool) -> Tensor:
    """Dropout and multiplicative noise; zeros, and so padding, stay zero."""
    drop, noise = (0.4, 0.3) if strong else (0.1, 0.1)
    return nn.functional.dropout(x, drop) * (1 + noise * torch.randn_like(x))
