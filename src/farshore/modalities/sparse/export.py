"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.files import read_json
from farshore.modalities.export_input import ExportInput, Feeds, Input
from farshore.modalities.sparse import example
from farshore.modalities.sparse.layout import SparseLayout


class Bag(nn.Module):
    """From (N, L) input numbers, where one past the last is no input, and their values, which default to one."""

    weights: Tensor

    def __init__(self, weights: Sequence[float], raw: bool) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))
        self.raw = raw

    def forward(self, inputs: Tensor, values: Tensor | None = None) -> Tensor:
        values = torch.ones_like(inputs, dtype=torch.float32) if values is None else values
        x = values.new_zeros(inputs.shape[0], len(self.weights) + 1).scatter_add(1, inputs, values)[:, :-1]
        if self.raw:
            return x * (self.weights > 0)
        x = x.sign() * x.abs().log1p() * self.weights
        return x / x.square().sum(1, keepdim=True).sqrt().clamp(min=1e-30)


def export_input(modality: Any, folder: Path) -> ExportInput:
    saved = read_json(folder / "sparse.json")
    features = saved["features"]
    lookup = ({feature: number for number, feature in enumerate(features)}, len(features))

    def feeds(index: Index) -> Feeds:
        return example.prepare(list(zip(index.inputs["indices"], index.inputs["values"], strict=True)), {})

    def invent(generator: np.random.Generator, count: int, size: int) -> Any:
        indices = [np.unique([*generator.choice(features, 8 * size), features[-1] + 1]) for _ in range(count)]
        values = [generator.integers(1, 5, len(row)).astype(np.float32) for row in indices]
        return {"indices": [row.astype(np.int32) for row in indices], "values": values}

    inputs = [
        Input("indices", ("length",), "Feature numbers, as in the training files.", (lookup,)),
        Input("values", ("length",), "Their values. Padding has the value 0."),
    ]
    layer = Bag(saved["weights"], modality.options.weighting == "raw")
    return ExportInput(layer, inputs, example, {}, feeds, invent, suffixes=SparseLayout.suffixes, batched=True)
