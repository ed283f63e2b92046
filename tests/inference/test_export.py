import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from tiny_runs import KINDS, ROOT, command, data, run

import farshore
from farshore.modalities.image.export import Pixels
from farshore.modalities.table.export import Cells

_ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys("torch farshore transformers pandas pyarrow charset_normalizer sklearn onnx".split()))
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def example(result, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", _ALONE, result["example"], *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def new_inputs(modality, folder):
    if modality == "image":
        files = sorted(data("image").glob("t/*/*.png"))[::2]
        image = Image.open(files[0])
        image.resize((150, 90)).save(folder / "large.jpg")
        image.resize((7, 11)).convert("LA").save(folder / "small.png")
        return [*files, folder / "large.jpg", folder / "small.png"]
    if modality == "text":
        return ["w1 W2, w2 w3 w20", "w13", "nothing known [SEP]", "w7 w8 " * 400]
    if modality == "table":
        (folder / "new.csv").write_text("kind,z,y,x\np,0,0,2\n Q ,2,,0\nnew,0,1e9,0\n,NA,1,inf\n?,0,2,0\n")
        return [folder / "new.csv"]
    if modality == "sparse":
        (folder / "new.svmlight").write_text("0 1:2 3:-1 999:4\n13:1\n1 5000:1\n")
        return [folder / "new.svmlight"]
    np.save(folder / "far.npy", np.random.default_rng(0).exponential(size=(500, 3)) * [1, 2, 3] + 5e6)
    return [*sorted(data("points").glob("t/*/*.npy"))[::3], folder / "far.npy"]


@pytest.mark.parametrize("kind", ["frozen-vit", "dson", "encoder", "words", "sparse", "ocda", "points"])
def test_the_example_alone_predicts_as_the_run_does(kind, tmp_path):
    result = run(kind).export(tmp_path / "made" / "it's.onnx")
    assert result["check"]["inputs"] == "generated inputs and the validation data"
    assert {1, 3} <= set(result["check"]["batch_sizes"])
    content = (tmp_path / "made" / "it's.onnx").read_bytes()
    assert b"site-packages" not in content and str(ROOT).encode() not in content
    onnx.checker.check_model(content)
    inputs = new_inputs(KINDS[kind][0], tmp_path)
    expected, found = run(kind).predict(inputs), example(result, *inputs)
    assert [each["label"] for each in found] == expected.labels
    np.testing.assert_allclose([each["confidence"] for each in found], expected.confidences, atol=2e-3)


@pytest.mark.parametrize("kind", ["segmentation", "segmentation-vit", "deeplab"])
def test_the_example_alone_segments_any_size(kind, tmp_path):
    result = run(kind).export(tmp_path / "model.onnx")
    assert result["inputs"][0]["shape"] == ["batch", "height", "width", 3]
    Image.open(next(data("segmentation").glob("t/images/*"))).resize((45, 32)).save(tmp_path / "new.png")
    example(result, tmp_path / "new.png", tmp_path / "mask.png")
    (expected,) = run(kind).predict(tmp_path / "new.png").masks
    assert (np.asarray(Image.open(tmp_path / "mask.png")) == expected).mean() > 0.995


def test_int8_reports_its_agreement_on_the_given_samples(tmp_path, capsys):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("xyz")).assign(kind="p")
    rows.to_csv(tmp_path / "new.csv", index=False)
    path, out = run("table").path, tmp_path / "small.onnx"
    capsys.readouterr()
    assert command("export", path, "--out", out, "--int8", "--samples", tmp_path / "new.csv", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert result["bytes"] == out.stat().st_size < result["int8"]["full_bytes"] / 2
    assert (result["int8"]["inputs"], result["int8"]["samples"]) == ("the given samples", 40)
    labels = np.array([each["label"] for each in example(result, tmp_path / "new.csv")])
    same = (labels == run("table").predict(rows).labels).mean()
    assert same > 0.9 and result["int8"]["agreement"] == pytest.approx(same, abs=0.051)
    metadata = onnxruntime.InferenceSession(out).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["ant", "bee", "cow"]
    about = json.loads(metadata["preprocessing"])
    assert (about["numbers"], about["categories"]) == (["x", "y", "z"], ["kind"])


def test_a_run_exports_without_its_data(tmp_path, capsys):
    config = shutil.copytree(run("sparse").path, tmp_path / "run") / "config.yaml"
    config.write_text(config.read_text().replace(str(data("sparse")), str(tmp_path / "gone")))
    assert command("export", tmp_path / "run", "--out", tmp_path / "model.onnx", "--int8") == 0
    printed = capsys.readouterr().out
    assert "on generated inputs, in batches of 1, 3" in printed and "32 samples (generated inputs)" in printed


def test_a_wrong_graph_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(Cells, "forward", lambda self, *parts: -self.expand(self.encoder(*parts)))
    (tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(farshore.TrainingError, match="does not give PyTorch's answers"):
        run("table").export(tmp_path / "model.onnx")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.onnx": "earlier"}


def test_bad_options_and_a_missing_extra_exit_with_2(tmp_path, monkeypatch, capsys):
    path = run("table").path
    for out, words in (tmp_path, "not a folder"), (data("table"), "end in .onnx"), (path / "config.yaml", "of the run"):
        assert command("export", path, "--out", out) == 2
        assert words in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert command("export", path, "--out", tmp_path / "model.onnx") == 2
    assert "pip install onnx" in capsys.readouterr().err


@pytest.mark.parametrize("size", [(227, 227), (40, 500), (224, 224), (1, 3)])
def test_the_graph_resizes_as_pillow_does(size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    expected = np.asarray(Image.fromarray(pixels).resize((224, 224), Image.Resampling.BICUBIC))
    found = (Pixels(224)(torch.from_numpy(pixels)[None]) * 255).round()[0].permute(1, 2, 0).numpy()
    assert np.abs(found - expected).max() <= 2 and (found != expected).mean() < 1e-3


def test_int8_convolutions_are_calibrated_on_other_samples_than_are_compared(tmp_path):
    result = run("convnet").export(tmp_path / "model.onnx", int8=True, samples=data("image"))
    assert (result["int8"]["calibration_samples"], result["int8"]["samples"]) == (12, 38)
    assert result["int8"]["agreement"] > 0.9 and result["bytes"] < result["int8"]["full_bytes"] / 2
