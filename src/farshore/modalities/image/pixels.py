"""What classification and segmentation of images share: their backbones, and reading files in threads."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from farshore.console import log, progress
from farshore.data.index import Index, Problem
from farshore.errors import UsageError
from farshore.files import read_json, write_json
from farshore.modalities.base import Modality, Trait
from farshore.modalities.image import cautions
from farshore.modalities.image.reader import ImageReader, parse_bands, rendered
from farshore.modalities.image.standardize import StandardizeImage
from farshore.models.backbone import Backbone
from farshore.models.class_names import name_features
from farshore.models.hub import write_origin
from farshore.models.pretrained import VERSION, Architecture, find
from farshore.models.stages import split
from farshore.models.vision import Normalize, convnet
from farshore.nn.portable import NotPortableError, describe, rebuild

Result = TypeVar("Result")
_PREVIEW_SIDE = 256
_AHEAD = 64
_DECIDING = 200
_DESCRIBED = 50
_DEFAULT = "facebook/dinov2-small"


class PixelModality(Modality):
    """A data type whose inputs are RGB images."""

    standardizer: ClassVar[type[Normalize]] = StandardizeImage
    """The network's first layer under the option `standardize`."""
    _description: dict[str, Any]
    """Enough to build the encoder again."""

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return "resnet18.a1_in1k" if "batchnorm" in needs else _DEFAULT

    @property
    def encoder_name(self) -> str:
        return self.settings.backbone or self.default_backbone(frozenset())

    @property
    def size(self) -> int:
        return self.settings.image_size or self.defaults().image_size or 224

    def pretrained(self) -> bool:
        return self.encoder_name != "convnet"

    @cached_property
    def delicate(self) -> bool:
        """Whether a ResNet's learning rate would wreck the encoder: true of transformers and their kin."""
        if self.encoder_name == "convnet":
            return False
        model = self._given() if self.encoder_name == "custom" else self._found[0].build(None)
        return any(isinstance(layer, nn.LayerNorm) for layer in model.modules())

    @cached_property
    def reader(self) -> ImageReader:
        """It gets its range from `decide_reading` or `restore`."""
        return ImageReader(parse_bands(self.settings.bands))

    def decide_reading(self, train: Index) -> None:
        reader = ImageReader(self.reader.bands)
        self.reader = reader.fitted(threaded(reader.sample, sources(spread(train, _DECIDING))))

    def fit(self, train: Index) -> Backbone:
        self.decide_reading(train)
        if self.reader.bands or self.reader.low:
            log.info("Every image is read alike: %s.", self.reader.describe())
        return self.encoder()

    @property
    def published_size(self) -> int:
        """The default side for a pretrained encoder: 224, but its own for one that is tied to a size."""
        if self.settings.image_size or self.encoder_name in ("custom", _DEFAULT):
            return 224
        architecture = self._found[0]
        return architecture.side if architecture.tied_to_side else 224

    def encoder(self) -> Backbone:
        """A classification backbone with its initial weights."""
        weights, self._description = None, {"version": VERSION}
        if self.encoder_name == "custom":
            try:
                self._description["module"] = describe(self._given())
            except NotPortableError:
                self._description["module"] = None
        elif self.encoder_name != "convnet":
            architecture, weights = self._found
            self._description["architecture"] = asdict(architecture)
        backbone = self._build(weights)
        self._description["whole"] = len(backbone.blocks) == 1
        if self.pretrained():
            self._description["precision"] = backbone.choose_precision(self.settings)
        return backbone

    def save(self, folder: Path) -> None:
        write_json(folder / "backbone.json", self._description)
        write_json(folder / "images.json", asdict(self.reader))
        write_origin(folder, self._description.get("architecture", {}).get("revision"))

    def restore(self, folder: Path) -> Backbone:
        saved = folder / "images.json"
        self.reader = ImageReader(**read_json(saved)) if saved.exists() else ImageReader(own_ranges=True)
        self._description = read_json(folder / "backbone.json")
        backbone = self._build(None)
        backbone.precision = self._description.get("precision", "32")
        return backbone

    def name_features(self, names: list[str]) -> Tensor | None:
        if self.encoder_name in ("custom", "convnet") or self.options.standardize:
            return None
        return name_features(self._found[1], names)

    def preview(self, index: Index) -> list[Any]:
        def small(source: Any) -> Image.Image:
            image = self.reader.read(source).copy()
            image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
            return image

        return list(threaded(small, sources(index)))

    def plain(self, index: Index) -> Index:
        if self.reader.ordinary:
            return index
        return index.with_inputs({"source": [rendered(image) for image in threaded(self.reader.read, sources(index))]})

    def warnings(self, index: Index) -> list[str]:
        def remarks(source: Any) -> list[str]:
            try:
                return cautions.remarks(self.reader, source)
            except UsageError:  # Checking or decoding names it.
                return []

        found = cautions.counted(index.meta["name"].tolist(), threaded(remarks, sources(index)))
        if (bands := index.extras.get("bands")) and parse_bands(bands) != list(self.reader.bands):
            found.append(f"--bands has no effect here: a run reads as it was trained ({self.reader.describe()}).")
        return found

    def describe(self, index: Index) -> dict[str, str]:
        """For `check`: how the images are read, and what each domain's hold."""
        lines = {"every image": self.reader.describe()}
        for domain in index.domains:
            found = threaded(
                partial(cautions.format_and_range, self.reader), sources(spread(index.of(domain), _DESCRIBED))
            )
            lines[f"images of {domain}"] = cautions.summary(list(found))
        return lines

    @cached_property
    def _found(self) -> tuple[Architecture, Path]:
        return find(self.encoder_name)

    def _given(self) -> nn.Module:
        if self.module is None:
            raise UsageError(
                "This run's backbone is your own module, whose code is not saved in the run. "
                "Pass it again in Python: farshore.load(run, backbone=module)."
            )
        return self.module

    def _build(self, weights: Path | None) -> Backbone:
        description, version = self._description, self._description.get("version", 1)
        if "architecture" in description:
            architecture = Architecture(**description["architecture"])
            model, native = architecture.build(weights, version), architecture.side
            normalize = Normalize(architecture.mean, architecture.std)
        elif "module" in description:
            portable = description["module"] and self.module is None
            model = rebuild(description["module"]) if portable else copy.deepcopy(self._given()).cpu()
            known = getattr(model, "pretrained_cfg", {})
            native = known.get("input_size", [self.size])[-1]
            normalize = Normalize(known.get("mean", [0.0]), known.get("std", [1.0]))
        else:
            backbone = convnet()
            if self.options.standardize:
                backbone.block(0).body.set_submodule("0", self.standardizer())
            return backbone
        if self.options.standardize:
            normalize = self.standardizer()
        return split(model, normalize, self.size, native, description.get("whole"), version)


def sources(index: Index) -> list[Any]:
    return index.inputs["source"].tolist()


def spread(index: Index, most: int) -> Index:
    """A few samples, evenly spaced."""
    return index.take(slice(None, None, math.ceil(len(index) / most) or 1))


def threaded(function: Callable[..., Result], *columns: Sequence[Any]) -> Iterator[Result]:
    """`map` on as many threads as torch uses, a few results ahead at most. Pillow decodes without the GIL."""
    if torch.get_num_threads() == 1 or len(columns[0]) < 2:
        yield from map(function, *columns)
        return
    with ThreadPoolExecutor(min(torch.get_num_threads(), 16)) as pool:
        for start in range(0, len(columns[0]), _AHEAD):
            yield from pool.map(function, *(column[start : start + _AHEAD] for column in columns))


def find_problems(title: str, attempt: Callable[..., object], index: Index, *columns: Sequence[Any]) -> list[Problem]:
    """Call `attempt` with each sample's cells; a `UsageError` is a fatal problem."""

    def fault(*cells: Any) -> str:
        try:
            attempt(*cells)
        except UsageError as error:
            return str(error)
        return ""

    problems = []
    with progress(title, len(index)) as advance:
        for name, what in zip(index.meta["name"], threaded(fault, *columns), strict=True):
            if what:
                problems.append(Problem.unreadable(name, what))
            advance(1)
    return problems


def as_tensor(image: Image.Image) -> Tensor:
    """uint8, (3, H, W)."""
    return torch.from_numpy(np.asarray(image).transpose(2, 0, 1).copy())


def as_input(images: Tensor) -> Tensor:
    """From uint8 (N, 3, H, W) to a model input."""
    return images.to(torch.float32, memory_format=torch.channels_last).div_(255)
