"""A page without samples, the same page with them, and `strip`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from runs import cli
from target_data import text_of

import farshore
from farshore.data.index import Index
from farshore.report import embedding
from farshore.report.page import Page
from farshore.report.privacy import describe_skipped, without_samples
from farshore.settings import Settings

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    monkeypatch.setattr(Page, "chart", lambda *_: None)
    monkeypatch.setattr(embedding, "_tsne", lambda features, _: np.resize(features, (len(features), 2)).tolist())


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("modality", ["image", "segmentation"])
def test_samples_are_drawn_on_request_and_outside_the_run(capsys, toy, tmp_path, modality):
    settings = toy(modality) | {"report": True, "test": "t", "epochs": 2, "method": "erm", "curves": True}
    settings["data"] = shutil.copytree(settings["data"], tmp_path / "data")
    run, page = farshore.train(**settings, figures="all", out=tmp_path / "run").path, tmp_path / "samples.html"
    assert "farshore report RUN --samples" in text_of(run) and "<img" not in (run / "report.html").read_text()
    assert not any((run / name).exists() for name in ("analysis/images", "analysis/snapshots", "checkpoint"))
    before, moved = files_of(run), settings["data"].rename(tmp_path / "moved")
    assert "--data" in cli(capsys, "report", run, "--samples", "--out", page).err
    assert cli(capsys, "report", run, "--samples", "--out", page, "--data", moved).code == 0
    assert "<img" in page.read_text() and "keeps no samples" not in page.read_text()
    assert "could not" not in page.read_text()
    for words in (["--samples"], ["--samples", "--out", run / "a.html"], ["--samples", "--out", tmp_path / "a.csv"]):
        assert cli(capsys, "report", run, *words).code == 2
    assert files_of(run) == before and not (tmp_path / "figures").exists()


def test_a_study_gets_its_samples_too(capsys, toy, tmp_path):
    settings = {key: toy("image")[key] for key in ("data", "backbone", "image_size")}
    study = farshore.compare(**settings, tasks=["a:t"], methods="erm,mad", seeds=1, epochs=1, out=tmp_path / "study")
    assert "<img" not in (study.path / "report.html").read_text()
    assert cli(capsys, "report", study.path, "--samples", "--out", tmp_path / "a.html").code == 0
    assert "<img" in (tmp_path / "a.html").read_text()


def test_a_dot_on_the_map_is_the_centre_of_five_samples_or_more():
    points = np.random.default_rng(0).normal(size=(44, 2)) + np.repeat([[0, 0], [50, 0], [0, 50]], [30, 10, 4], 0)
    labels, values = ["a"] * 30 + ["b"] * 10 + ["rare"] * 4, [None] * 6 + [1.0] * 38
    whole = {"maps": [{"stage": "s", "points": points.tolist()}], "domains": labels, "values": values}
    groups = without_samples("tsne", whole)["maps"][0]["groups"]
    assert groups["domains"]["labels"].count("b") == 2 and 4 <= groups["domains"]["labels"].count("a") <= 6
    assert "rare" not in groups["domains"]["labels"] and set(groups["values"]["labels"]) == {1.0}
    assert not {tuple(each) for each in points.round(3)} & {tuple(each) for each in groups["domains"]["points"]}


def test_a_skipped_row_is_named_without_its_cells():
    data = Index("table", *[pd.DataFrame({"name": ["kim@example.org", "lee@example.org"]})] * 2)
    skipped = [{"where": "lee@example.org", "what": "The row's age is 'born 1931', which is no number."}]
    found = describe_skipped(skipped, data, Settings(id_column="mail"))
    assert found == [{"where": "row 2", "what": "The row's age is '…', which is no number."}]


@pytest.mark.parametrize("name", ["1/run-table", "1/run-image", "1/run-text", "2/run-ensemble", "2/run-updated"])
def test_a_stripped_run_answers_as_before(capsys, tmp_path, name):
    old, new = shutil.copytree(FORMATS / name, tmp_path / "old"), tmp_path / "new"
    before, inputs = files_of(old), FORMATS / json.loads((old / "expected.json").read_text())["input"]
    said = cli(capsys, "strip", old, "--out", new, "--json").json
    np.testing.assert_array_equal(*(farshore.load(each).predict(inputs).answers for each in (old, new)))
    names = {path.name for path in files_of(new)}
    assert not names & {"samples.safetensors", "mistakes.json", "errors.json", "gradcam.json", "expected.json"}
    assert not any(each.endswith(".png") for each in names) and files_of(old) == before
    assert ("summary.safetensors" in names) == (old / "preprocess" / "samples.safetensors").exists()
    assert any("quantiles" in each for each in said["left"]) == (old / "preprocess" / "table.json").exists()
    assert cli(capsys, "strip", new, "--out", tmp_path / "again", "--json").json == {
        "removed": [],
        "left": said["left"],
    }
    assert any("features of the 6 samples" in each for each in said["left"]) == ("updated" in name)
    assert ("It keeps no sample" in (new / "README.md").read_text()) == (not said["left"])
    assert cli(capsys, "strip", old, "--out", new).code == 2
