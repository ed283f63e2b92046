"""Time series."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from pydantic import Field
from torch import Tensor, nn

from farshore import settings as config
from farshore.data.index import Index, Problem
from farshore.errors import UsageError, listing, unknown
from farshore.files import read_json, write_json
from farshore.modalities.base import FROZEN, Defaults, Modality, Trait
from farshore.modalities.export_input import ExportInput
from farshore.modalities.series import findings, portfolio
from farshore.modalities.series.augment import shake
from farshore.modalities.series.schema import Schema
from farshore.modalities.series.transforms import RandomConvolutions, Shape, Statistics, VectorChannels
from farshore.models.backbone import Backbone
from farshore.models.temporal import fixed_backbone, marked, temporal_network
from farshore.nn.tensors import Samples, stack
from farshore.settings import Tune

_FIXED = {"statistics": Statistics, "shape": Shape, "minirocket": RandomConvolutions}
_FAR = 10
"""Standard deviations of the training data."""
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


class Series(Modality):
    """A decoded sample is (T, C), scaled. A model input is a marked batch: see `models.temporal`."""

    name = "series"
    traits = frozenset({"one-label", "batchnorm", "features"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    reading_options = ("vectors",)
    eval_batch_size = 64
    schema: Schema | None = None

    class Options(config.Options):
        vectors: bool = True
        """Take channels named x, y and z, or 3, 6 or 9 unnamed ones, for three-axis sensors that may be turned."""
        augment: float = Field(1.0, ge=0, le=3)
        """How strongly training changes gain, offset, rotation, speed and noise."""

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return "statistics" if "features" in needs else "cnn"

    def pretrained(self) -> bool:
        return False

    def tunes(self) -> tuple[Tune, ...]:
        return ("head",) if self.settings.backbone in _FIXED else ("all",)

    def defaults(self) -> Defaults:
        if self.settings.backbone in _FIXED:
            return FROZEN
        return Defaults(epochs=30, batch_size=32, lr=5e-3, weight_decay=0.05, steps=(400, 2000))

    @property
    def _schema(self) -> Schema:
        assert self.schema, "`fit` or `restore` comes first."
        return self.schema

    def check(self, index: Index) -> list[Problem]:
        """Before a run has its channels, the layout has compared the recordings with the labeled ones."""
        if self.schema is None:
            return []
        wanted = self.schema.channels, len(self.schema.mean)
        samples = zip(index.meta["name"], index.inputs["source"], strict=True)
        return [problem for name, each in samples for problem in findings.lacking_channels(name, each, *wanted)]

    def fit(self, train: Index) -> Backbone:
        self.schema = Schema.fit(list(train.inputs["source"]), self.options.vectors)
        backbone = self._backbone()
        for layer in backbone.modules():
            if isinstance(layer, RandomConvolutions):
                rows = np.linspace(0, len(train) - 1, min(len(train), 64)).astype(int)
                samples = [sample[: 2 * self.schema.length] for sample in self.decode(train.take(rows))]
                layer.fit(VectorChannels(self.schema.vectors)(marked(samples)))
        return backbone

    def save(self, folder: Path) -> None:
        write_json(folder / "series.json", asdict(self._schema))

    def restore(self, folder: Path) -> Backbone:
        self.schema = Schema(**read_json(folder / "series.json"))
        return self._backbone()

    def _backbone(self) -> Backbone:
        if self.module is not None:
            raise UsageError("Time series take no module as their backbone. Use cnn, statistics, shape or minirocket.")
        name, schema = str(self.settings.backbone), self._schema
        front, channels = VectorChannels(schema.vectors), len(schema.mean) + 3 * len(schema.vectors)
        if name == "cnn":
            return temporal_network(front, channels, schema.length)
        if name not in _FIXED:
            raise unknown("backbone for time series", name, ("cnn", *_FIXED))
        return fixed_backbone(nn.Sequential(front, _FIXED[name](channels, schema.length)), len(schema.mean))

    def fingerprint(self) -> Any:
        return [super().fingerprint(), asdict(self._schema)]

    def decode(self, index: Index) -> Samples:
        samples = [torch.from_numpy(self._schema.scaled(each)) for each in index.inputs["source"]]
        return torch.stack(samples) if len(set(map(len, samples))) == 1 else samples

    def lengths(self, index: Index) -> np.ndarray | None:
        lengths = np.array(list(map(len, index.inputs["source"])))
        return lengths if len(set(lengths)) > 1 else None

    def inputs(self, samples: Samples) -> Tensor:
        return marked(samples)

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        batch = shake(marked(samples), self._schema.vectors, self.options.augment)
        return batch, None if targets is None else stack(targets)

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        return shake(x, self._schema.vectors, 1.5 if strong else 0.3)

    def notes(self, index: Index) -> list[str]:
        notes = [problem.what for problem in findings.repairs(index)]
        if count := sum(map(self._schema.resamples, index.inputs["source"])):
            notes.append(f"{count:,} samples have another rate than the training data, and are resampled to it.")
        return notes

    def warnings(self, index: Index) -> list[str]:
        schema, recordings = self._schema, list(index.inputs["source"])
        level = (np.array(schema.mean) - schema.centre) / schema.scale
        far = np.array([np.median(np.abs(schema.scaled(each) - level), 0) > _FAR for each in recordings])
        found = [f"{each.what} {each.fix}" for each in findings.further_channels(index, schema.channels)]
        if far.any():
            names = [schema.channels[place] if schema.channels else place + 1 for place in np.flatnonzero(far.any(0))]
            found.append(
                f"{far.any(1).sum():,} of {len(index):,} samples lie far outside the training range, in the channels "
                f"{listing(names)}. Check their units."
            )
        if count := sum(schema.stretch(each) != 1 and not schema.resamples(each) for each in recordings):
            found.append(
                f"{count:,} samples have a time step far from the training data's {schema.step:g}, and are not "
                "resampled. Write their time in the same unit."
            )
        if count := sum(len(each) > 10 * schema.length for each in recordings):
            found.append(
                f"{count:,} recordings are over ten times as long as the training samples, and get one answer each. "
                f"Cut them with --window {max(schema.length, 2)}."
            )
        return found

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.series.export import export_input

        return export_input(self._schema)

    def preview(self, index: Index) -> list[Image.Image]:
        return [_curves(self._schema.scaled(each)) for each in index.inputs["source"]]


def _curves(values: np.ndarray, size: int = 448) -> Image.Image:
    """The first twelve channels, one below the other, on one scale. They are drawn large and shrunk, to be smooth."""
    values = values[:: len(values) // 2000 + 1, :12]
    values = values - values.mean(0)
    lane = size / values.shape[1]
    heights = lane * (np.arange(values.shape[1]) + 0.5 - 0.45 * values / max(np.abs(values).max(), 1))
    image = Image.new("RGB", (size, size), "white")
    for number, curve in enumerate(heights.T):
        points = np.column_stack([np.linspace(0, size, len(curve)), curve]).ravel().tolist()
        ImageDraw.Draw(image).line(points, _COLOURS[number % len(_COLOURS)], 2)
    return image.reduce(2)
