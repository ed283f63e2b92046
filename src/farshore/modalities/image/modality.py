"""Images with one label each."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Resampling
from pydantic import Field
from torch import Tensor, nn

from farshore import settings as config
from farshore.data.index import Index, Problem
from farshore.modalities.base import FROZEN, Defaults
from farshore.modalities.export_input import ExportInput
from farshore.modalities.image import portfolio
from farshore.modalities.image.augment import colour_jitter, invert, other_camera, resized_crop
from farshore.modalities.image.pixels import PixelModality, as_input, as_tensor, find_problems, sources, threaded
from farshore.models.backbone import Backbone
from farshore.models.stages import first_stages
from farshore.nn.image_ops import rand_augment
from farshore.nn.tensors import Samples, stack
from farshore.settings import Settings, Tune


class Image(PixelModality):
    """Each image is resized, whole, to a square."""

    name = "image"
    traits = frozenset({"pixels", "one-label", "mixable", "pretrained", "batchnorm", "features"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    symmetries = portfolio.SYMMETRIES
    auto = ("ridge", "self-train")

    class Options(config.Options):
        flip: bool = True
        """Mirror half of the training images."""
        crop_area: float = Field(0.7, gt=0, le=1)
        """The least share of an image that a training crop keeps; 1 is no crop."""
        jitter: float = Field(0.0, ge=0, le=1)
        """Brightness, contrast and saturation change by up to this share."""
        hue: float = Field(0.0, ge=0, le=0.5)
        """Hues turn by up to this share of the colour circle."""
        greyscale: float = Field(0.0, ge=0, le=1)
        """The chance that a training image loses its colour."""
        strong: float = Field(0.0, ge=0, le=2)
        """The strength of mixing of colour channels and of changes of gamma, scale, blur and noise; 1 is usual."""
        rotate: float = Field(0.0, ge=0, le=180)
        """Training images turn by up to this many degrees, either way; 180 is any angle."""
        invert: float = Field(0.0, ge=0, le=1)
        """The chance that a training image becomes its negative."""
        standardize: bool = False
        """Give each channel of each image a mean of 0 and a deviation of 1, as the network's first layer."""
        stages: int | None = Field(None, ge=1)
        """Keep only the first so many of the backbone's four stages. A ResNet's last holds most of its weights."""

    def __init__(self, settings: Settings, module: nn.Module | None = None) -> None:
        super().__init__(settings, module)
        side = settings.image_size or (224 if self.pretrained() else 32)
        self.eval_batch_size = min(max(16 * 224**2 // side**2, 2), 256)

    def tunes(self) -> tuple[Tune, ...]:
        return ("all", "last", "head", "lora") if self.encoder_name == "custom" else super().tunes()

    def _build(self, weights: Path | None) -> Backbone:
        backbone = super()._build(weights)
        return first_stages(backbone, self.options.stages) if self.options.stages else backbone

    def name_features(self, names: list[str]) -> Tensor | None:
        return None if self.options.stages else super().name_features(names)

    def defaults(self) -> Defaults:
        if not self.pretrained():
            return Defaults(epochs=20, batch_size=64, lr=3e-3, image_size=32)
        if (self.settings.tune or self.tunes()[0]) == "head":
            return replace(FROZEN, image_size=self.published_size)
        scale = 0.2 if self.settings.tune == "lora" or not self.delicate else 0.02
        return Defaults(epochs=10, batch_size=32, lr=1e-3, backbone_lr_scale=scale, image_size=self.published_size)

    def check(self, index: Index) -> list[Problem]:
        # A JPEG's draft mode skips arithmetic, but still reads every byte.
        return find_problems("Checking images", lambda source: self.reader.read(source, 1), index, sources(index))

    def fingerprint(self) -> Any:
        reading = [] if self.reader.ordinary else [asdict(self.reader)]
        return [self.name, self.size, self._description, *["standardized"] * self.options.standardize, *reading]

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.image.export import export_input

        return export_input(self, folder)

    def decode(self, index: Index) -> Tensor:
        size = self.size

        def square(source: Any) -> Tensor:
            return as_tensor(self.reader.read(source, 2 * size).resize((size, size), Resampling.BICUBIC))

        images = torch.empty(len(index), 3, size, size, dtype=torch.uint8)
        for row, image in enumerate(threaded(square, sources(index))):
            images[row] = image
        return images

    def inputs(self, samples: Samples) -> Tensor:
        return as_input(stack(samples))

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        options = self.options
        x = stack(samples).float().div_(255)
        x = resized_crop(x, options.crop_area, options.flip, options.rotate, scale=1.7**options.strong)
        if options.jitter or options.hue or options.greyscale:
            x = colour_jitter(x, options.jitter, options.hue, options.greyscale)
        if options.strong:
            x = other_camera(x, options.strong, sigma=options.strong * self.size / 48)
        if options.invert:
            x = invert(x, options.invert)
        return x.contiguous(memory_format=torch.channels_last), None if targets is None else stack(targets)

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        x = resized_crop(x, max(self.options.crop_area, 0.8), self.options.flip)
        return (rand_augment(x) if strong else x).contiguous(memory_format=torch.channels_last)
