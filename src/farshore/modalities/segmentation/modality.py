"""Images with a class for each pixel."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore import settings as config
from farshore.console import log, progress
from farshore.data.index import Index, Problem
from farshore.errors import UsageError, listing
from farshore.files import read_json, write_json
from farshore.modalities.base import Defaults
from farshore.modalities.export_input import ExportInput
from farshore.modalities.image.augment import colour_jitter, crop_pair, invert, other_camera, relight, shade
from farshore.modalities.image.images import is_turned
from farshore.modalities.image.pixels import (
    PixelModality,
    as_input,
    as_tensor,
    find_problems,
    sources,
    spread,
    threaded,
)
from farshore.modalities.image.standardize import StandardizeLocally
from farshore.modalities.ranges import covering_range
from farshore.modalities.segmentation import cautions, portfolio
from farshore.modalities.segmentation.legend import Ignore, Legend
from farshore.modalities.segmentation.mask_files import MaskFile, read_colours, read_values, survey_mask
from farshore.modalities.segmentation.tiles import resize, tiled
from farshore.models.backbone import Backbone
from farshore.models.dense import deeplab_v2, with_decoder, with_fine_decoder
from farshore.nn.classifier import IGNORE
from farshore.nn.image_ops import photometric
from farshore.nn.tensors import Samples
from farshore.settings import Tune

_DEEPLAB = "deeplabv2-"
_SURVEYED = 50
_NEVER = -1e4


class Segmentation(PixelModality):
    """Trains on crops of side `image_size`, and predicts in tiles."""

    name = "segmentation"
    traits = frozenset({"pixels", "pretrained", "batchnorm"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    eval_batch_size = 4
    reading_options = ("colours", "ignore")
    standardizer = StandardizeLocally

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
        strong: float = Field(0.0, ge=0, le=2)
        """The strength of mixing of colour channels and of changes of gamma, shading, blur and noise; 1 is usual."""
        invert: float = Field(0.0, ge=0, le=1)
        """The chance that a training crop becomes its negative; at 0.5 the model is blind to the sign of contrast."""
        standardize: bool = False
        """The network's first layer gives each channel a mean of 0 and a deviation of 1 round each pixel."""
        full_resolution: bool = False
        """Predict every pixel, for structures a few pixels wide. It needs a convolutional backbone."""
        colours: config.Text | None = None
        """For coloured masks, a file with a line `R G B name` for each class."""
        ignore: Ignore = "auto"
        """The mask value of pixels without a label, or `none`. `auto` is 255, but in black-and-white masks."""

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
            size = self.reader.read(source).size
            if mask and (found := read_values(mask, ids, coloured).shape[::-1]) != size:
                turned = " An EXIF tag turns one of them, but not the other." * (is_turned(source) != is_turned(mask))
                raise UsageError(
                    f"The mask {mask} is {found[0]} x {found[1]} pixels, and its image {size[0]} x {size[1]}.{turned}"
                )

        return find_problems("Checking images and masks", attempt, index, *_columns(index))

    def decide_legend(self, labeled: Index) -> list[str]:
        """Sets `legend`, and returns what is doubtful about it."""
        colours = read_colours(self.options.colours, self.settings.encoding) if self.options.colours else {}
        files = _survey(labeled, bool(colours))
        legend = Legend.decide(files, _class_list(labeled), colours, self.options.ignore, self.settings)
        self.legend = replace(legend, predicts_unseen=False)
        return cautions.doubtful_classes(files, self.legend)

    def find_classes(self, labeled: Index) -> list[str]:
        for doubt in self.decide_legend(labeled):
            log.warning("%s", doubt)
        legend = self._legend
        if legend.void is None and not legend.coloured:
            log.info("Mask values are classes: %s.", listing(f"{value} is {name}" for value, name, _ in legend.entries))
        return legend.classes

    def fit(self, train: Index) -> Backbone:
        encoder, some = super().fit(train), sources(spread(train, _SURVEYED))
        sizes = np.array(list(threaded(lambda source: self.reader.read(source).size[::-1], some)))
        sides = np.transpose([size * self._shrink(size) for size in sizes])
        height, width = np.round([covering_range(each)[1] for each in sides]).clip(8, self.size)
        self.crop = int(height), int(width)
        return self._decoder(encoder, self._freezes())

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
        return list(threaded(lambda source: as_tensor(self.reader.read(source)), sources(index)))

    def targets(self, index: Index) -> list[Tensor]:
        legend, names = self._legend, _class_list(index)

        def read(source: Any, mask: str, ids: str) -> Tensor:
            if not mask:
                return torch.full(self.reader.read(source).size[::-1], IGNORE, dtype=torch.int8)
            return torch.from_numpy(legend.targets(read_values(mask, ids, legend.coloured), names, IGNORE))

        return list(threaded(read, *_columns(index)))

    def warnings(self, index: Index) -> list[str]:
        found, masked = super().warnings(index), _masked(index)
        for domain in masked.domains if self.legend else ():
            part = masked.of(domain)
            files = _survey(part, self._legend.coloured)
            warnings = cautions.mask_warnings(files, sources(part), self._legend, _class_list(part))
            found += [f"In '{domain}', {warning}" for warning in warnings] if len(index.domains) > 1 else warnings
        return found

    def describe(self, index: Index) -> dict[str, str]:
        lines, masked = super().describe(index), _masked(index)
        for domain in masked.domains:
            files = _survey(masked.of(domain), self._legend.coloured)
            lines[f"mask values of {domain}"] = cautions.shares(files, self._legend, _class_list(index))
        return lines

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
        if options.strong:
            x = other_camera(shade(x, options.strong), 0.5 * options.strong, sigma=2.2 * options.strong)
        if options.invert:
            x = invert(x, options.invert)
        return x.contiguous(memory_format=torch.channels_last), torch.stack(masks) if masks else None

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        return (photometric(x) if strong else colour_jitter(x, 0.1)).contiguous(memory_format=torch.channels_last)

    def logits(self, model: Callable[[Tensor], Tensor], samples: Samples) -> list[Tensor]:
        results = []
        for image in samples:
            x, size = as_input(image[None]), image.shape[1:]
            if (shrink := self._shrink(size)) < 1:
                x = F.interpolate(x, [max(round(side * shrink), 1) for side in size], mode="bilinear", antialias=True)
            results.append(self.without_unseen(resize(tiled(model, x, self.tile), size))[0])
        return results

    def without_unseen(self, logits: Tensor) -> Tensor:
        """Logits (N, K, H, W) under which no class wins that the labeled masks lack."""
        if not self.legend or self.legend.predicts_unseen or not self.legend.unseen:
            return logits
        unseen = torch.tensor([number in self.legend.unseen for number in range(len(self.legend.classes))])
        return logits.masked_fill(unseen.to(logits.device)[:, None, None], _NEVER)

    @property
    def _legend(self) -> Legend:
        assert self.legend, "find_classes or restore comes first"
        return self.legend

    def _freezes(self) -> bool:
        return self.encoder_name != "custom" and self.delicate

    def _decoder(self, encoder: Backbone, frozen: bool) -> Backbone:
        if self.is_deeplab:
            return deeplab_v2(encoder)
        return (with_fine_decoder if self.options.full_resolution else with_decoder)(encoder, frozen)

    def _shrink(self, size: Any) -> float:
        return min(1.0, (self.options.longest_side or math.inf) / max(size))


def _masked(index: Index) -> Index:
    return index.take((index.inputs["mask"] != "").to_numpy())


def _class_list(index: Index) -> list[str]:
    return index.extras.get("classes") or []


def _survey(index: Index, coloured: bool) -> list[MaskFile]:
    _, masks, ids = _columns(_masked(index))
    files = []
    with progress("Reading masks", len(masks)) as advance:
        for file in threaded(lambda mask, ids: survey_mask(mask, ids, coloured), masks, ids):
            files.append(file)
            advance(1)
    return files


def _columns(index: Index) -> tuple[list[Any], list[str], list[str]]:
    inputs = index.inputs
    ids = inputs["mask_ids"].fillna("").tolist() if "mask_ids" in inputs else [""] * len(index)
    return inputs["source"].tolist(), inputs["mask"].tolist(), ids
