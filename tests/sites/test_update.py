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
from farshore.adapters import site_model
from farshore.adapters.geometry import Geometry
from farshore.adapters.summary import FeatureSummary
from farshore.data.read import read_inputs
from farshore.errors import UsageError
from farshore.predictors.ensemble import Ensemble
from farshore.predictors.stored import save_predictor
from farshore.sites.observations import observe
from farshore.sites.reference import DomainSummary, ReferenceSummary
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
    assert cli(capsys, "suggest", run.path, "site.csv", "--count", 30, "--out", "../to_label.csv").code == 0
    monkeypatch.chdir(tmp_path)
    picked, words = (
        pd.read_csv("to_label.csv"),
        ("update", run.path, "--labels", filled("to_label.csv", site), "--out", "b"),
    )
    assert "add --new-classes 007" in cli(capsys, *words).err
    metrics = cli(capsys, *words, "--new-classes", "007", "--json").json
    new, found = farshore.load("b"), metrics["update"]
    assert contents(run.path) == before and metrics["parent"] == str(run.path) and metrics["test"] == {}
    assert new.classes == [*run.classes, "007"] and found["new_classes"] == ["007"] and found["changed"]
    fresh = rows(200, 2, moved=True, classes=4)
    assert accuracy(run, fresh) < 0.6 and accuracy(new, fresh) > 0.9
    assert found["gain"] == found["site"]["after"] - found["site"]["before"] > 0.3
    assert found["old_domain"]["before"] == run.metrics["validation"]
    assert found["cost"] == pytest.approx(accuracy(run, rows(300, 3)) - accuracy(new, rows(300, 3)), abs=0.03)
    assert new.export("b.onnx", samples=fresh)["check"]["max_difference"] < 1e-3
    assert "not be drawn" not in (tmp_path / "b" / "report.html").read_text()
    assert new.audit({"site": fresh}, out="audit")["sites"]["site"]["verdict"] != "fails"
    assert new.audit(domains={"site": "new/site.csv"}, labels="to_label.csv")["sites"]["site"]["labeled"] == 0

    new.suggest("new/site.csv", count=10, out="more.csv")
    assert not set(pd.read_csv("more.csv")["input"]) & set(picked["input"])
    assert cli(capsys, "update", "b", "--labels", filled("more.csv", site), "--out", "c").code == 0
    newest = farshore.load("c")
    assert accuracy(newest, fresh) > 0.9
    assert [newest.metrics["update"][key] for key in ("labeled", "earlier_labeled", "unlabeled")] == [10, 30, 190]


def test_a_second_site_leaves_the_first_mended(tmp_path):
    def flipped(seed):
        table = rows(200, seed)
        return table.assign(**{name: 9 - table[name] for name in "pqrstuvw"})

    first = trained().update(suggested(trained(), rows(200, 1, moved=True), tmp_path / "1"), out=tmp_path / "b")
    second = first.update(suggested(first, flipped(2), tmp_path / "2"), out=tmp_path / "c")
    assert accuracy(first, flipped(3)) < 0.6
    found = [accuracy(second, each) for each in (flipped(3), rows(200, 4, moved=True), rows(200, 5))]
    assert min(found) > 0.9, found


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
    seen, targets = observe(model, index, "", labeled=True), model.target.encode(index.meta["label"])
    ReferenceSummary(
        DomainSummary.of(model.target, seen.features, model.target.as_matrix(targets), seen, targets)
    ).save(folder)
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
    assert after < 0.7 * before
    for table in site, home:
        found = new.predict(table)
        assert np.mean((found.low < table["size"]) & (table["size"] < found.high)) > 0.8


def test_tags_are_learned(tmp_path):
    def tagged(*arguments, **options):
        table = rows(*arguments, **options).drop(columns="size")
        return table.assign(label=table["label"].replace({"ant": "ant;small", "Çat": "none"}))

    run = farshore.train(
        tagged(300, 0).assign(domain="a"), method="linear", target_type="multilabel", report=False, out=tmp_path / "a"
    )
    new = run.update(suggested(run, tagged(200, 1, moved=True), tmp_path), out=tmp_path / "b")
    fresh = tagged(200, 2, moved=True)
    before, after = (
        np.mean([";".join(tags) or "none" for tags in each.predict(fresh).labels] == fresh["label"])
        for each in (run, new)
    )
    assert before < 0.7 and after > 0.9


def test_a_candidate_fit_equals_ridge_regression_on_both_domains(monkeypatch):
    monkeypatch.setattr(site_model, "_MOST_OF_ONE_SAMPLE", 1e9)
    generator = torch.Generator().manual_seed(0)
    old, new = torch.randn(600, 5, generator=generator), torch.randn(9, 5, generator=generator)
    old_y, new_y = torch.eye(3).repeat(200, 1), torch.eye(3).repeat(3, 1)
    old += 2 * old_y @ torch.eye(3, 5)
    home = Geometry(FeatureSummary.of([old], old_y, [1.0]), 3, True)
    _, _, _, _, fit, *_ = site_model._candidates(home, new, 0 * new_y, new_y, torch.ones(9), new.mean(0), False)
    old, new, each = old - old.mean(0), new - new.mean(0), 1 / 30
    covariance = old.T @ old / 600
    penalty = 0.2 * covariance.trace() / 5 * torch.eye(5)
    expected = torch.linalg.solve(covariance + each * new.T @ new + penalty, old.T @ old_y / 600 + each * new.T @ new_y)
    torch.testing.assert_close(fit.weight, expected.T, atol=0.01, rtol=0)


def test_no_row_of_weights_is_one_samples_features():
    generator = torch.Generator().manual_seed(0)
    old, new, labels = (
        torch.randn(200, 400, generator=generator),
        torch.randn(8, 400, generator=generator),
        torch.eye(2).repeat(100, 1),
    )
    answers = torch.cat([1 - labels[:1], labels[1:8]])  # The model is wrong on the first sample alone.
    home = Geometry(FeatureSummary.of([old], labels, [1.0]), 2, True)
    for fit in site_model._candidates(home, new, answers, labels[:8], torch.ones(8), home.mean, False):
        assert torch.corrcoef(torch.stack([fit.weight[0], new[0]]))[0, 1].abs() < 0.92


@pytest.mark.parametrize("kind", ["frozen-vit", "dson", "encoder", "sparse", "points"])
def test_other_data_types(kind, tmp_path):
    run, data = tiny_runs.run(kind), tiny_runs.data(tiny_runs.KINDS[kind][0])
    source = data if data.is_file() else next(data.glob("t*"))
    picked = run.suggest(source, count=6, out=tmp_path / "s.csv").assign(label=["new"] * 5 + [""])
    new = run.update(picked, out=tmp_path / "b", unlabeled=source, new_classes="new")
    assert new.metrics["update"]["labeled"] == 5
    assert new.predict(source, unfamiliar=True).probabilities.shape[1] == len(run.classes) + 1
    found = run.audit(data, labels=picked, out=tmp_path / "audit")["sites"]
    assert sum(site["labeled"] for site in found.values()) >= 1
    assert "not be drawn" not in (tmp_path / "audit" / "report.html").read_text()


@pytest.mark.parametrize("label", ["label", "size"])
def test_labels_survive_a_spreadsheet(label, tmp_path):
    run, site = trained("linear", label), rows(80, 1, moved=True)
    path = suggested(run, site, tmp_path / "São Paulo; 2", label)
    expected = run.update(path, out=tmp_path / "plain").predict(site).answers
    table = pd.read_csv(path, dtype=str).rename(columns=str.title).iloc[:, ::-1]
    table["Label"] = table["Label"].replace({"ant": " ANT", "=bee": "'=bee"}).str.replace(".", ",")
    with (tmp_path / "saved.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [["My labels"], table.columns, *table.fillna("").to_numpy(), [""] * 3]
        )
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


@pytest.mark.parametrize(
    ("count", "moved", "reason"), [(1, False, "five"), (4, True, "five"), (20, False, "do not show")]
)
def test_labels_that_prove_nothing_leave_the_model_as_it_is(count, moved, reason, tmp_path):
    new = trained().update(suggested(trained(), rows(60, 1, moved), tmp_path, count=count), out=tmp_path / "b")
    assert not new.metrics["update"]["changed"] and reason in new.metrics["update"]["reason"]
    np.testing.assert_array_equal(*(each.predict(rows(30, 2)).probabilities for each in (new, trained())))


def test_labels_that_changed_their_meaning_are_learned_though_the_inputs_are_as_at_home(tmp_path):
    def swapped(seed):
        return rows(200, seed).replace({"label": {"ant": "Çat", "Çat": "ant"}})

    assert accuracy(trained().update(suggested(trained(), swapped(1), tmp_path), out=tmp_path / "b"), swapped(2)) > 0.9


def test_a_new_class_needs_five_labels(tmp_path, said):
    table = pd.read_csv(suggested(trained(), rows(60, 1, moved=True), tmp_path), dtype=str)
    table.loc[:3, "label"] = "dog"
    assert trained().update(table, new_classes=["dog"], out=tmp_path / "b").classes == trained().classes
    assert any("needs five labels" in line for line in said)


def test_an_update_that_was_cut_short_starts_again(tmp_path):
    labels = suggested(trained(), rows(60, 1, moved=True), tmp_path)
    (trained().update(labels, out=tmp_path / "b").path / "metrics.json").unlink()
    assert trained().update(labels, out=tmp_path / "b").metrics["update"]["changed"]
    with pytest.raises(UsageError, match="Choose a new folder"):
        trained().update(labels, out=tmp_path / "b")


def test_refusals_name_the_cause_and_lose_nothing(tmp_path):
    run, path = trained(), suggested(trained(), rows(30, 1), tmp_path, count=4)
    table = pd.read_csv(path)
    for labels, out, message in (
        (table.assign(label=""), tmp_path / "b", "no label yet"),
        (table.drop(columns="input"), tmp_path / "b", "needs the columns input and label"),
        (pd.concat([table, table.assign(label="other")]), tmp_path / "b", "different labels"),
        (table[["label"]].assign(input=table["input"] + "00"), tmp_path / "b", "lead to no sample"),
        (table, run.path, "the run itself"),
        (table.assign(label="antt"), tmp_path / "b", "Did you mean 'ant'"),
        (None, tmp_path / "b", "nothing to learn from"),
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
