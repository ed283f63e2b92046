"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.data.parts import build
from farshore.files import read_json
from farshore.modalities.export_input import ExportInput, Input, with_sources
from farshore.modalities.points import example
from farshore.modalities.points.clouds import read_cloud
from farshore.modalities.points.findings import sources
from farshore.modalities.points.layout import PointsLayout


class Cloud(nn.Module):
    """From shuffled points (N, P, 3). The first `measured` set the size, unless there is a fixed `unit`."""

    def __init__(self, measured: int, unit: float | None, select: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.measured, self.unit, self.select = measured, unit, select

    def forward(self, points: Tensor) -> Tensor:
        rows = torch.arange(self.measured) % (torch.arange(points.shape[1])[-1] + 1)
        sample = (points - points.mean(1, keepdim=True)).index_select(1, rows)
        radius = sample.square().sum(2, keepdim=True).amax(1, keepdim=True).sqrt().clamp(min=1e-30)
        return self.select(sample / (self.unit or radius))


def export_input(modality: Any, folder: Path) -> ExportInput:
    options = modality.options
    about = {"up": options.up, "align": options.align}

    def trim(index: Index) -> Index:
        clouds = [read_cloud(*source) for source in sources(index)]
        length = max(map(len, clouds))
        return with_sources(index, [np.resize(cloud, (length, 3)) for cloud in clouds])

    def invent(generator: np.random.Generator, count: int, size: int) -> Any:
        clouds = generator.exponential(size=(count, 37 * size**2, 3)) * generator.uniform(0.1, 1, (count, 1, 3))
        return {"source": clouds * unit}

    unit = read_json(folder / "points.json")["unit"]
    measured = modality.decode(build("points", {"source": [np.eye(3)]}, name=[""])).shape[1]
    return ExportInput(
        Cloud(measured, unit if options.keep_scale else None, modality.inputs),
        [Input("points", ("count", 3), "x, y, z with z up, in random order. The graph centres and scales them.")],
        example,
        about,
        lambda index: example.prepare([read_cloud(*source) for source in sources(index)], about),
        invent,
        trim,
        suffixes=tuple(ending for ending in PointsLayout.suffixes if ending not in PointsLayout.packed_suffixes),
    )
