"""Checks each method and data type on a GPU, and times ResNet-18 there against the plain loop of baselines.py."""

import json
import math
import sys
import tempfile
import traceback
from pathlib import Path

import torch
from common import FARSHORE, hardware, measure, parser
from speed import BASELINES, TRAINING

import farshore
from farshore.learners.resolve import nameable
from farshore.methods.cards import card
from farshore.runner.execute import execute
from farshore.testing.toy_runs import isolated, toy_settings, toy_workspace


def check(name: str, modality: str, device: str) -> None:
    """A toy run must end with a score, and its stored model must answer alike on the device and on the CPU."""
    workspace = toy_workspace(modality)
    with tempfile.TemporaryDirectory() as out, isolated():
        execute(workspace, toy_settings(name, modality, {"device": device}), Path(out))
        there, here = (farshore.load(out, device=each) for each in (device, "cpu"))
        assert math.isfinite(there.metrics["test_mean"])
        first, second = (each._model.read(workspace.index.of("t")).outputs[0] for each in (there, here))
        torch.testing.assert_close(first.cpu(), second, atol=0.05, rtol=0.05)


def training(photos: Path, device: str, epochs: int) -> str:
    plain = 1 / min(float(measure(*BASELINES, "train", photos, epochs, each, device).output) for each in (2, 8))
    with tempfile.TemporaryDirectory() as out:
        run = measure(*FARSHORE, "train", photos, *TRAINING, "--epochs", epochs, "--device", device, "--out", out)
    ours = json.loads(run.output)["train_samples_per_second"]
    return f"ResNet-18: {ours:.0f} images/s against {plain:.0f}: {ours / plain:.2f}x"


def main() -> None:
    options, methods = parser(__doc__), nameable()
    options.add_argument("--device", choices=["cuda", "mps", "cpu"], default="cuda")
    options.add_argument("--only", nargs="+", choices=methods, default=list(methods))
    options.add_argument("--epochs", type=int, default=10, help="of the timing; 0 leaves it out")
    given, failed = options.parse_args(), []
    if given.device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device. Choose another --device.")
    print(hardware(), torch.cuda.get_device_name() if given.device == "cuda" else given.device, sep="; ")
    pairs = [(name, modality) for name in given.only for modality in card(methods[name])["modalities"]]
    for name, modality in pairs:
        try:
            check(name, modality, given.device)
        except Exception:
            traceback.print_exc()
            failed.append(f"{name} on {modality}")
    print(f"{len(pairs) - len(failed)} of {len(pairs)} pairs of a method and a data type pass.", flush=True)
    if given.epochs:
        print(training(given.data / "pacs" / "photo", given.device, given.epochs))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
