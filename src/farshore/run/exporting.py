"""`Run.export`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from farshore.data.read import read_inputs
from farshore.errors import UsageError, listing
from farshore.inference.export.samples import Samples, few, raw_files, validation_samples
from farshore.inference.outputs import check_out
from farshore.predictors.stored import load_predictor
from farshore.run.opened import OpenRun


def export_model(
    run: OpenRun, out: str | os.PathLike[str], int8: bool, samples: Any, reading: dict[str, Any]
) -> dict[str, Any]:
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not find_spec(name)]:
        raise UsageError(f"Export needs {listing(missing)}. Install them with: pip install {' '.join(missing)}")
    out, settings = Path(out), run.reading(reading)
    check_out(out, run.folder, "an ONNX file")
    if out.suffix.lower() != ".onnx":
        raise UsageError(f"--out {out} does not end in .onnx. Give a name such as model.onnx.")
    from farshore.inference.export.ship import export

    model = run.model if run.model.device.type == "cpu" else load_predictor(run.folder, "cpu", run.backbone)
    if samples is None:
        real, origin = validation_samples(run.config), "the validation data"
        samples = [run.config.data, *run.config.settings.domains.values()]
    else:
        samples = samples if isinstance(samples, list | tuple) else [samples]
        real, origin = read_inputs(samples, model.modality.name, settings), "the given samples"
    real = None if real is None else run.usable(few(real), settings)
    return export(model, run.folder, out, Samples(real, origin, raw_files(samples, real)), settings, int8)
