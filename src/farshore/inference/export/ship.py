"""Export: nothing is written before the graph has given PyTorch's answers."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx

from farshore.console import log
from farshore.files import write_bytes, write_text
from farshore.inference.export import check
from farshore.inference.export.graph import trace
from farshore.inference.export.inputs import GraphInputs
from farshore.inference.export.int8 import is_convolutional, quantize
from farshore.inference.export.samples import Samples
from farshore.inference.export.script import check_script, example_script
from farshore.modalities.example import READABLE, reading
from farshore.predictors import Predictor
from farshore.replacement import replacing
from farshore.settings import Settings
from farshore.storage.folder import RunFolder

_CHECKED = 8
_FEWEST_TO_CALIBRATE = 16
_READABLE_MEANING = (
    "Optional. For each way of reading in `preprocessing`, 1 if it can read the sample and else 0, as the example "
    "finds. Left out, every model keeps its weight, also for a language that it cannot read."
)


def export(
    model: Predictor, folder: RunFolder, out: Path, given: Samples, settings: Settings, int8: bool
) -> dict[str, Any]:
    """`model` is on the CPU. The `given` samples are checked beside generated ones. `settings` say how to read."""
    inputs, target, real, origin = GraphInputs(model, folder), model.target, given.index, given.origin
    script = example_script(inputs, target, out.name)
    raw = check_script(script, out.name, inputs, given.files, settings)
    log.info("Tracing the model.")
    graph = trace(model, inputs)
    session = check.open_session(graph)
    batches = [inputs.generated(1, 1), inputs.generated(3, 5)]
    if real is not None:
        batches += [real.take([0]), real.take(slice(1, _CHECKED))][: len(real)]
    difference = max(check.difference(model, session, inputs, inputs.trim(batch)) for batch in batches)
    meanings = {each.name: each.meaning for each in inputs.inputs} | {READABLE: _READABLE_MEANING}
    nodes = [*session.get_inputs(), *(node for node in session.get_overridable_initializers() if node.name == READABLE)]
    result: dict[str, Any] = {
        "modality": inputs.modality,
        "target_type": target.name,
        "classes": model.classes,
        "inputs": [_described(node) | {"meaning": meanings[node.name]} for node in nodes],
        "outputs": [_described(node) for node in session.get_outputs()],
        "check": {
            "inputs": "generated inputs" + ("" if real is None else f" and {origin}"),
            "batch_sizes": sorted(set(map(len, batches))),
            "max_difference": difference,
            "raw_samples": raw,
        },
        "int8": None,
    }
    if int8:
        if real is None:
            log.warning("Generated inputs say little about what int8 costs on real ones. Give some with --samples.")
        samples, spent = inputs.generated(32, 3) if real is None else real, 0
        if is_convolutional(graph) and real is not None and len(real) >= _FEWEST_TO_CALIBRATE:
            spent = len(real) // 4
        calibration = check.batches(inputs, samples.take(slice(spent)), 1) if spent else None
        full, graph = graph.ByteSize(), quantize(graph, calibration)
        compared = check.compare(session, check.open_session(graph), inputs, samples.take(slice(spent, None)), target)
        if graph.ByteSize() > 0.9 * full:
            log.warning("int8 hardly shrinks this model: trees and small layers have little that it can store.")
        elif compared["speedup"] < 1:
            log.warning("On this machine the int8 model is smaller, but no faster.")
        origin = "generated inputs" if real is None else origin
        result["int8"] = compared | {"inputs": origin, "calibration_samples": spent, "full_bytes": full}

    described = {
        "classes": model.classes,
        "inputs": result["inputs"],
        "preprocessing": inputs.about | reading(settings),
        "calibration": {key: value for key, value in model.calibration.items() if key != "conformal"},
    }
    plain = {"modality": inputs.modality, "target_type": target.name, "output": target.output_meaning}
    metadata = {key: json.dumps(value) for key, value in described.items()} | plain | {"farshore": version("farshore")}
    onnx.helper.set_model_props(graph, metadata)
    example = out.with_suffix(".example.py")
    beside = {out.with_suffix(ending): source for ending, source in inputs.beside.items()}
    with replacing(out.parent) as new:
        for path, source in beside.items():
            write_bytes(new / path.name, source.read_bytes())
        write_text(new / example.name, script)
        write_bytes(new / out.name, graph.SerializeToString())
    files = {"file": str(out), "bytes": out.stat().st_size, "example": str(example), "beside": list(map(str, beside))}
    return files | result


def _described(node: Any) -> dict[str, Any]:
    return {"name": node.name, "type": node.type, "shape": node.shape}
