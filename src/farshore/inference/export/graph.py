"""From a model to an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from farshore.errors import UsageError
from farshore.modalities.export_input import ExportInput, Feeds, Input
from farshore.predictors import Predictor

_OPSET = 18
_MOST_BYTES = 2**31 - 2**24
"""One ONNX file is one protobuf message."""


class _Whole(nn.Module):
    def __init__(self, front: ExportInput, model: Predictor) -> None:
        super().__init__()
        if (module := model.exportable()) is None:
            raise UsageError(f"A predictor of the kind '{model.name}' cannot be exported.")
        self.front, self.module, self.model = front.layer, module, model
        self.restrict = front.restrict

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.model.answers(self.restrict(self.module(self.front(*inputs))))


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter and the quantizer give advice that is for their callers."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def trace(model: Predictor, front: ExportInput, feeds: Feeds) -> Any:
    """`feeds` is an example, whose free sizes are all more than one."""
    whole = _Whole(front, model).eval()
    if sum(value.nbytes for value in whole.state_dict().values()) > _MOST_BYTES:
        raise UsageError("The model is past the 2 GB that one ONNX file holds. Train with a smaller --backbone.")
    example = [
        torch.from_numpy(np.zeros(feeds[each.name].shape, np.int64) if each.lookups else feeds[each.name].copy())
        for each in front.inputs
    ]
    free = [
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(("batch", *each.axes)) if isinstance(size, str)}
        for each in front.inputs
    ]
    try:
        with quiet(), torch.no_grad():
            program = torch.onnx.export(
                whole,
                (example,),
                input_names=[f"{each.name}.coded" if each.lookups else each.name for each in front.inputs],
                output_names=["probabilities"],
                dynamic_shapes=(free,),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(f"PyTorch cannot export this model: {reason} Train with another --backbone.") from error
    assert program
    graph = program.model_proto
    _tidy(graph, front, model)
    for each, value in zip(front.inputs, graph.graph.input, strict=True):
        if each.lookups:
            _look_up(graph, each, value)
    return graph


def _tidy(graph: Any, front: ExportInput, model: Predictor) -> None:
    """Name the free sizes, and drop the exporter's notes, which hold paths of this machine."""
    del graph.graph.value_info[:]
    for part in (graph.graph, *graph.graph.node, *graph.graph.input, *graph.graph.output, *graph.graph.initializer):
        del part.metadata_props[:]
    output = (len(model.classes), *(("height", "width") if model.target.dense else ()))
    shapes = [*(each.axes for each in front.inputs), output]
    for value, axes in zip((*graph.graph.input, *graph.graph.output), shapes, strict=True):
        value.CopyFrom(helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, ("batch", *axes)))


def _look_up(graph: Any, described: Input, value: Any) -> None:
    """Have the graph take keys in place of the numbers in its input `value`."""
    name, count = described.name, len(described.lookups)
    strings = isinstance(next(iter(described.lookups[0][0])), str)
    keys, codes = ([f"{name}.{kind}{number}" for number in range(count)] for kind in ("keys", "codes"))
    nodes = [helper.make_node("Split", [name], keys, axis=1, num_outputs=count)] if count > 1 else []
    for (numbers, other), source, target in zip(described.lookups, keys if nodes else [name], codes, strict=True):
        table = {"keys_strings" if strings else "keys_int64s": list(numbers), "values_int64s": list(numbers.values())}
        nodes.append(
            helper.make_node("LabelEncoder", [source], [target], domain="ai.onnx.ml", default_int64=other, **table)
        )
    nodes.append(helper.make_node("Concat", codes, [value.name], axis=1))
    for node in reversed(nodes):
        graph.graph.node.insert(0, node)
    value.name, value.type.tensor_type.elem_type = name, TensorProto.STRING if strings else TensorProto.INT64
    graph.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
