"""Runs and studies that a release stored open in every later one."""

import json
import shutil
from pathlib import Path

import pytest
from runs import cli

import farshore

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("stored", sorted(FORMATS.glob("*/run-*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_opens_whole(capsys, tmp_path, stored):
    folder = shutil.copytree(stored, tmp_path / "run")
    run, expected = farshore.load(folder), json.loads((stored / "expected.json").read_text())
    assert run.metrics.items() >= json.loads((stored / "metrics.json").read_text()).items()
    result = run.predict(FORMATS / expected["input"])
    if "masks" in expected:
        assert (result.masks[0] == expected["masks"][0]).mean() > 0.99
    elif "values" in expected:
        found = zip(result.values, result.low, result.high, strict=True)
        assert list(map(list, found)) == [pytest.approx(row, abs=1e-3) for row in expected["values"]]
    else:
        assert result.probabilities.tolist() == [pytest.approx(row, abs=1e-3) for row in expected["probabilities"]]
    shown = "What the update changed" if "update" in run.metrics else "<img"
    assert cli(capsys, "report", folder).code == 0 and shown in (folder / "report.html").read_text()


@pytest.mark.parametrize("stored", sorted(FORMATS.glob("*/study")), ids=lambda path: path.parent.name)
def test_a_stored_study_opens_and_takes_no_new_runs(capsys, tmp_path, stored):
    folder, before = shutil.copytree(stored, tmp_path / "study"), json.loads((stored / "metrics.json").read_text())
    assert cli(capsys, "report", folder).code == 0 and "mad" in (folder / "report.html").read_text()
    for run in before["runs"]:
        assert farshore.load(folder / run["path"]).evaluate(FORMATS / "data.csv", "t")["test"] == run["test"]
    command = (stored.parent / "study-command.txt").read_text().split()
    assert (
        cli(capsys, "compare", FORMATS / "data.csv", *command, "--out", folder, "--json").json["runs"] == before["runs"]
    )
    refused = cli(capsys, "compare", FORMATS / "data.csv", *command, "--seeds", 3, "--out", folder)
    assert refused.code == 2 and "earlier release" in refused.err
    assert (folder / "metrics.json").read_bytes() == (stored / "metrics.json").read_bytes()
