"""Numbers, tags, a plugin's target and ensembles, from the command to the page."""

import copy
import csv
import json

import numpy as np
import pandas as pd
import pytest
from runs import cli
from sklearn.metrics import roc_auc_score
from target_data import relabeled, text_of

import farshore
from farshore import targets
from farshore.cli.output import print_candidates
from farshore.learners.network import NetworkLearner
from farshore.predictors.ensemble import Ensemble
from farshore.report import embedding, write_report
from farshore.report.analysis import Analysis
from farshore.report.page import Page
from farshore.report.scoring import Scoring, rounded
from farshore.storage.folder import RunFolder
from farshore.targets.number import Number

QUICK = {"image": ["--backbone", "convnet", "--image-size", 16], "points": ["--set", "points.count=16"], "table": []}


@pytest.fixture(autouse=True)
def _quick_maps(monkeypatch):
    monkeypatch.setattr(embedding, "_tsne", lambda features, _: np.resize(features, (len(features), 2)).tolist())


@pytest.fixture
def charted(monkeypatch):
    """The names of the charts that pages ask for. Drawing them takes most of a report's time, so it is left out."""
    names = []
    monkeypatch.setattr(Page, "chart", lambda _, name, *rest: names.append(name))
    return names


def table_of(toy, target_type, tmp_path):
    return relabeled(toy("table")["data"], target_type, tmp_path / "data.csv")


@pytest.mark.parametrize("modality", ["table", "image", "text", "points"])
@pytest.mark.parametrize(("target_type", "metric"), [("number", "MAE"), ("multilabel", "AUROC")])
def test_train_evaluate_compare_and_report(capsys, toy, tmp_path, charted, modality, target_type, metric):
    data, run, study = tmp_path / "data.csv", tmp_path / "run", tmp_path / "study"
    relabeled(toy(modality)["data"], target_type, data)
    model = QUICK[modality] if modality in QUICK else ["--backbone", toy(modality)["backbone"]]
    given = [data, "--target-type", target_type, "--labeled", "a", "--test", "t", "--epochs", 2, *model]
    trained = cli(capsys, "train", *given, "--method", "erm", "--set", "keep=previews", "--out", run)
    metrics = json.loads((run / "metrics.json").read_text())
    show, part = Scoring.of(metrics).show, metrics["test_details"]["t"]
    summary = f"Mean {metric} on the test domains: {show(part['score'])} (constant answer: {show(part['majority'])}"
    assert summary in trained.out and summary in cli(capsys, "evaluate", run, data, "--test", "t").out
    assert ("in 90% interval" if target_type == "number" else "AUROC by tag") in trained.out

    text = text_of(run)
    assert f"The model's {metric} is {show(part['score'])} on t" in text
    assert "could not" not in text and "Class by class" not in text
    expected = {"predicted-t", "residuals-", "tsne-by value"} if target_type == "number" else {"roc-tags 1 to 3"}
    assert expected <= set(charted) and not {"tsne-by class", "confusion-t"} & set(charted)
    assert ("gradcam" in charted) == ((modality, target_type) == ("image", "multilabel"))
    if target_type == "number":
        (item, *_) = Analysis(RunFolder(run)).read("errors")["items"]
        assert ("image" if modality in ("image", "points") else "text") in item and "Largest errors" in text

    design = ["--protocol", "single-source", "--methods", "erm", "--seeds", 1]
    compared = cli(capsys, "compare", *given, *design, "--out", study, "--json")
    found = compared.json
    assert (found["target_type"], found["higher_is_better"]) == (target_type, target_type != "number")
    assert found["summary"]["erm"]["mean"] == pytest.approx(part["score"], rel=1e-3)
    assert found["majority"]["mean"] == pytest.approx(part["majority"])
    assert f"(constant answer {show(part['majority'])})" in compared.err
    assert f"(constant answer) {show(part['majority'])}" in text_of(study) and "could not" not in text_of(study)


def test_the_figures_of_numbers_hold_the_predictions(toy, tmp_path):
    frame = pd.read_csv(table_of(toy, "number", tmp_path))
    run = farshore.train(
        frame, labeled="a", test="b", method="linear", target_type="number", keep="previews", out=tmp_path / "run"
    )
    tested, analysis = frame[frame["domain"] == "b"], Analysis(RunFolder(run.path))
    said = run.predict(tested.drop(columns=["domain", "label"]))
    residuals, found = said.values - tested["label"].to_numpy(), analysis.read("numbers")
    assert sorted(found["domains"]["b"]["true"]) == pytest.approx(sorted(tested["label"]), rel=1e-5)
    assert found["domains"]["b"]["residuals"][2] == pytest.approx(np.median(residuals), abs=0.01)
    assert found["radius"] == pytest.approx((said.high - said.values)[0])
    errors = [item["error"] for item in analysis.read("errors")["items"]]
    assert errors == pytest.approx(sorted(abs(residuals), reverse=True), abs=0.01)
    assert "could not" not in text_of(run.path)
    assert {"predicted-b.svg", "residuals.svg", "tsne-by-value.svg"} <= {p.name for p in run.path.glob("figures/*")}


def test_the_figures_of_tags_hold_the_predictions(toy, tmp_path):
    frame = pd.read_csv(table_of(toy, "multilabel", tmp_path))
    tested = frame["domain"] == "b"
    frame.loc[tested, "label"] = ["small", "wings", "small;wings", "none", "small"] * 2
    run = farshore.train(
        frame, labeled="a", test="b", method="linear", target_type="multilabel", keep="previews", out=tmp_path / "run"
    )
    said, analysis = run.predict(frame[tested].drop(columns=["domain", "label"])), Analysis(RunFolder(run.path))
    truth = np.array([[tag in label for tag in run.classes] for label in frame["label"][tested]])
    curves, column = analysis.read("tags"), run.classes.index("wings")
    false, true = curves["wings"]["b"]
    area = roc_auc_score(truth[:, column], said.probabilities[:, column])
    assert np.trapezoid(true, false) == pytest.approx(area, abs=0.002)
    assert "b" not in curves.get("six legs", {})
    errors = abs(said.probabilities - truth).max(1)
    confidences = [item["confidence"] for item in analysis.read("mistakes")["items"]]
    assert confidences and confidences == pytest.approx(sorted(errors[errors > 0.5], reverse=True), abs=1e-5)
    assert ">wings<" in (run.path / "figures" / "roc-tags-1-to-3.svg").read_text()
    assert "could not" not in text_of(run.path)


def test_a_plugins_target_gets_a_plain_page_even_without_the_plugin(toy, tmp_path, charted, monkeypatch):
    class Worst(Number):
        name, has_intervals = "worst", False
        metrics = (targets.Metric("max", "largest error", "", lambda x, y: float(abs(x - y).max()), False, False),)

        def breakdown(self, *_):
            return {}

    with monkeypatch.context() as patch:
        patch.setitem(targets.base.TARGETS.members, "worst", Worst)
        data = table_of(toy, "number", tmp_path)
        run = farshore.train(data, labeled="a", test="t", method="linear", target_type="worst", out=tmp_path / "run")
    score = rounded(run.metrics["test_mean"], run.metrics["test_mean"])
    assert f"The model's largest error is {score} on t" in text_of(run.path) and "could not" not in text_of(run.path)
    write_report(run.path)
    assert f"The model's max is {score} on t" in text_of(run.path) and "Lower is better" in text_of(run.path)
    assert "could not" not in text_of(run.path)


def candidate(name, weight, score, reason):
    scores = {"validation": score, "shifted_validation": score and score / 2}
    return {"name": name, "weight": weight, "seconds": 2.0, "reason": reason, **scores}


@pytest.mark.parametrize("modality", ["image", "segmentation"])
def test_an_ensemble_shows_its_candidates(capsys, toy, tmp_path, charted, monkeypatch, modality):
    rows = [
        candidate("<far>", 0.0, None, "It could not be fetched."),
        candidate("second", 0.3, 0.5, "It errs elsewhere."),
        candidate("first", 0.6, 0.8, "It held best."),
        candidate("constant", 0.1, 0.4, "Little travels."),
    ]
    fit = NetworkLearner.fit

    def fit_two(learner, job):
        job.results["candidates"], model = rows, fit(learner, job)
        return Ensemble([(0.6, model), (0.3, copy.copy(model))])

    monkeypatch.setattr(NetworkLearner, "fit", fit_two)
    small = {"backbone": "convnet", "test": "t", "method": "erm", "epochs": 2, "report": True, "curves": True}
    run = farshore.train(**toy(modality) | small, keep="previews", out=tmp_path)
    text = text_of(tmp_path)
    assert "first 60% 80.0% 40.0% 2.0 s second 30%" in text and "<far> 0% – – 2.0 s" in text  # noqa: RUF001
    assert "first It held best." in text and "could not be drawn" not in text and "not be computed" not in text
    assert ("masks" if modality == "segmentation" else "gradcam") in charted
    assert "an ensemble of 2" in text and "this shows the member with the largest weight" in text
    assert [row[0] for row in csv.reader((tmp_path / "figures" / "candidates.csv").open())][1] == "first"
    print_candidates(run.metrics)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["first", "60%", "80.0%", "40.0%", "2.0", "s"] in lines and ["constant:", "Little", "travels."] in lines


@pytest.mark.parametrize(
    ("value", "like", "text"),
    [(60.3149, 60.3, "60.31"), (0.41, 60.3, "0.41"), (1234567.8, 2e5, "1,234,568"), (-1e-9, 1, "0.000"), (0, 0, "0")],
)
def test_a_number_takes_the_decimals_of_its_neighbour(value, like, text):
    assert rounded(value, like) == text
