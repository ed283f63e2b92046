import csv
import json
import shutil
import subprocess
import sys

import pytest
import tiny_runs
from runs import cli

QUICK = ["--backbone", "convnet", "--image-size", "16", "--epochs", "2", "--set", "report=false"]


@pytest.fixture
def data(toy, tmp_path):
    return shutil.copytree(toy("image")["data"], tmp_path / "data")


def test_train_evaluate_predict(capsys, data, tmp_path):
    run = tmp_path / "run"
    words = ["--labeled", "a", "--unlabeled", "u,v", "--method", "mad+dsbf", "--set", "mad.heads=2", "--seed", "3"]
    trained = cli(capsys, "train", data, *words, *QUICK, "--out", run, "--json")
    metrics = trained.json
    assert trained.code == 0 and "<domain>/<class>" in trained.err
    assert metrics == json.loads((run / "metrics.json").read_text())
    assert (metrics["method"], metrics["metric"], metrics["seed"]) == ("mad+dsbf", "accuracy", 3)
    assert metrics["samples"] == {"train": 17, "validation": 3, "unlabeled": 14, "test": 16}
    assert metrics["test_mean"] == (metrics["test"]["b"] + metrics["test"]["t"]) / 2
    assert cli(capsys, "evaluate", run, data, "--json").json["test"] == metrics["test"]
    table = cli(capsys, "evaluate", run, data, "--test", "t").out
    assert all(word in table for word in ("balanced accuracy", "commonest answer", "recall", "cow"))

    files = sorted(data.glob("t/*/*.png"), reverse=True)
    assert cli(capsys, "predict", run, *files, "--out", tmp_path / "p.csv").code == 0
    header, *rows = csv.reader((tmp_path / "p.csv").read_text().splitlines())
    assert header == ["input", "label", "confidence"] and [row[0] for row in rows] == list(map(str, files))
    assert sum(row[1] == file.parent.name for row, file in zip(rows, files, strict=True)) / 6 == metrics["test"]["t"]


def test_without_a_test_domain_it_says_so(capsys, data, tmp_path):
    assert "Transfer was not measured" in cli(capsys, "train", data / "a", *QUICK, "--out", tmp_path / "run").out


def test_unreadable_images_are_all_named_or_skipped(capsys, data, tmp_path):
    bad = [next(data.glob(f"{domain}/ant/*.png")) for domain in "aut"]
    for path, size in zip(bad, (0, 200, 400), strict=True):
        path.write_bytes(path.read_bytes()[:size])
    names = {str(path.relative_to(data)) for path in bad}
    train = ["train", data, "--labeled", "a", "--unlabeled", "u", *QUICK, "--out", tmp_path / "run", "--json"]
    refused = cli(capsys, *train)
    assert refused.code == 2 and not refused.out and not (tmp_path / "run").exists()
    assert all(name in refused.err for name in names) and "--skip-bad" in refused.err
    checked = cli(capsys, "check", data, "--json")
    assert checked.code == 2 and {each["where"] for each in checked.json["problems"] if each["fatal"]} == names
    assert {each["where"] for each in cli(capsys, *train, "--skip-bad").json["skipped"]} == names


def test_check_counts_classes_and_finds_a_leak(capsys, data):
    shutil.copy(next(data.glob("a/ant/*.png")), data / "t" / "ant" / "leak.png")
    result = cli(capsys, "check", data, "--json")
    found = result.json
    assert (result.code, found["modality"], found["classes"]) == (0, "image", ["ant", "bee", "cow"])
    assert found["domains"]["t"] == {"samples": 7, "labeled": 7, "classes": {"ant": 4, "cow": 3}}
    assert "leak.png" in json.dumps(found["problems"])
    assert ["bee", "7", "5", "-", "4", "2"] in [line.split() for line in cli(capsys, "check", data).out.splitlines()]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--labeled", "aa"], "Did you mean 'a'"),
        (["--labeled", "a", "--set", "lr"], "--set takes NAME=VALUE"),
        (["--labeled", "a", "--set", "lr=fast"], "'fast' for lr"),
        (["--labeled", "a", "--tune", "most"], "--tune"),
        (["--labeled", "a", "--domain", "x=/absent"], "/absent"),
        (["--labeled", "a", "--colour"], "--colour"),
        ([], "--labeled"),
    ],
)
def test_bad_options_exit_2(capsys, data, tmp_path, words, named):
    result = cli(capsys, "train", data, *QUICK, *words, "--out", tmp_path / "run")
    assert result.code == 2 and named in result.err and not result.out


def test_a_folder_that_is_no_run(capsys, data, tmp_path):
    result = cli(capsys, "predict", data, data / "t", "--out", tmp_path / "p.csv")
    assert result.code == 2 and f"{data} is not a run" in result.err


def test_methods(capsys):
    cards = {card["name"]: card for card in cli(capsys, "methods", "--json").json["methods"]}
    assert cards["dsbf"]["needs_unlabeled"] and not cards["mad"]["needs_unlabeled"]
    assert "segmentation" in cards["mad"]["modalities"] and cards["augmix"]["modalities"] == ["image"]
    assert "mad.heads=5" in cli(capsys, "methods", "mad").out


def test_help_imports_nothing_heavy():
    heavy = "{'torch', 'numpy', 'pandas', 'pydantic'}"
    subprocess.run(
        [sys.executable, "-c", f"import sys, farshore.cli; assert not {heavy} & set(sys.modules)"], check=True
    )


def test_predicting_on_a_transformer_imports_no_library_of_models(tmp_path):
    """As a process, which also shows that its quick exit loses no output."""
    image, unwanted = next(tiny_runs.data("image").rglob("*.png")), {"scipy", "sklearn", "timm", "transformers"}
    words = ["predict", tiny_runs.run("frozen-vit").path, image, "--out", tmp_path / "p.csv"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "farshore", *words], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torch" in imported and not imported & (unwanted | {"torchvision", "farshore.sites", "farshore.training"})
    assert "Wrote 1 predictions" in done.stdout and len((tmp_path / "p.csv").read_text().splitlines()) == 2
