"""Sparse feature vectors, as in svmlight files."""

from pathlib import Path

import numpy as np
from pydantic import Field
from torch import Tensor

from farshore.data.index import Index
from farshore.errors import UsageError, unknown
from farshore.files import read_json, write_json
from farshore.modalities.base import FROZEN, Defaults, Modality, Trait
from farshore.modalities.export_input import ExportInput
from farshore.modalities.sparse import portfolio
from farshore.modalities.sparse.bag import BACKBONES, DEFAULTS, Bag, BagOptions, Entries, class_labels
from farshore.models import own
from farshore.models.backbone import Backbone
from farshore.nn.tensors import Samples, stack
from farshore.settings import Tune


def _entries(index: Index) -> Entries:
    features, values = index.inputs["indices"], index.inputs["values"]
    return Entries(
        np.fromiter(map(len, features), np.int64, len(index)),
        np.concatenate([np.empty(0, np.int32), *features]),
        np.nan_to_num(np.concatenate([np.empty(0, np.float32), *values]), nan=0, posinf=0, neginf=0),
    )


class Sparse(Modality):
    """Samples stay sparse until they form a batch."""

    name = "sparse"
    traits = frozenset({"one-label", "mixable", "features"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS

    class Options(BagOptions):
        max_features: int = Field(50_000, ge=1, le=1_000_000)
        """The features that occur in the most training samples are kept, up to this many."""

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return "counts" if "features" in needs else "mlp"

    def pretrained(self) -> bool:
        return False

    def tunes(self) -> tuple[Tune, ...]:
        return ("head",) if self.settings.backbone == "counts" else ("all",)

    def defaults(self) -> Defaults:
        return FROZEN if self.settings.backbone == "counts" else DEFAULTS

    def fit(self, train: Index) -> Backbone:
        entries = _entries(train)
        if not entries.values.any():
            raise UsageError("No training sample has a feature. Write each line as `label index:value index:value`.")
        self._bag = Bag.fit(entries, class_labels(self, train), self.options.max_features, self.options)
        return self._backbone()

    def save(self, folder: Path) -> None:
        own.save(self.module, folder)
        write_json(folder / "sparse.json", self._bag.describe())

    def restore(self, folder: Path) -> Backbone:
        self.module = own.restore(self.module, folder)
        self._bag = Bag.restore(read_json(folder / "sparse.json"), self.options)
        return self._backbone()

    def _backbone(self) -> Backbone:
        if self.module is None and self.settings.backbone not in (None, *BACKBONES):
            raise unknown("backbone for sparse features", str(self.settings.backbone), BACKBONES)
        return self._bag.backbone(self.settings.backbone, self.module)

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.sparse.export import export_input

        return export_input(self, folder)

    def decode(self, index: Index) -> Samples:
        return self._bag.decode(_entries(index))

    def notes(self, index: Index) -> list[str]:
        entries = _entries(index)
        dropped = entries.features[~self._bag.find(entries.features)[1] & (entries.values != 0)]
        if not len(dropped):
            return []
        return [
            f"{len(dropped):,} of {len(entries.features):,} values are dropped: their {len(np.unique(dropped)):,} "
            "features did not occur in training, or were too rare for sparse.max_features."
        ]

    def inputs(self, samples: Samples) -> Tensor:
        return self._bag.inputs(samples)

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        return self._bag.inputs(samples, self.options.blank), None if targets is None else stack(targets)

    def preview(self, index: Index) -> list[str]:
        return [
            " ".join(f"{feature}:{value:g}" for feature, value in zip(features[:30], values[:30], strict=True))
            for features, values in zip(index.inputs["indices"], index.inputs["values"], strict=True)
        ]
