"""The ONNX input: readings in their own units."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.modalities.export_input import ExportInput, Input, with_sources
from farshore.modalities.series import example
from farshore.modalities.series.files import SUFFIXES
from farshore.modalities.series.recording import Recording
from farshore.modalities.series.schema import MOST_DEVIATIONS, Schema
from farshore.models.temporal import marked


class Scaling(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor(schema.centre))
        self.register_buffer("scale", torch.tensor(schema.scale))

    def forward(self, readings: Tensor) -> Tensor:
        return marked(((readings - self.centre) / self.scale).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS))


def export_input(schema: Schema) -> ExportInput:
    count = len(schema.mean)
    about: dict[str, Any] = {
        "channels": schema.channels,
        "mean": schema.mean,
        "time_step": schema.step,
        "length": schema.length,
    }
    about["schema"] = asdict(replace(schema, centre=[], scale=[], vectors=[]))  # The graph scales.

    def trim(index: Index) -> Index:
        readings = [schema.readings(each) for each in index.inputs["source"]]
        length = min(map(len, readings))
        return with_sources(index, [Recording(each[:length].astype(np.float32)) for each in readings])

    def invent(generator: np.random.Generator, samples: int, size: int) -> Any:
        values = generator.normal(schema.mean, schema.scale, (samples, schema.length * size // 2 + 37, count))
        return {"source": [Recording(each) for each in values]}

    return ExportInput(
        Scaling(schema),
        [Input("readings", ("time", count), "The run's channels in order, in their own units and at the run's rate.")],
        example,
        about,
        lambda index: example.prepare(list(index.inputs["source"]), about),
        invent,
        trim,
        suffixes=SUFFIXES,
    )
