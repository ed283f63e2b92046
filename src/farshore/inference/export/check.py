"""Running a graph, and comparing its answers with PyTorch's or with another graph's."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
import torch

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import TrainingError
from farshore.features.reader import in_32_bits
from farshore.inference.export.graph import exportable
from farshore.inference.export.inputs import GraphInputs
from farshore.modalities.export_input import Feeds
from farshore.nn.forest import Forest
from farshore.predictors import Predictor
from farshore.targets import Target

_TOLERANCE = {"softmax": 0.05, "sigmoid": 0.05, "identity": 0.01}
"""On log-probabilities, which a saturated softmax cannot hide in; on logits; and in standard deviations of labels."""
_SIGMOID_SLACK = 0.002
"""On probabilities: onnxruntime's sigmoid is coarse near 0 and 1."""
_TREE_SLACK = 0.05
"""On probabilities or standard deviations: a feature's last bits can send a sample down another branch."""
_SAME_NUMBER = 0.05
"""In the labels' standard deviations."""
_LEAST_AGREEMENT = 0.95
_FAILED = "Nothing was written. Train with another --backbone, or report this."


def open_session(graph: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Two sessions take turns.
    try:
        return onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common base.
        raise TrainingError(f"onnxruntime cannot load the exported graph: {error} {_FAILED}") from error


def _run(session: Any, feeds: Feeds) -> list[np.ndarray]:
    try:
        return session.run(None, feeds)
    except Exception as error:
        raise TrainingError(f"onnxruntime cannot run the exported graph: {error} {_FAILED}") from error


def _as_outputs(target: Target, answers: np.ndarray) -> np.ndarray:
    return target.outputs_of(torch.from_numpy(answers.reshape(len(answers), -1))).numpy()


def difference(model: Predictor, session: Any, inputs: GraphInputs, samples: Index) -> float:
    """The largest difference between an answer from the example and the graph, and that from `predict`."""
    target = model.target
    with in_32_bits():
        outputs = torch.stack(list(model.read(samples, "Checking").outputs))
    expected = [each.numpy() for each in target.exported(outputs.float(), model.calibration).values()]
    slack = _SIGMOID_SLACK if target.link == "sigmoid" else 0.0
    if any(isinstance(layer, Forest) for _, member in model.members for layer in exportable(member).modules()):
        slack = _TREE_SLACK
    largest, tolerance = 0.0, _TOLERANCE[target.link]
    for found, wanted in zip(_run(session, inputs.feeds(samples)), expected, strict=True):
        if found.shape != wanted.shape:
            raise TrainingError(f"The exported graph gives the shape {found.shape}, not {wanted.shape}. {_FAILED}")
        gaps, pair = np.abs(found - wanted), (_as_outputs(target, found), _as_outputs(target, wanted))
        largest = max(float(gaps.max()), largest)
        plain = np.abs(pair[0] - pair[1]) if target.link == "identity" else gaps.reshape(len(gaps), -1)
        if not (np.isclose(*pair, tolerance / 5, tolerance) | (plain <= slack)).all():
            raise TrainingError(
                f"The exported graph does not give PyTorch's answers for a batch of {len(samples)}: they differ "
                f"by up to {largest:.2g}. {_FAILED}"
            )
    return largest


def batches(inputs: GraphInputs, samples: Index, size: int) -> list[Feeds]:
    return [inputs.feeds(inputs.trim(samples.take(slice(at, at + size)))) for at in range(0, len(samples), size)]


def compare(full: Any, small: Any, inputs: GraphInputs, samples: Index, target: Target) -> dict[str, Any]:
    """The two take turns on each batch, and the median ratio counts, so that a busy machine slows both alike."""
    size = 1 if target.dense else 8
    all_feeds = batches(inputs, samples, size)
    _race((full, small), all_feeds[0])
    same, ratios = [], []
    for feeds in all_feeds:
        (before, slow), (after, fast) = _race((full, small), feeds)
        if not np.isfinite(after).all():
            raise TrainingError("The int8 graph gives values that are no numbers. Export without --int8.")
        same.append(_same_answers(target, before, after).ravel())
        ratios.append(slow / fast)
    agreement, speedup = float(np.concatenate(same).mean()), float(np.median(ratios))
    if agreement < _LEAST_AGREEMENT:
        log.warning("int8 changes %.1f%% of the answers. Export without --int8 to keep them.", 100 * (1 - agreement))
    return {"agreement": agreement, "samples": len(samples), "speedup": speedup, "batch_size": size}


def _same_answers(target: Target, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    if target.link == "softmax":
        return before.argmax(1) == after.argmax(1)
    if target.link == "sigmoid":
        return ((before > 0.5) == (after > 0.5)).all(1)
    return (np.abs(_as_outputs(target, before) - _as_outputs(target, after)) <= _SAME_NUMBER).all(1)


def _race(sessions: Sequence[Any], feeds: Feeds) -> list[tuple[np.ndarray, float]]:
    results = []
    for session in sessions:
        started = time.perf_counter()
        results.append((_run(session, feeds)[0], time.perf_counter() - started))
    return results
