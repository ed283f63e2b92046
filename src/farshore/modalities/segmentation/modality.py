"""Images with a class for each pixel."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore import settings as config
from farshore.console import progress
from farshore.data.index import Index, Problem
from farshore.errors import UsageError
from farshore.files import read_json, write_json
from farshore.modalities.base import Defaults
from farshore.modalities.export_input import ExportInput
from farshore.modalities.image.augment import colour_jitter, crop_pair, relight
from farshore.modalities.image.images import IGNORE as VOID
from farshore.modalities.image.images import read_image
from farshore.modalities.image.pixels import PixelModality, as_input, as_tensor, find_problems, threaded
from farshore.modalities.segmentation import portfolio
from farshore.modalities.segmentation.legend import Legend, distinct, read_colours, read_values
from farshore.models.backbone import Backbone
from farshore.models.dense import deeplab_v2, with_decoder
from farshore.nn.classifier import IGNORE
from farshore.nn.image_ops import photometric
from farshore.nn.tensors import Samples
from farshore.settings import Tune

_DEEPLAB = "deeplabv2-"
_OVERLAP = 0.2
_SURVEYED = 50


class Segmentation(PixelModality):
    """Trains on crops of side `image_size`, and predicts in tiles."""

    name = "segmentation"
    traits = frozenset({"pixels", "pretrained", "batchnorm"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    eval_batch_size = 4

    class Options(config.Options):
        flip: bool = True
        """Mirror half of the crops."""
        scale: float = Field(1.4, ge=1, le=4)
        """Crops are magnified or shrunk by up to this factor."""
        jitter: float = Field(1.0, ge=0, le=2)
        """The strength of changes to exposure, gamma, white balance, contrast and saturation; 0 is none."""
        focus: float = Field(0.5, ge=0, le=1)
        """The share of crops that are placed on a class drawn evenly from the image's classes."""
        longest_side: int | None = Field(None, ge=8)
        """The model sees larger images shrunk to this many pixels. Masks keep the image's own size."""
        tile: int | None = Field(None, ge=8)
        """The side of a tile at prediction; by default twice the crop, and at least 512 pixels."""
        standardize: bool = False
        """Give each channel of each crop and tile a mean of 0 and a deviation of 1, as the network's first layer."""
        colours: config.Text | None = None
        """For coloured masks, a file with a line `R G B name` for each class."""

    legend: Legend | None = None
    """Set by `find_classes` or `restore`."""
    crop: tuple[int, int]

    @property
    def encoder_name(self) -> str:
        return super().encoder_name.removeprefix(_DEEPLAB)

    @property
    def is_deeplab(self) -> bool:
        return super().encoder_name.startswith(_DEEPLAB)

    @property
    def tile(self) -> int:
        return self.options.tile or max(2 * self.size, 512)

    def tunes(self) -> tuple[Tune, ...]:
        return ("all",)

    def defaults(self) -> Defaults:
        base = Defaults(epochs=8, batch_size=8, lr=3e-3, class_balance=0.35, image_size=168, steps=(400, 20_000))
        if not self.pretrained():
            return replace(base, epochs=20, image_size=64)
        if self.is_deeplab:
            return replace(base, epochs=20, lr=3e-4, image_size=256)
        return base if self._freezes() else replace(base, epochs=20, backbone_lr_scale=0.08, image_size=160)

    def check(self, index: Index) -> list[Problem]:
        coloured = self.legend.coloured if self.legend else bool(self.options.colours)

        def attempt(source: Any, mask: str, ids: str) -> None:
            size = read_image(source).size
            if mask and (found := read_values(mask, ids, coloured).shape[::-1]) != size:
                raise UsageError(
                    f"The mask {mask} is {found[0]} x {found[1]} pixels, and its image {size[0]} x {size[1]}."
                )

        return find_problems("Checking images and masks", attempt, index, *_columns(index))

    def find_classes(self, labeled: Index) -> list[str]:
        colours = read_colours(self.options.colours) if self.options.colours else {}
        _, masks, ids = _columns(labeled.take((labeled.inputs["mask"] != "").to_numpy()))
        found: dict[int, str] = {}
        with progress("Finding classes", len(masks)) as advance:
            scan = threaded(lambda mask, ids: distinct(read_values(mask, ids, bool(colours))), masks, ids)
            for mask, values in zip(masks, scan, strict=True):
                found = dict.fromkeys(values, mask) | found
                advance(1)
        self.legend = Legend.decide(found, labeled.extras.get("classes") or (), colours, self.settings)
        return self.legend.classes

    def fit(self, train: Index) -> Backbone:
        some = _spread(train).inputs["source"].tolist()
        sizes = np.array(list(threaded(lambda source: read_image(source).size[::-1], some)))
        height, width = np.max([size * self._shrink(size) for size in sizes], 0).round().clip(8, self.size)
        self.crop = int(height), int(width)
        return self._decoder(self.encoder(), self._freezes())

    def save(self, folder: Path) -> None:
        super().save(folder)
        write_json(folder / "masks.json", {"legend": asdict(self._legend), "crop": self.crop})

    def restore(self, folder: Path) -> Backbone:
        saved = read_json(folder / "masks.json")
        self.legend, self.crop = Legend(**saved["legend"]), tuple(saved["crop"])
        return self._decoder(super().restore(folder), frozen=False)

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.segmentation.export import export_input

        return export_input(self, folder)

    def decode(self, index: Index) -> list[Tensor]:
        return list(threaded(lambda source: as_tensor(read_image(source)), index.inputs["source"].tolist()))

    def targets(self, index: Index) -> list[Tensor]:
        legend, names = self._legend, index.extras.get("classes") or ()

        def read(source: Any, mask: str, ids: str) -> Tensor:
            if not mask:
                return torch.full(read_image(source).size[::-1], IGNORE, dtype=torch.int8)
            return torch.from_numpy(legend.targets(read_values(mask, ids, legend.coloured), names))

        return list(threaded(read, *_columns(index)))

    def notes(self, index: Index) -> list[str]:
        some = _spread(index.take((index.inputs["mask"] != "").to_numpy()))
        void = -1 if self._legend.coloured else VOID
        lost = total = 0
        for mask, ids, target in zip(*_columns(some)[1:], self.targets(some), strict=True):
            lost += ((read_values(mask, ids, self._legend.coloured) != void) & (target.numpy() == IGNORE)).sum()
            total += target.numel()
        text = f"about {100 * lost / max(total, 1):.2g}% of the pixels have a class that the model does not learn"
        return [f"{text}; they count in no score."] if lost else []

    def inputs(self, samples: Samples) -> Tensor:
        """Whole images, padded below and to the right to the largest."""
        height, width = (max(image.shape[axis] for image in samples) for axis in (1, 2))
        return as_input(torch.stack([F.pad(x, (0, width - x.shape[2], 0, height - x.shape[1])) for x in samples]))

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        options, images, masks = self.options, [], []
        for row, (scale, focus, flip) in enumerate(torch.rand(len(samples), 3).tolist()):
            zoom = self._shrink(samples[row].shape[1:]) * options.scale ** (2 * scale - 1)
            whole = None if targets is None else targets[row]
            image, mask = crop_pair(
                samples[row], whole, self.crop, zoom, focus < options.focus, options.flip and flip < 0.5
            )
            images.append(image)
            masks += [] if mask is None else [mask]
        x = torch.stack(images)
        if options.jitter:
            x = relight(colour_jitter(x, 0.3 * options.jitter), options.jitter)
        return x.contiguous(memory_format=torch.channels_last), torch.stack(masks) if masks else None

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        return (photometric(x) if strong else colour_jitter(x, 0.1)).contiguous(memory_format=torch.channels_last)

    def logits(self, model: Callable[[Tensor], Tensor], samples: Samples) -> list[Tensor]:
        results = []
        for image in samples:
            x, size = as_input(image[None]), image.shape[1:]
            if (shrink := self._shrink(size)) < 1:
                x = F.interpolate(x, [max(round(side * shrink), 1) for side in size], mode="bilinear", antialias=True)
            results.append(_resize(_tiled(model, x, self.tile), size)[0])
        return results

    @property
    def _legend(self) -> Legend:
        assert self.legend, "find_classes or restore comes first"
        return self.legend

    def _freezes(self) -> bool:
        return self.encoder_name != "custom" and self.delicate

    def _decoder(self, encoder: Backbone, frozen: bool) -> Backbone:
        return deeplab_v2(encoder) if self.is_deeplab else with_decoder(encoder, frozen)

    def _shrink(self, size: Any) -> float:
        return min(1.0, (self.options.longest_side or math.inf) / max(size))


def _spread(index: Index) -> Index:
    """A few samples, evenly spaced."""
    return index.take(slice(None, None, math.ceil(len(index) / _SURVEYED) or 1))


def _columns(index: Index) -> tuple[list[Any], list[str], list[str]]:
    inputs = index.inputs
    ids = inputs["mask_ids"].fillna("").tolist() if "mask_ids" in inputs else [""] * len(index)
    return inputs["source"].tolist(), inputs["mask"].tolist(), ids


def _tiled(model: Callable[[Tensor], Tensor], x: Tensor, tile: int) -> Tensor:
    """The logits of one image (1, 3, H, W). Where tiles overlap, each counts less towards its own edge."""
    if max(x.shape[2:]) <= tile:
        return _resize(model(x), x.shape[2:])
    total, weights = None, x.new_zeros(x.shape[2:])
    for rows, columns in product(*(_spans(length, tile) for length in x.shape[2:])):
        part = x[:, :, rows, columns]
        logits = _resize(model(part), part.shape[2:])
        ramps = [torch.arange(1, side + 1, device=x.device) for side in part.shape[2:]]
        weight = torch.outer(*(ramp.minimum(ramp.flip(0)) for ramp in ramps))
        if total is None:
            total = x.new_zeros(1, logits.shape[1], *x.shape[2:])
        total[:, :, rows, columns] += logits * weight
        weights[rows, columns] += weight
    assert total is not None
    return total.div_(weights)


def _spans(length: int, tile: int) -> list[slice]:
    """As few as cover `length` with the overlap, and no longer than that takes."""
    overlap = int(tile * _OVERLAP)
    count = max(math.ceil((length - overlap) / (tile - overlap)), 1)
    side = math.ceil((length + (count - 1) * overlap) / count)
    return [slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int).tolist()]


def _resize(logits: Tensor, size: torch.Size) -> Tensor:
    return logits.float() if logits.shape[2:] == size else F.interpolate(logits.float(), size, mode="bilinear")
