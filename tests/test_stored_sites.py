"""Stored runs that could be audited or updated still can."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import farshore

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("name", ["1/run-table", "2/run-ensemble", "2/run-updated"])
def test_a_stored_run_is_audited_and_adapted(name, tmp_path):
    run = farshore.load(shutil.copytree(FORMATS / name, tmp_path / "run"))
    assert run.audit(FORMATS / "data.csv")["sites"]["t"]["verdict"] in ("no-warning", "uncertain", "fails")
    assert (
        run.evaluate(FORMATS / "data.csv", "t", adapt="auto")["test_mean"]
        >= run.evaluate(FORMATS / "data.csv", "t")["test_mean"] - 0.1
    )


@pytest.mark.parametrize("name", ["2/run-ensemble", "2/run-updated"])
def test_a_stored_run_learns_labels_that_changed_their_meaning(name, tmp_path):
    run, table = farshore.load(shutil.copytree(FORMATS / name, tmp_path / "run")), pd.read_csv(FORMATS / "data.csv")
    turned = dict(zip(run.classes, [*run.classes[1:], run.classes[0]], strict=True))
    table = table.assign(id=[f"n{row}" for row in table.index], label=table["label"].map(turned))
    labels = table[["id", "label"]].rename(columns={"id": "input"})
    new = run.update(labels, unlabeled=table, id_column="id", out=tmp_path / "new")
    before, after = ((each.predict(table).labels == table["label"]).mean() for each in (run, new))
    assert before < 0.3 and after > 0.7
