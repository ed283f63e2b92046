"""Where images are found."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from farshore.data.index import Index, Problem
from farshore.data.items import numeric_shape
from farshore.data.layout import Layout
from farshore.data.registry import register
from farshore.modalities.image.mask_class import mask_classes

IMAGES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif"),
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
