"""Numbers, tags, linear and tree heads, and several models in one graph."""

import json
import runpy
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from tiny_runs import data, run

import farshore
from farshore.predictors.ensemble import Ensemble
from farshore.predictors.stored import save_predictor
from farshore.storage.folder import RunFolder


def example(result, capsys, monkeypatch, *arguments):
    """What the example prints."""
    assert "farshore." not in (text := open(result["example"]).read()) and "torch" not in text  # noqa: SIM115
    capsys.readouterr()
    monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments)])
    runpy.run_path(result["example"], run_name="__main__")
    return pd.DataFrame(map(json.loads, capsys.readouterr().out.splitlines()))


def ensemble(folder, *runs):
    """Of these runs' models and the constant answer."""
    model = Ensemble([(weight, each._model) for weight, each in zip((0.4, 0.3, 0.2), runs, strict=False)])
    model.calibration, stored = runs[0]._model.calibration, RunFolder(folder)
    save_predictor(model, stored)
    stored.write_config(runs[0]._opened.config)
    stored.finish(runs[0].metrics)
    return farshore.load(folder, device="cpu")


def rows(folder, label):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(120, 2)), columns=["x", "y"]).assign(kind=list("pqr") * 40, domain="a")
    table.assign(label=label(table)).to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


def test_linear_and_tree_members_give_numbers_from_shared_columns(tmp_path, capsys, monkeypatch):
    table = rows(tmp_path, lambda table: 1e6 + 30 * table.x + 10 * (table.kind == "p"))
    settings = {"labeled": "a", "report": False, "keep": "nothing"}
    linear = farshore.train(table, method="linear", set={"table.scaling": "log"}, out=tmp_path / "a", **settings)
    trees = farshore.train(table, method="trees", set={"trees.kind": "boosted"}, out=tmp_path / "b", **settings)
    both = ensemble(tmp_path / "both", linear, trees)
    result, expected = both.export(tmp_path / "model.onnx", int8=True), both.predict(table)
    assert [each["name"] for each in result["inputs"] + result["outputs"]] == [
        *("numbers", "categories", "value", "low", "high")
    ]
    assert result["check"]["max_difference"] < 0.1 and result["int8"]["agreement"] > 0.9
    found = example(result, capsys, monkeypatch, table)
    gaps = np.abs(np.asarray(found) - np.stack([expected.values, expected.low, expected.high], 1))
    assert np.quantile(gaps, 0.98) < 1 and gaps.max() < 3  # The script runs the int8 graph; labels spread by 30.


def test_tags(tmp_path, capsys, monkeypatch):
    table = rows(tmp_path, lambda table: np.where(table.x > 0, "a;", "") + np.where(table.y > 0, "b", "none"))
    tags = farshore.train(
        table, labeled="a", method="linear", target_type="multilabel", report=False, out=tmp_path / "run"
    )
    result, expected = tags.export(tmp_path / "model.onnx"), tags.predict(table)
    found = example(result, capsys, monkeypatch, table)
    assert found.label.tolist() == expected.labels and ["a", "b"] in expected.labels
    np.testing.assert_allclose(found.confidence, expected.confidences, atol=1e-3)


def test_images_of_two_sizes_share_one_input(tmp_path, capsys, monkeypatch):
    settings = {"labeled": "a", "backbone": "convnet", "epochs": 1, "report": False, "keep": "nothing"}
    larger = farshore.train(data("image"), image_size=24, out=tmp_path / "a", **settings)
    both, files = ensemble(tmp_path / "both", run("convnet"), larger), sorted(data("image").glob("t/*/*.png"))
    result = both.export(tmp_path / "model.onnx")
    assert [each["name"] for each in result["inputs"]] == ["images"]
    found = example(result, capsys, monkeypatch, *files)
    np.testing.assert_allclose(found.confidence, both.predict(files).confidences, atol=2e-3)


def test_texts_have_a_second_tokenizer_and_skip_members_that_cannot_read_them(tmp_path, capsys, monkeypatch):
    other = farshore.load(run("encoder").path, device="cpu")
    reader = other._model.modality.reader
    reader._prepare(reader.tokenizer, reader.prefix, limit=9)
    three = ensemble(tmp_path / "three", run("words"), run("encoder"), other)
    result = three.export(tmp_path / "model.onnx")
    onnx.checker.check_model(result["file"])
    names = ["terms", "input_ids", "attention_mask", "input_ids_2", "attention_mask_2", "readable"]
    assert [each["name"] for each in result["inputs"]] == names
    assert result["beside"] == [str(tmp_path / f"model.tokenizer{suffix}.json") for suffix in ("", "_2")]
    texts = ["w1 W2, w2 w3 w20", "w13", "w1 123 456 789 1234 5678 91011 77 88 99 55", "नमस्ते दुनिया"]
    judged = []
    monkeypatch.setattr(
        Ensemble, "readable", lambda *both, own=Ensemble.readable: judged.append(own(*both)) or judged[0]
    )
    expected = three.predict(texts)
    assert any(len(row.unique()) == 2 for row in judged[0])
    np.testing.assert_allclose(example(result, capsys, monkeypatch, *texts).confidence, expected.confidences, atol=1e-3)

    session, script = onnxruntime.InferenceSession(result["file"]), runpy.run_path(result["example"])
    about = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    (feeds,) = script["batches"]("", about, lambda *_: texts, script["prepare"], len(texts), None)
    judged[0] = torch.ones_like(judged[0])
    assert session.run(None, feeds)[0] == pytest.approx(three.predict(texts).probabilities, abs=1e-3)
