"""Where images are found."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from farshore.data.index import Index, Problem
from farshore.data.items import numeric_shape
from farshore.data.layout import Layout
from farshore.data.registry import register
from farshore.modalities.image.mask_class import mask_classes
from farshore.settings import Settings

IMAGES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".dcm", ".dicom", ".heic", ".heif"),
)
"""HEIC cannot be decoded, but is listed so that such photos are named and not passed over."""


@register
class ImageLayout(Layout):
    """`Index.inputs` has `source`: a path, encoded bytes, an image, an array or a `DatasetItem`."""

    name = "image"
    suffixes = IMAGES
    file_columns = ("path", "image", "img", *Layout.file_columns[1:], "image_path")
    header_words = ("path", "image")

    def modality(self) -> type[Any]:
        from farshore.modalities.image.modality import Image

        return Image

    def toy(self) -> Any:
        from farshore.modalities.image.toy import TOY

        return TOY

    def score_value(self, value: Any) -> float:
        if isinstance(value, os.PathLike):
            return super().score_value(value) or 0.5
        if isinstance(value, Mapping | bytes) or hasattr(value, "getbands"):
            return 1.0
        return float(len(numeric_shape(value)) in (2, 3))

    def findings(self, index: Index) -> Iterable[Problem]:
        return mask_classes(index)

    def expand(self, index: Index, settings: Settings) -> Index:
        """Records `--bands`, so that a run can say when they are not its own."""
        return replace(index, extras=index.extras | {"bands": list(settings.bands)}) if settings.bands else index

    def deciding(self, index: Index, settings: Settings) -> Index:
        """The samples that a run would train on; all, while no domain is named."""
        labeled = index.take(index.meta["domain"].isin(settings.labeled).to_numpy())
        return labeled if len(labeled) else index

    def decided(self, index: Index, settings: Settings) -> tuple[Any, list[str]]:
        """A `Modality` that reads as a run would, but has no model, and what is doubtful about its reading."""
        modality = self.modality()(settings)
        modality.decide_reading(self.deciding(index, settings))
        return modality, []

    def cautions(self, index: Index, settings: Settings) -> Iterable[Problem]:
        modality, doubts = self.decided(index, settings)
        found = [("masks", doubt) for doubt in doubts]
        found += [(domain, warning) for domain in index.domains for warning in modality.warnings(index.of(domain))]
        for where, text in found:
            what, stop, fix = text.rpartition(". ")
            yield Problem(where, f"{what}." if stop else text, fix if stop else "")

    def describe(self, index: Index, settings: Settings) -> dict[str, str]:
        return self.decided(index, settings)[0].describe(index)
