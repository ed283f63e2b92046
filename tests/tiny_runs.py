"""Runs on the toy data sets, each trained once in a process, and the command line without a new process."""

import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest
import tiny_vision

import farshore
from farshore.cli import main
from farshore.testing.toys import write_backbone, write_data

_FOLDER = tempfile.TemporaryDirectory()
ROOT = Path(_FOLDER.name)
_SMALL = {"image_size": 16}
KINDS = {
    "convnet": ("image", {"backbone": "convnet", **_SMALL}),
    "frozen-vit": ("image", {"backbone": "hf-dinov2", "tune": "head", **_SMALL}),
    "frozen-resnet": ("image", {"backbone": "resnet", "tune": "head", **_SMALL}),
    "dson": ("image", {"backbone": "resnet", "tune": "last", "method": "dson", "labeled": "a,b", **_SMALL}),
    "segmentation": ("segmentation", {"backbone": "convnet", "set": {"segmentation.tile": 20}, **_SMALL}),
    "segmentation-vit": ("segmentation", {"backbone": "hf-dinov2", **_SMALL}),
    "deeplab": ("segmentation", {"backbone": "deeplabv2-resnet", **_SMALL}),
    "encoder": ("text", {"backbone": "bert", "tune": "head"}),
    "words": ("text", {"backbone": "mlp", "set": {"text.hidden": "16,8"}}),
    "sparse": ("sparse", {"set": {"sparse.weighting": "tfidf"}}),
    "table": ("table", {"epochs": 20}),
    "ocda": ("table", {"method": "ocda", "unlabeled": "u"}),
    "points": ("points", {"epochs": 15, "set": {"points.count": 16, "points.up": "y", "points.align": True}}),
}


@cache
def data(modality):
    return write_data(modality, ROOT / "data" / modality)


@cache
def _backbone(name):
    if name.startswith("deeplabv2-"):
        return f"deeplabv2-{_backbone(name.removeprefix('deeplabv2-'))}"
    if name in tiny_vision.KINDS:
        tiny_vision.save_model(name, ROOT / name)
    elif name in ("resnet", "bert"):
        write_backbone("text" if name == "bert" else "image", ROOT / name)
    else:
        return name
    return str(ROOT / name)


@cache
def run(kind):
    """Loaded from its folder."""
    modality, settings = KINDS[kind]
    settings = {"labeled": "a", "test": "t", "epochs": 3, "batch_size": 8, "report": False} | settings
    if "backbone" in settings:
        settings["backbone"] = _backbone(settings["backbone"])
    farshore.train(data(modality), out=ROOT / "runs" / kind, device="cpu", **settings)
    return farshore.load(ROOT / "runs" / kind, device="cpu")


def command(*words):
    """The exit code."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["farshore", *map(str, words)])
        patch.setattr("signal.signal", lambda *_: None)
        main()
    return stop.value.code
