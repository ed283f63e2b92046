"""Whole studies on tiny data."""

import json
import shutil
import signal

import pytest
import torch
import yaml
from runs import cli
from typer.testing import CliRunner

import farshore
from farshore.cli import app
from farshore.methods import erm
from farshore.runner import workspace
from farshore.storage.folder import RunFolder
from farshore.training.loop import Loop


@pytest.fixture
def small(toy, tmp_path):
    keywords = {"protocol": "single-source", "methods": "erm,mad", "seeds": 1, "test": "b,t", "epochs": 2}
    return toy("table") | keywords | {"out": tmp_path / "study"}


def counting(monkeypatch, owner, name, note=lambda *_: 1):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: (calls.append(note(*given)), original(*given))[1])
    return calls


def assert_same_weights(first, second):
    torch.testing.assert_close(RunFolder(first).read_weights(), RunFolder(second).read_weights(), rtol=0, atol=0)


def test_runs_share_checks_frozen_weights_and_first_stages(toy, tmp_path, monkeypatch, said):
    checks = counting(monkeypatch, workspace, "find_problems")
    stages = counting(monkeypatch, Loop, "_stage", lambda loop, _: (loop.job.settings.method, loop.run.stage_number))
    given, out = toy("image") | {"epochs": 2}, tmp_path / "study"
    asked = {"methods": "erm,dsbf", "tasks": ["a:t:u,b", "a:b:u,t"], "grid": {"dsbf.lambda": [0.3, 1]}, "seeds": 1}
    study = farshore.compare(**given, **asked, set={"dsbf.gamma": 0.5}, out=out)
    assert len(checks) == 4
    assert sorted(stages) == [("dsbf", 0), *[("dsbf", 1)] * 4, ("erm", 0)]
    assert not [line for line in said if "makes no use" in line or "no effect" in line]
    (frozen,) = (out / "shared" / "backbones").iterdir()
    assert [frozen.samefile(RunFolder(out / run["path"]).frozen) for run in study.metrics["runs"]] == [True] * 6
    assert not (out / "shared" / "stages").exists()

    run = study.metrics["runs"][-1]
    assert (run["variant"], run["task"], run["grid"]) == ("dsbf lambda=1", "a>b", {"dsbf.lambda": 1})
    roles = {"unlabeled": "u,t", "test": "b", "method": "dsbf"}
    lone = farshore.train(**given, **roles, set={"dsbf.lambda": 1, "dsbf.gamma": 0.5}, out=tmp_path / "lone")
    assert_same_weights(lone.path, out / run["path"])
    assert farshore.load(out / run["path"]).evaluate(given["data"], "b")["test"] == lone.metrics["test"] == run["test"]


def test_a_study_continues_and_grows_without_repeating_a_run(small, monkeypatch):
    fits = counting(monkeypatch, Loop, "fit")
    first = farshore.compare(**small)
    assert json.loads((first.path / "metrics.json").read_text()) == first.metrics
    assert yaml.safe_load((first.path / "study.yaml").read_text())["format"] == 3
    assert farshore.compare(**small).metrics == first.metrics
    assert len(fits) == 2
    grown = farshore.compare(**small | {"seeds": 2})
    assert (len(fits), grown.metrics["runs"][:2]) == (4, first.metrics["runs"])
    (first.path / "notes.txt").write_text("mine")
    farshore.compare(**small | {"methods": "erm", "epochs": 1}, overwrite=True)
    assert len(list((first.path / "runs").iterdir())) == 1
    assert (first.path / "notes.txt").read_text() == "mine"


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "/." not in str(path.relative_to(folder.parent)))
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize(("fault", "code"), [(lambda: 1 / 0, 1), (lambda: signal.raise_signal(signal.SIGTERM), 130)])
def test_the_old_study_is_whole_until_its_replacement_has_finished(capsys, small, monkeypatch, fault, code):
    out = farshore.compare(**small | {"methods": "erm", "seeds": 2}).path
    old, fit = files_of(out), Loop.fit
    words = ["compare", small["data"], "--protocol", "single-source", "--labeled", "a", "--methods", "erm,mad"]
    words += ["--seeds", 1, "--epochs", 1, "--set", "report=false", "--out", out]
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "fit", lambda loop: fault() if loop.job.settings.method == "mad" else fit(loop))
        assert cli(capsys, *words, "--overwrite").code == code
    assert len(old) > 10 and files_of(out) == old
    fits = counting(monkeypatch, Loop, "fit", lambda loop: loop.job.settings.method)
    metrics = cli(capsys, *words, "--json").json
    assert fits == ["mad"] and metrics == json.loads((out / "metrics.json").read_text())
    assert {f"runs/{path.name}" for path in (out / "runs").iterdir()} == {run["path"] for run in metrics["runs"]}
    assert not [path for path in out.glob(".*") if path.is_dir()]


def test_an_interrupted_study_resumes(small, monkeypatch, said):
    fit = Loop.fit

    def stop_at_mad(loop):
        if loop.job.settings.method == "mad":
            raise KeyboardInterrupt
        fit(loop)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "fit", stop_at_mad)
        farshore.compare(**small)
    assert not (small["out"] / "metrics.json").exists()
    assert [line for line in said if line.startswith("[1/2] erm, a, seed 0") and line.endswith(" left.")]
    fits = counting(monkeypatch, Loop, "fit", lambda loop: loop.job.settings.method)
    assert len(farshore.compare(**small).metrics["runs"]) == 2
    assert fits == ["mad"]


def test_changes_are_refused_with_the_difference(small, tmp_path):
    data = small["data"] = shutil.copy(small["data"], tmp_path / "data.csv")
    metrics = farshore.compare(**small).metrics
    for change, message in [
        ({"epochs": 1}, "epochs was 2 and is now 1"),
        ({"set": {"mad.heads": 2}}, "mad.heads was None and is now 2"),
        ({"methods": "erm"}, "no longer include mad"),
        ({"test": "b"}, "the task a was"),
    ]:
        with pytest.raises(farshore.UsageError, match=message):
            farshore.compare(**small | change)
    data.write_text(data.read_text().replace("t,ant", "t,cow", 1))
    with pytest.raises(farshore.UsageError, match="the data of t changed"):
        farshore.compare(**small)
    assert json.loads((small["out"] / "metrics.json").read_text()) == metrics


def test_a_folder_that_is_no_study_is_never_replaced(small):
    (small["out"] / "runs").mkdir(parents=True)
    with pytest.raises(farshore.UsageError, match="is not a study"):
        farshore.compare(**small, overwrite=True)


def test_a_failed_run_is_shown_and_tried_again(small, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(erm.ERM, "on_step_end", lambda *_: 1 / 0)
        metrics = farshore.compare(**small).metrics
    error = "ZeroDivisionError: division by zero"
    assert metrics["failures"] == [{"variant": "erm", "task": "a", "seed": 0, "error": error}]
    assert [run["method"] for run in metrics["runs"]] == ["mad"]
    assert "| erm | failed | failed |" in (small["out"] / "table.md").read_text()
    assert farshore.compare(**small).metrics["failures"] == []


def test_the_command_prints_json_and_leaves_a_report(small):
    words = ["compare", str(small["data"]), "--protocol", "leave-one-out", "--test", "t", "--methods", "erm,mad"]
    words += ["--grid", "mad.heads=1,2", "--seeds", "1", "--epochs", "1", "--out", str(small["out"])]
    metrics = json.loads(CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False).stdout)
    assert list(metrics["summary"]) == ["erm", "mad heads=1", "mad heads=2"]
    assert "mad heads=2" in (small["out"] / "report.html").read_text()
    assert "mad (selected)" in CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("words", "ray"),
    [
        ("data --out x", False),
        ("data --out x --ray", "local"),
        ("data --ray --out x", "local"),
        ("--ray data --out x", "local"),
        ("data --ray auto --out x", "auto"),
        ("data --out x --ray 127.0.0.1:6379", "127.0.0.1:6379"),
    ],
)
def test_the_address_after_ray_is_optional(monkeypatch, words, ray):
    def stop(data, **given):
        raise LookupError(str(data), given["ray"])

    monkeypatch.setattr("farshore.api.compare", stop)
    assert CliRunner().invoke(app, ["compare", *words.split()]).exception.args == ("data", ray)
