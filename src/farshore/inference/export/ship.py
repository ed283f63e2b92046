"""Export: nothing is written before the graph has given PyTorch's answers."""

import importlib
import inspect
import json
import re
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import TrainingError
from farshore.features.reader import in_32_bits
from farshore.files import write_bytes, write_text
from farshore.inference.export.graph import trace
from farshore.inference.export.int8 import is_convolutional, quantize
from farshore.modalities.export_input import ExportInput, Feeds
from farshore.predictors import Predictor
from farshore.replacement import replacing
from farshore.storage.folder import RunFolder

_OWN_IMPORT = re.compile(r"^from (farshore\S*) import ([\w, ]+).*\n", re.MULTILINE)
_CHECKED = 8
_TOLERANCE = 0.05
"""On log-probabilities, so that a saturated softmax hides nothing; it widens for very small probabilities."""
_FEWEST_TO_CALIBRATE = 16
_LEAST_AGREEMENT = 0.95
_FAILED = "Nothing was written. Train with another --backbone, or report this."


def export(
    model: Predictor, folder: RunFolder, out: Path, real: Index | None, origin: str, int8: bool
) -> dict[str, Any]:
    """`model` is on the CPU. `real` samples, from `origin`, are checked beside generated ones."""
    kind = model.modality.name
    front = model.modality.export_input(folder.preprocess)
    log.info("Tracing the model.")
    graph = trace(model, front, front.feeds(front.generated(kind, 2, 2)))
    session = _session(graph)
    batches = [front.generated(kind, 1, 1), front.generated(kind, 3, 5)]
    if real is not None:
        batches += [real.take([0]), real.take(slice(1, _CHECKED))][: len(real)]
    difference = max(_difference(model, session, front, front.trim(batch)) for batch in batches)
    result: dict[str, Any] = {
        "modality": kind,
        "classes": model.classes,
        "inputs": [
            {"name": each.name, "type": node.type, "shape": node.shape, "meaning": each.meaning}
            for each, node in zip(front.inputs, session.get_inputs(), strict=True)
        ],
        "check": {
            "inputs": "generated inputs" + ("" if real is None else f" and {origin}"),
            "batch_sizes": sorted(set(map(len, batches))),
            "max_difference": difference,
        },
        "int8": None,
    }
    if int8:
        if real is None:
            log.warning("Generated inputs say little about what int8 costs on real ones. Give some with --samples.")
        samples, spent = front.generated(kind, 32, 3) if real is None else real, 0
        if is_convolutional(graph) and real is not None and len(real) >= _FEWEST_TO_CALIBRATE:
            spent = len(real) // 4
        calibration = _batches(front, samples.take(slice(spent)), 1) if spent else None
        full, graph = graph.ByteSize(), quantize(graph, calibration)
        result["int8"] = _compare(session, _session(graph), front, samples.take(slice(spent, None)), model) | {
            "inputs": "generated inputs" if real is None else origin,
            "calibration_samples": spent,
            "full_bytes": full,
        }

    described = {"classes": model.classes, "inputs": result["inputs"], "preprocessing": front.about}
    metadata = {key: json.dumps(value) for key, value in described.items()}
    output = "Calibrated probabilities; axis 1 is in the order of `classes`."
    onnx.helper.set_model_props(graph, metadata | {"modality": kind, "output": output, "farshore": version("farshore")})
    beside = [out.with_suffix(suffix) for suffix in front.beside]
    example, script = out.with_suffix(".example.py"), Path(str(front.example.__file__)).read_text(encoding="utf-8")
    script = _OWN_IMPORT.sub(_sources, script)
    with replacing(out.parent) as new:
        for source, target in zip(front.beside.values(), beside, strict=True):
            write_bytes(new / target.name, source.read_bytes())
        write_text(new / example.name, script.replace('"model.onnx"', ascii(out.name)))
        write_bytes(new / out.name, graph.SerializeToString())
    files = {"file": str(out), "bytes": out.stat().st_size, "example": str(example), "beside": list(map(str, beside))}
    return files | result


def _sources(line: re.Match[str]) -> str:
    """The functions that an example imports from farshore, which it must run without."""
    module = importlib.import_module(line[1])
    return "".join(f"\n{inspect.getsource(getattr(module, name.strip()))}\n" for name in line[2].split(","))


def _session(graph: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Two sessions take turns.
    try:
        return onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        raise TrainingError(f"onnxruntime cannot load the exported graph: {error} {_FAILED}") from error


def _run(session: Any, feeds: Feeds) -> np.ndarray:
    try:
        return session.run(None, feeds)[0]
    except Exception as error:
        raise TrainingError(f"onnxruntime cannot run the exported graph: {error} {_FAILED}") from error


def _difference(model: Predictor, session: Any, front: ExportInput, samples: Index) -> float:
    """The largest difference between a probability from the example and the graph, and that from `predict`."""
    with in_32_bits():
        expected = model.answers(torch.stack(list(model.read(samples, "Checking").outputs))).numpy()
    found = _run(session, front.feeds(samples))
    if found.shape != expected.shape:
        raise TrainingError(f"The exported graph gives the shape {found.shape}, not {expected.shape}. {_FAILED}")
    difference = float(np.abs(found - expected).max())
    if not np.allclose(np.log(found + 1e-30), np.log(expected + 1e-30), _TOLERANCE / 5, _TOLERANCE):
        raise TrainingError(
            f"The exported graph does not give PyTorch's answers for a batch of {len(samples)}: probabilities differ "
            f"by up to {difference:.2g}. {_FAILED}"
        )
    return difference


def _batches(front: ExportInput, samples: Index, size: int) -> list[Feeds]:
    return [front.feeds(front.trim(samples.take(slice(at, at + size)))) for at in range(0, len(samples), size)]


def _compare(full: Any, small: Any, front: ExportInput, samples: Index, model: Predictor) -> dict[str, Any]:
    """The two take turns on each batch, and the median ratio counts, so that a busy machine slows both alike."""
    size = 1 if model.target.dense else 8
    batches = _batches(front, samples, size)
    _race((full, small), batches[0])
    same, ratios = [], []
    for feeds in batches:
        (before, slow), (after, fast) = _race((full, small), feeds)
        if not np.isfinite(after).all():
            raise TrainingError("The int8 graph gives values that are no numbers. Export without --int8.")
        same.append((before.argmax(1) == after.argmax(1)).ravel())
        ratios.append(slow / fast)
    agreement, speedup = float(np.concatenate(same).mean()), float(np.median(ratios))
    if agreement < _LEAST_AGREEMENT:
        log.warning("int8 changes %.1f%% of the answers. Export without --int8 to keep them.", 100 * (1 - agreement))
    if speedup < 1:
        log.warning("On this machine the int8 model is smaller, but no faster.")
    return {"agreement": agreement, "samples": len(samples), "speedup": speedup, "batch_size": size}


def _race(sessions: Sequence[Any], feeds: Feeds) -> list[tuple[np.ndarray, float]]:
    results = []
    for session in sessions:
        started = time.perf_counter()
        results.append((_run(session, feeds), time.perf_counter() - started))
    return results
