"""From a model to an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from farshore.errors import UsageError
from farshore.inference.export.inputs import READABLE, GraphInputs
from farshore.modalities.export_input import Input
from farshore.predictors import Predictor

_OPSET = 18
_MOST_BYTES = 2**31 - 2**24
"""One ONNX file is one protobuf message."""


def exportable(model: Predictor) -> nn.Module:
    if (module := model.exportable()) is None:
        raise UsageError(f"A predictor of the kind '{model.name}' cannot be exported. Use `farshore serve`.")
    return module


class _Whole(nn.Module):
    """Takes each member's inputs in turn, and then `readable` if there is one."""

    def __init__(self, model: Predictor, inputs: GraphInputs) -> None:
        super().__init__()
        self.model, self.inputs = model, inputs
        self.fronts = nn.ModuleList(front.layer for front in inputs.fronts)
        self.members = nn.ModuleList(exportable(member) for _, member in model.members)

    def forward(self, tensors: list[Tensor]) -> tuple[Tensor, ...]:
        given = iter(tensors)
        parts, features = [], []
        for front, layer, member in zip(self.inputs.fronts, self.fronts, self.members, strict=True):
            found = member(layer(*[next(given) for _ in front.inputs]))
            first, *rest = found if isinstance(found, tuple) else [found]
            parts.append(front.restrict(first))
            features += rest
        readable = next(given)[:, self.inputs.group_of] if self.inputs.judged else None
        outputs = self.model.blend(parts, readable, features)
        return tuple(self.model.target.exported(outputs, self.model.calibration).values())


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


def trace(model: Predictor, inputs: GraphInputs) -> Any:
    """PyTorch traces every member with inputs of its own. They are then wired to the inputs that users feed."""
    whole = _Whole(model, inputs).eval()
    if sum(value.nbytes for value in whole.state_dict().values()) > _MOST_BYTES:
        raise UsageError(
            "The model is past the 2 GB that one ONNX file holds. "
            "Use `farshore serve`, or train with --effort fast or a smaller --backbone."
        )
    feeds = inputs.feeds(inputs.generated(2, 2))  # All free sizes are more than one.
    traced = [
        (each.name + inputs.groups[group].suffix, each)
        for front, group in zip(inputs.fronts, inputs.group_of, strict=True)
        for each in front.inputs
    ]
    traced += [(READABLE, Input(READABLE, (len(inputs.groups),), ""))] if inputs.judged else []
    example = [
        torch.from_numpy(np.zeros(feeds[name].shape, np.int64) if each.lookups else feeds[name].copy())
        for name, each in traced
    ]
    free = [
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(("batch", *each.axes)) if isinstance(size, str)}
        for _, each in traced
    ]
    outputs = _output_axes(model)
    try:
        with quiet(), torch.no_grad():
            program = torch.onnx.export(
                whole,
                (example,),
                input_names=[f"{name}.{number}" for number, (name, _) in enumerate(traced)],
                output_names=list(outputs),
                dynamic_shapes=(free,),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(f"PyTorch cannot export this model: {reason} Train with another --backbone.") from error
    assert program
    graph = program.model_proto
    _tidy(graph, outputs)
    _wire(graph, traced, inputs)
    return graph


def _output_axes(model: Predictor) -> dict[str, tuple[str | int, ...]]:
    """Each output's sizes after the batch."""
    pixels = ("height", "width") if model.target.dense else ()
    outputs = model.target.exported(torch.zeros(1, len(model.classes), *[1] * len(pixels)), model.calibration)
    return {name: (*each.shape[1 : each.ndim - len(pixels)], *pixels) for name, each in outputs.items()}


def _tidy(graph: Any, outputs: dict[str, tuple[str | int, ...]]) -> None:
    """Name the outputs' free sizes, and drop the exporter's notes, which hold paths of this machine."""
    del graph.graph.value_info[:]
    for part in (graph.graph, *graph.graph.node, *graph.graph.initializer):
        del part.metadata_props[:]
    for value, axes in zip(graph.graph.output, outputs.values(), strict=True):
        value.CopyFrom(helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, ("batch", *axes)))


def _wire(graph: Any, traced: list[tuple[str, Input]], inputs: GraphInputs) -> None:
    """Put the shared inputs in the place of the traced ones."""
    nodes, shared = [], {}
    for (name, each), value in zip(traced, graph.graph.input, strict=True):
        kind = value.type.tensor_type.elem_type
        # Runtimes take sizes of one name to be equal, which those of two groups need not be.
        group = next((number for number, one in enumerate(inputs.groups) if name in one.names), 0)
        sizes = [f"{size}_{group + 1}" if group and isinstance(size, str) else size for size in each.axes]
        if name == READABLE:
            nodes += _one_row_for_each_sample(graph, each, traced[0][0], value.name)
        elif each.lookups:
            nodes += _look_up(each, name, value.name)
            kind = TensorProto.STRING if _has_strings(each) else TensorProto.INT64
        else:
            nodes.append(helper.make_node("Identity", [name], [value.name]))
        shared[name] = helper.make_tensor_value_info(name, kind, ("samples" if name == READABLE else "batch", *sizes))
    del graph.graph.input[:]
    graph.graph.input.extend(shared.values())
    for node in reversed(nodes):
        graph.graph.node.insert(0, node)
    if any(each.lookups for _, each in traced):
        graph.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))


def _one_row_for_each_sample(graph: Any, described: Input, other: str, target: str) -> list[Any]:
    """An input that is also an initializer may be left out. It then holds one row of ones."""
    name = described.name
    graph.graph.initializer.append(numpy_helper.from_array(np.ones((1, int(described.axes[0])), np.float32), name))
    graph.graph.initializer.append(numpy_helper.from_array(np.ones(1, np.int64), f"{name}.one"))
    return [
        helper.make_node("Shape", [other], [f"{name}.rows"], end=1),
        helper.make_node("Concat", [f"{name}.rows", f"{name}.one"], [f"{name}.shape"], axis=0),
        helper.make_node("Expand", [name, f"{name}.shape"], [target]),
    ]


def _has_strings(described: Input) -> bool:
    return isinstance(next(iter(described.lookups[0][0])), str)


def _look_up(described: Input, source: str, target: str) -> list[Any]:
    """The nodes that turn the keys in `source` into the numbers in `target`."""
    count, field = len(described.lookups), "keys_strings" if _has_strings(described) else "keys_int64s"
    keys, codes = ([f"{target}.{kind}{number}" for number in range(count)] for kind in ("keys", "codes"))
    nodes = [helper.make_node("Split", [source], keys, axis=1, num_outputs=count)] if count > 1 else []
    for (numbers, other), column, coded in zip(described.lookups, keys if nodes else [source], codes, strict=True):
        table: dict[str, Any] = {field: list(numbers), "values_int64s": list(numbers.values())}
        nodes.append(
            helper.make_node("LabelEncoder", [column], [coded], domain="ai.onnx.ml", default_int64=other, **table)
        )
    return [*nodes, helper.make_node("Concat", codes, [target], axis=1)]
