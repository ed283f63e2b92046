"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.modalities.export_input import ExportInput, Feeds, Input, with_sources
from farshore.modalities.image import example
from farshore.modalities.image.layout import ImageLayout
from farshore.modalities.image.reader import rendered


def _bicubic(length: int, side: int) -> Tensor:
    """Pillow's weights from `length` pixels to `side`, as a matrix. Runtimes differ in what ONNX's Resize does."""
    sources, targets = 2 * torch.arange(length) + 1, 2 * torch.arange(side)[:, None] + 1
    span = sources[-1] + 1
    # Whole numbers up to the division, or rounding would move some pixels by a level.
    d = (sources * 2 * side - targets * span).abs().float() / (2 * span.float().clamp(min=2 * side))
    weights = torch.where(d < 1, (1.5 * d - 2.5) * d * d + 1, (((d - 5) * d + 8) * d - 4) * -0.5 * (d < 2))
    return weights / weights.sum(1, keepdim=True)


class Pixels(nn.Module):
    """From uint8 (N, H, W, 3), resized to a square if there is a `side`. Pillow rounds after each axis."""

    def __init__(self, side: int | None) -> None:
        super().__init__()
        self.side = side

    def forward(self, images: Tensor) -> Tensor:
        x = images.permute(0, 3, 1, 2).float()
        if self.side:
            for _ in range(2):
                x = (x @ _bicubic(x.shape[3], self.side).T + 0.5).floor().clamp(0, 255).transpose(2, 3)
        return x / 255


def pictures(generator: np.random.Generator, count: int, height: int, width: int) -> Any:
    """Blobs of colour under noise."""
    blobs = [Image.fromarray(each) for each in generator.integers(0, 200, (count, 3, 4, 3), np.uint8)]
    noise = generator.integers(0, 56, (count, height, width, 3), np.uint8)
    return {"source": rendered(np.stack([np.asarray(each.resize((width, height))) for each in blobs]) + noise)}


def meaning(modality: Any) -> str:
    reader = modality.reader
    return f"RGB, 0 to 255: {reader.describe()}." if reader.bands or reader.low else "RGB, 0 to 255."


def export_input(modality: Any, _: Path) -> ExportInput:
    about = {"side": (side := modality.size), "reader": asdict(modality.reader)}

    def feeds(index: Index) -> Feeds:
        return example.prepare(
            [np.asarray(modality.reader.read(each, 2 * side)) for each in index.inputs["source"]], about
        )

    def trim(index: Index) -> Index:
        """Pillow shrinks some tall images along the other axis first, which moves pixels by a level.

        Images of several sizes get one, so that all members of an ensemble see the same pixels.
        """
        images = [modality.reader.read(source, 2 * side) for source in index.inputs["source"]]
        if len({each.size for each in images}) > 1 or images[0].height > images[0].width:
            images = [each.resize((side, side), Image.Resampling.BICUBIC) for each in images]
        return with_sources(index, [rendered(each) for each in images])

    return ExportInput(
        Pixels(side),
        [Input("images", ("height", "width", 3), f"{meaning(modality)} The graph resizes to {side} x {side} pixels.")],
        example,
        about,
        feeds,
        lambda generator, count, size: pictures(generator, count, max(side - 2 * size, 5), side + 5 * size),
        trim,
        sizes=("side",),
        suffixes=ImageLayout.suffixes,
    )
