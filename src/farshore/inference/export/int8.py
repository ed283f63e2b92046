"""Graphs with 8-bit weights."""

import tempfile
from collections.abc import Iterable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx

from farshore.inference.export.graph import quiet
from farshore.modalities.export_input import Feeds


def is_convolutional(graph: Any) -> bool:
    """Such a graph is only faster if the ranges of its activations are measured beforehand."""
    kinds = [node.op_type for node in graph.graph.node]
    return kinds.count("Conv") > 1 and "LayerNormalization" not in kinds


def quantize(graph: Any, calibration: Iterable[Feeds] | None) -> Any:
    """Without batches for `calibration`, activations are scaled as they come."""
    with tempfile.TemporaryDirectory() as scratch, quiet(), redirect_stdout(None):
        from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

        full, small = Path(scratch) / "full.onnx", Path(scratch) / "small.onnx"
        onnx.save(graph, full)
        # Processors without VNNI overflow on the full range of weights.
        weights = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
        if calibration is None:
            options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            quantize_dynamic(full, small, ["MatMul", "Conv", "Gather"], extra_options=options, **weights)
        else:
            reader = SimpleNamespace(get_next=partial(next, iter(calibration), None))
            quantize_static(
                full, small, reader, nodes_to_quantize=_trunk(graph), activation_type=QuantType.QUInt8, **weights
            )
        return onnx.load(small)


def _trunk(graph: Any) -> list[str]:
    """The convolutions and what joins them. Preprocessing, pooled features and logits keep 32 bits."""
    nodes: list[str] = []
    made: set[str] = set()
    for node in graph.graph.node:
        if node.op_type == "Conv" or (node.op_type in ("Relu", "MaxPool", "Add") and made.issuperset(node.input)):
            nodes.append(node.name)
            made.update(node.output)
    return nodes
