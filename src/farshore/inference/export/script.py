"""The example script of an export, and the check that it reads raw files as `predict` does."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from farshore import errors
from farshore.data import encoding
from farshore.data.index import Index
from farshore.data.parts import suffix
from farshore.data.read import read_inputs
from farshore.data.registry import layout_of
from farshore.errors import TrainingError, UsageError
from farshore.inference.export.inputs import GraphInputs
from farshore.inference.export.linking import link
from farshore.modalities import example
from farshore.modalities.export_input import ExportInput, Feeds
from farshore.settings import Settings
from farshore.targets import Target

_MOST_FILES = 8
_MOST_BYTES = 20_000_000
_MOST_SAMPLES = 500
"""Of one file."""


def example_script(inputs: GraphInputs, target: Target, file_name: str) -> str:
    stand_ins = {
        example.answer: target.answer,
        encoding.as_unicode: example.as_unicode,
        errors.require: example.require,
    }
    return link(inputs.groups[0].front.example, stand_ins, {"model.onnx": file_name})


def check_script(source: str, file_name: str, inputs: GraphInputs, files: Iterable[str], settings: Settings) -> int:
    """That the script makes the same inputs of each file as `predict` does. Returns how many samples were compared."""
    first, compared = inputs.groups[0].front, 0
    with TemporaryDirectory(prefix="farshore-") as scratch:
        model = Path(scratch, file_name)
        for ending, beside in inputs.beside.items():
            shutil.copyfile(beside, model.with_suffix(ending))
        script: dict[str, Any] = {"__name__": "example", "__file__": str(model)}
        script["UsageError"] = UsageError  # Until the script defines its own.
        exec(compile(source, "the example script", "exec"), script)
        invented = [str(first.invent_file(Path(scratch)))] if first.invent_file else []
        known = (path for path in files if suffix(path) in first.suffixes and os.path.isfile(path))
        layout = layout_of(inputs.modality)  # A list of files, or a table of many recordings, is not for the script.
        known = (path for path in known if first.batched or layout.is_sample_file(path, settings))
        readable = islice((path for path in known if os.path.getsize(path) <= _MOST_BYTES), _MOST_FILES)
        for path, index in _as_predicted([*invented, *readable], inputs.modality, settings):
            for group, about in zip(inputs.groups, example.groups(inputs.about), strict=True):
                count = _compare(script, about | example.reading(settings), group.front, path, index)
            compared += count
    return compared


def _as_predicted(paths: Sequence[str], modality: str, settings: Settings) -> Iterator[tuple[str, Index]]:
    """Without the files that `predict` refuses."""
    for path in paths:
        try:
            index = read_inputs([Path(path)], modality, settings)
        except UsageError:
            continue
        if len(index) and not any(problem.fatal for problem in index.problems):
            yield path, index


def _compare(script: dict[str, Any], about: dict[str, Any], front: ExportInput, path: str, index: Index) -> int:
    rows = np.random.default_rng(0).permutation(len(index))[: _MOST_SAMPLES if front.batched else _MOST_FILES]
    batches = [rows] if front.batched else rows[:, None]
    try:
        expected = [front.feeds(index.take(batch)) for batch in batches]
    except UsageError:
        return 0
    try:
        samples = script["read"](path, about)
        cause = f"it finds {len(samples):,} samples, not {len(index):,}" if len(samples) != len(index) else ""
        for batch, wanted in zip(batches, expected, strict=True):
            cause = cause or _difference(script["prepare"]([samples[row] for row in batch], about), wanted)
    except script["UsageError"]:  # Its user would hear why, as of a table that lists other files.
        return 0
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
    if cause:
        raise TrainingError(
            f"The example script does not read {os.path.basename(path)} as `predict` does ({cause}). "
            "Nothing was written. Check on other files with --samples, and report this."
        )
    return len(rows)


def _difference(found: Feeds, wanted: Feeds) -> str:
    for name, values in wanted.items():
        same = found[name].shape == values.shape and (
            np.allclose(found[name], values, 4 * np.finfo(values.dtype).eps, 1e-6, equal_nan=True)
            if values.dtype.kind == "f"
            else np.array_equal(found[name], values)
        )
        if not same:
            return f"the input `{name}` differs"
    return ""
