import csv
import shutil

import numpy as np
import pandas as pd
import pytest
import tiny_runs
import torch
from runs import cli
from site_data import accuracy, filled, rows, trained, write

import farshore
from farshore.data.read import read_inputs
from farshore.errors import UsageError
from farshore.nn.correction import Corrected
from farshore.predictors.ensemble import Ensemble
from farshore.predictors.stored import save_predictor
from farshore.sites import refit
from farshore.sites.kept import keep
from farshore.storage.folder import RunFolder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def suggested(run, table, folder, column="label", **options):
    run.suggest(write(folder / "site.csv", table), out=folder / "labels.csv", **options)
    return filled(folder / "labels.csv", table, column)


def test_the_journey_from_another_working_folder(tmp_path, capsys, monkeypatch):
    run, site = trained(report=True), rows(200, 1, moved=True, classes=4)
    before = contents(run.path)
    monkeypatch.chdir(write(tmp_path / "new" / "site.csv", site).parent)
    assert cli(capsys, "suggest", run.path, "site.csv", "--out", "../to_label.csv").code == 0
    monkeypatch.chdir(tmp_path)
    picked = pd.read_csv("to_label.csv")
    assert list(picked) == ["input", "label", "prediction", "purpose"]
    assert picked["input"].nunique() == 20 and picked["label"].isna().all()
    metrics = cli(capsys, "update", run.path, "--labels", filled("to_label.csv", site), "--out", "b", "--json").json
    new, found = farshore.load("b"), metrics["update"]
    assert (tmp_path / "b" / "checksums.json").is_file()
    assert contents(run.path) == before and metrics["parent"] == str(run.path) and metrics["test"] == {}
    assert new.classes == [*run.classes, "007"] and found["new_classes"] == ["007"]
    fresh = rows(200, 2, moved=True, classes=4)
    assert accuracy(run, fresh) < 0.6 and accuracy(new, fresh) > 0.9
    assert found["gain"] == found["site"]["after"] - found["site"]["before"] > 0.3
    assert found["old_domain"]["before"] == run.metrics["validation"]
    assert found["cost"] == pytest.approx(run.metrics["validation"] - accuracy(new, rows(300, 3)), abs=0.08)
    assert new.export("b.onnx", samples=fresh)["check"]["max_difference"] < 1e-3
    assert "not be drawn" not in (tmp_path / "b" / "report.html").read_text()
    assert new.audit({"site": fresh}, out="audit")["sites"]["site"]["verdict"] != "fails"
    assert new.audit(domains={"site": "new/site.csv"}, labels="to_label.csv")["sites"]["site"]["labeled"] == 0

    new.suggest("new/site.csv", count=10, out="more.csv")
    assert not set(pd.read_csv("more.csv")["input"]) & set(picked["input"])
    result = cli(capsys, "update", "b", "--labels", filled("more.csv", site), "--unlabeled", "new", "--out", "c")
    newest = farshore.load("c")
    assert "cross-validated" in result.out and accuracy(newest, fresh) > 0.9
    assert [newest.metrics["update"][key] for key in ("labeled", "earlier_labeled", "unlabeled")] == [10, 20, 170]


def ensemble(label, folder):
    """Of a linear model and trees, with a share for the constant answer."""
    first, second = trained("linear", label), trained("trees", label)
    model, folder = (
        Ensemble([(0.5, first._model), (0.3, second._model)]),
        RunFolder(shutil.copytree(first.path, folder)),
    )
    model.calibration = first._model.calibration
    save_predictor(model, folder)
    index = read_inputs([table := rows(300, 0)], "table", model.settings)
    index.meta["label"] = table[label].astype("str").array
    keep(model, index.take(slice(240)), index.take(slice(240, None)), model.settings, folder, under_shifts=True)
    folder.finish(first.metrics)
    return farshore.load(folder.path)


@pytest.mark.parametrize("label", ["label", "size"])
@pytest.mark.parametrize("method", ["erm", "trees", "ensemble"])
def test_every_kind_of_model_learns_and_keeps_the_old_domain(method, label, tmp_path):
    settings = {"epochs": 30} if method == "erm" else {}
    run = ensemble(label, tmp_path / "a") if method == "ensemble" else trained(method, label, **settings)
    new = run.update(suggested(run, rows(200, 1, moved=True), tmp_path, label), out=tmp_path / "b")
    site, home = rows(200, 2, moved=True), rows(200, 3)
    if label == "label":
        assert accuracy(new, site) > max(accuracy(run, site) + 0.15, 0.85) and accuracy(new, home) > 0.9
        return
    before, after = (np.abs(each.predict(site).values - site["size"]).mean() for each in (run, new))
    found = new.predict(site)
    assert after < 0.7 * before and np.mean((found.low < site["size"]) & (site["size"] < found.high)) > 0.7


def test_a_candidate_fit_equals_ridge_regression_on_both_domains(monkeypatch):
    monkeypatch.setattr(refit, "_RADIAL_WEIGHTS", (0.0,))
    generator = torch.Generator().manual_seed(0)
    old, new = torch.randn(60, 5, generator=generator), torch.randn(9, 5, generator=generator)
    old_y, new_y = torch.eye(3).repeat(20, 1), torch.eye(3).repeat(3, 1)
    fitting = refit.Refit(Corrected(torch.nn.Linear(5, 3), 5, 3, 0, 9, True), old, old_y, None)
    with torch.no_grad():
        fit, _ = next(fitting._candidates(new, new_y, new.mean(0)))
    old, new, each = old - old.mean(0), new - new.mean(0), 1 / refit._LABELS_WORTH_A_DOMAIN
    covariance = old.T @ old / 60
    penalty = refit._PENALTIES[0] * covariance.trace() / 5 * torch.eye(5)
    expected = torch.linalg.solve(covariance + each * new.T @ new + penalty, old.T @ old_y / 60 + each * new.T @ new_y)
    torch.testing.assert_close(fit.weight, expected.T, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", ["frozen-vit", "dson", "encoder", "sparse", "points"])
def test_other_data_types(kind, tmp_path):
    run, data = tiny_runs.run(kind), tiny_runs.data(tiny_runs.KINDS[kind][0])
    source = data if data.is_file() else next(data.glob("t*"))
    picked = run.suggest(source, count=6, out=tmp_path / "s.csv").assign(label=["new", "", *run.classes[:2] * 2])
    new = run.update(picked, out=tmp_path / "b", unlabeled=source)
    assert new.metrics["update"]["labeled"] == 5
    assert new.predict(source, unfamiliar=True).probabilities.shape[1] == len(run.classes) + 1
    found = run.audit(data, labels=picked, out=tmp_path / "audit")["sites"]
    assert sum(site["labeled"] for site in found.values()) >= 1
    assert "not be drawn" not in (tmp_path / "audit" / "report.html").read_text()


@pytest.mark.parametrize("label", ["label", "size"])
def test_labels_survive_a_spreadsheet(label, tmp_path):
    run, site = trained("linear", label), rows(80, 1, moved=True, classes=4)
    path = suggested(run, site, tmp_path / "São Paulo; 2", label)
    expected = run.update(path, out=tmp_path / "plain").predict(site).answers
    table = pd.read_csv(path, dtype=str).rename(columns=str.title)[["Purpose", "Label", "Input"]]
    table["Label"] = table["Label"].replace({"ant": " ANT", "=bee": "'=bee", "007": "7"}).str.replace(".", ",")
    with (tmp_path / "saved.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["My labels", "", ""], table.columns, *table.to_numpy(), [""] * 3])
    table.to_excel(tmp_path / "saved.xlsx", index=False)
    for name in "saved.csv", "saved.xlsx":
        found = run.update(tmp_path / name, out=tmp_path / f"from-{name}").predict(site).answers
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_inputs_given_in_python_or_by_id_are_found_among_the_unlabeled(tmp_path):
    site = rows(60, 1, moved=True).assign(id=[f"n{number}" for number in range(60)])
    labels = site[["id", "label"]][:15].rename(columns={"id": "input"})
    with pytest.raises(UsageError, match=r"15 inputs .* lead to no sample: n0"):
        trained().update(labels, out=tmp_path / "b")
    assert accuracy(trained().update(labels, unlabeled=site, id_column="id", out=tmp_path / "b"), site) > 0.9
    assert trained().audit({"s": site}, labels=labels, id_column="id")["sites"]["s"]["labeled"] == 15


def test_one_label_is_enough_to_run(tmp_path):
    labels = suggested(trained(), rows(30, 1), tmp_path, count=1)
    assert accuracy(trained().update(labels, out=tmp_path / "b"), rows(90, 2)) > 0.9


def test_refusals_name_the_cause_and_lose_nothing(tmp_path):
    run, path = trained(), suggested(trained(), rows(30, 1), tmp_path, count=4)
    table = pd.read_csv(path)
    for labels, out, message in (
        (table.assign(label=""), tmp_path / "b", "no label yet"),
        (table.drop(columns="input"), tmp_path / "b", "needs the columns input and label"),
        (pd.concat([table, table.assign(label="other")]), tmp_path / "b", "different labels"),
        (table.assign(input=table["input"] + "00"), tmp_path / "b", "lead to no sample"),
        (table, run.path, "Choose a new folder"),
    ):
        with pytest.raises(UsageError, match=message):
            run.update(labels, out=out)
    with pytest.raises(UsageError, match="no numbers"):
        trained("linear", "size").update(table, out=tmp_path / "b")
    assert not (tmp_path / "b").exists()
    for options, message in (
        ({"out": path}, "would be lost"),
        ({"out": tmp_path / "site.csv"}, "one of the inputs"),
        ({"count": 0}, "--count"),
        ({"purpose": "learn"}, "Did you mean 'learning'"),
    ):
        with pytest.raises(UsageError, match=message):
            run.suggest(tmp_path / "site.csv", **options)
    assert len(run.suggest(tmp_path / "site.csv", count=99)) == 30
