"""`--min-recall`, `--coverage`, `--by`, column importance and suspect labels."""

import copy
import json
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from runs import cli
from sklearn.linear_model import LinearRegression, LogisticRegression
from target_data import text_of

import farshore
from farshore import targets
from farshore.inference.decisions import at_coverage, describe_guarantees, renew_guarantees, set_guarantees
from farshore.report.page import Page
from farshore.targets import guarantees


class Model(SimpleNamespace):
    """As much of a predictor as decisions read."""

    def answers(self, outputs):
        return self.target.answers(outputs.float(), self.calibration)

    def columns(self, outputs):
        return self.target.columns(self.answers(outputs).numpy(), self.calibration, 0)


def model_of(target_type, names, **state):
    return Model(target=targets.find(target_type)().restore({"names": list(names), **state}), calibration={})


def draw(generator, count, classes=3, gap=1.5):
    labels = generator.integers(classes, size=count)
    outputs = generator.normal(size=(count, classes)) + gap * np.eye(classes)[labels]
    return torch.from_numpy(outputs).float(), torch.from_numpy(labels)


@pytest.mark.parametrize("count", [29, 60, 400])
def test_a_threshold_gives_its_recall_in_95_percent_of_draws(count):
    """Scores are uniform, so a threshold's true recall is 1 less itself."""
    generator, singles = np.random.default_rng(0), np.arange(count)
    recalls = [1 - guarantees.recall_threshold(generator.random(count), singles, 0.9, 0.05)[0] for _ in range(1000)]
    assert 0.945 <= np.mean(np.array(recalls) >= 0.9) <= 0.995
    assert guarantees.recall_threshold(generator.random(28), np.arange(28), 0.9, 0.05) == (None, 29)


def test_samples_of_one_group_count_for_less():
    from scipy.stats import norm

    generator, groups, held = np.random.default_rng(0), np.arange(60).repeat(20), {"grouped": [], "ignored": []}
    for _ in range(300):
        scores = norm.cdf((generator.normal(size=60)[groups] + generator.normal(size=1200)) / 2**0.5)
        for name, given in (("grouped", groups), ("ignored", np.arange(1200))):
            held[name].append(guarantees.recall_threshold(scores, given, 0.9, 0.05)[0] <= 0.1)
    assert np.mean(held["grouped"]) >= 0.94 and np.mean(held["ignored"]) < 0.85


def test_two_recalls_hold_together_or_are_refused():
    generator, model, held = np.random.default_rng(0), model_of("class", "abc"), []
    outputs, labels = draw(generator, 20_000, gap=2.5)
    for _ in range(100):
        set_guarantees(model, *draw(generator, 900, gap=2.5), {"a": 0.95, "B": 0.6})
        decided = model.target.decisions(model.answers(outputs), model.calibration)
        held.append(
            (decided[labels == 0] == 0).float().mean() >= 0.95 and (decided[labels == 1] == 1).float().mean() >= 0.6
        )
    assert np.mean(held) >= 0.95
    with pytest.raises(farshore.UsageError, match="confuses them too often"):
        set_guarantees(model, *draw(generator, 900, gap=0.5), {"a": 0.95, "b": 0.95})


def test_a_threshold_is_no_lower_than_mapies():
    control = pytest.importorskip("mapie.risk_control")
    outputs, labels = draw(np.random.default_rng(0), 600, classes=2, gap=1)
    set_guarantees(model := model_of("class", "ab"), outputs, labels, {"b": 0.9})
    theirs = control.BinaryClassificationController(lambda x: x, control.recall, 0.9, confidence_level=0.95)
    theirs.calibrate(model.answers(outputs).numpy(), labels.numpy())
    assert 0 <= model.calibration["min_recall"]["b"]["threshold"] - theirs.best_predict_param < 0.1


@pytest.mark.parametrize(("level", "count"), [(0.8, 300), (0.9, 300), (0.95, 3000)])
def test_sets_cover_as_mapies_do(level, count):
    mapie, generator = pytest.importorskip("mapie.classification"), np.random.default_rng(0)
    fitted, model = LogisticRegression().fit(*draw(generator, 300, 5)), model_of("class", "abcde")
    x, y = (each.numpy() for each in draw(generator, 4000, 5))
    covered, sizes = [], []
    for _ in range(25):
        held, labels = draw(generator, count, 5)
        set_guarantees(model, torch.from_numpy(fitted.decision_function(held)), labels, {})
        sets = at_coverage(model, level).columns(torch.from_numpy(fitted.decision_function(x[:800])))["set"]
        theirs = mapie.SplitConformalClassifier(fitted, level).conformalize(held.numpy(), labels.numpy())
        sizes.append(sum(map(len, sets)) / theirs.predict_set(x[:800])[1].sum())
        covered.append(np.mean(["abcde"[label] in each for label, each in zip(y, sets, strict=False)]))
        x, y = (each.numpy() for each in draw(generator, 800, 5))
    assert abs(np.mean(covered) - level) < 0.01 and max(sizes) <= 1.05


def test_an_interval_is_mapies():
    mapie, generator = pytest.importorskip("mapie.regression"), np.random.default_rng(0)
    x = generator.normal(size=(200, 1))
    y = x[:, 0] + generator.standard_t(3, 200)
    fitted, model = LinearRegression().fit(x[:50], y[:50]), model_of("number", ["value"], centre=0.0, scale=1.0)
    outputs = torch.from_numpy(fitted.predict(x[50:]))[:, None]
    set_guarantees(model, outputs, torch.from_numpy(y[50:, None]), {})
    theirs = mapie.SplitConformalRegressor(fitted, 0.8).conformalize(x[50:], y[50:]).predict_interval(x[50:])[1]
    ours = at_coverage(model, 0.8).columns(outputs)
    np.testing.assert_allclose(np.stack([ours["low"], ours["high"]], 1), theirs[:, :, 0], atol=1e-4)
    with pytest.raises(farshore.UsageError, match="takes 999 held-out labels"):
        at_coverage(model, 0.999)


def test_tags_get_thresholds_and_sets():
    generator, model = np.random.default_rng(0), model_of("multilabel", "ab")
    truth = torch.from_numpy(generator.random((6000, 2)) < 0.3).float()
    outputs = 1.5 * truth - 1.5 + torch.from_numpy(generator.normal(size=truth.shape)).float()
    model.calibration = {"temperature": 0.7}
    set_guarantees(model, outputs[:2000], truth[:2000], {"b": 0.9})
    said, true = at_coverage(model, 0.9).columns(outputs[2000:]), truth[2000:].numpy() > 0
    recall = np.mean(["b" in tags for tags, row in zip(said["label"], true, strict=True) if row[1]])
    whole = np.mean([set(np.array(["a", "b"])[row]) <= set(tags) for tags, row in zip(said["set"], true, strict=True)])
    assert 0.9 <= recall < 0.95 and whole == pytest.approx(0.9, abs=0.02)
    scores = model.target.scores()
    scores.calibration = model.calibration
    scores.add(outputs[2000:], truth[2000:])
    assert model.target.breakdown(*scores.kept(), {})["tag_recall"]["b"] == pytest.approx(recall)


def test_a_sites_measuring_labels_bring_the_guarantee_back(said):
    generator, parent = np.random.default_rng(0), model_of("class", "abc")
    set_guarantees(parent, *draw(generator, 900, gap=3), {"a": 0.9})
    (outputs, labels), few = draw(generator, 20_000), draw(generator, 10)

    def recall(model):
        return (model.target.decisions(model.answers(outputs), model.calibration)[labels == 0] == 0).float().mean()

    renew_guarantees(child := copy.copy(parent), parent.calibration, *draw(generator, 300))
    assert recall(parent) < 0.9 <= recall(child) and "of the site" in describe_guarantees(child.calibration)[0]
    for changed, scope in ((False, "like the training data"), (True, "no longer guaranteed")):
        renew_guarantees(child, parent.calibration, few[0][:0], few[1][:0], changed=changed)
        assert all(scope in each for each in describe_guarantees(at_coverage(child, 0.9).calibration))
    assert "29 measuring labels" in said[-1] and "like the training" in describe_guarantees(parent.calibration)[0]
    with pytest.raises(farshore.UsageError, match="29 measuring labels of 'a'"):
        renew_guarantees(child, parent.calibration, *few, {"a": 0.9})


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """A marker that shows the illness in men alone, and five wrong labels among the first rows."""
    folder, generator, count = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0), 1200
    sick, sex = generator.random(count) < 0.25, generator.choice(["f", "m"], count)
    frame = pd.DataFrame({"domain": ["a", "t"] * (count // 2), "label": np.where(sick, "sick", "well"), "sex": sex})
    frame["marker"] = (generator.normal(size=count) + sick * np.where(sex == "m", 3, 1)).round(3)
    frame["age"] = generator.integers(20, 80, count)
    frame.loc[range(0, 10, 2), ["label", "marker"]] = "well", 7.0
    frame.to_csv(folder / "data.csv", index=False)
    settings = {"labeled": "a", "method": "linear", "ignore_columns": "sex", "min_recall": {"sick": 0.9}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("farshore.report.embedding._tsne", lambda features, _: features[:, :2].tolist())
        chart = Page.chart
        patch.setattr(Page, "chart", lambda *given: chart(*given) if given[1].startswith("reliab") else None)
        return farshore.train(folder / "data.csv", **settings, out=folder / "run"), folder / "data.csv", frame


def test_every_use_of_a_run_follows_its_threshold(capsys, clinic, tmp_path):
    run, data, frame = clinic
    result = cli(capsys, "predict", run.path, data, "--coverage", 0.9, "--probabilities", "--out", tmp_path / "p.csv")
    said, rule = pd.read_csv(tmp_path / "p.csv", keep_default_na=False), run.metrics["min_recall"]["sick"]
    assert result.err.count("like the training data") == 2
    assert rule["threshold"] < 0.3 and ((said["label"] == "sick") == (said["p_sick"] >= rule["threshold"])).all()
    assert {"sick", "well", "well;sick"} <= set(said["set"]) <= {"sick", "well", "well;sick", "sick;well"}
    tested = frame["domain"] == "t"
    recall = (said["label"][tested & (frame["label"] == "sick")] == "sick").mean()
    for details in (run.metrics["test_details"], farshore.load(run.path).evaluate(data)["test_details"]):
        assert details["t"]["recall"]["sick"] == pytest.approx(recall) and recall >= 0.9
    assert run.metrics["validation_details"]["recall"]["sick"] > 0.9
    assert "95% confidence" in text_of(run.path) and "95% confidence" in (run.path / "README.md").read_text()


def test_update_sets_the_threshold_for_a_new_site(capsys, clinic, tmp_path):
    run, _, frame = clinic
    site = frame.query("domain == 't'").reset_index(drop=True)
    site["marker"] -= 1.5
    site.drop(columns=["domain", "label"]).to_csv(inputs := tmp_path / "site.csv", index=False)
    labels = run.suggest(inputs, count=250, purpose="measuring")
    labels["label"] = [site["label"][int(name.rpartition(":")[2]) - 2] for name in labels["input"]]
    labels.to_csv(tmp_path / "m.csv", index=False)
    words = ["update", run.path, "--labels", tmp_path / "m.csv", "--out", tmp_path / "new"]
    with mock.patch.object(Page, "chart"):
        assert "299 measuring labels" in cli(capsys, *words, "--min-recall", "sick=0.99").err
        assert cli(capsys, *words, "--json").json["min_recall"]["sick"]["holds_for"] == "site"
    before, after = (np.array(each.predict(inputs).labels) for each in (run, farshore.load(tmp_path / "new")))
    sick = site["label"] == "sick"
    assert (before[sick] == "sick").mean() < 0.9 <= (after[sick] == "sick").mean()
    assert (after[~sick] == "well").mean() > 0.2 and "What the update changed" in text_of(tmp_path / "new")


def test_the_export_follows_the_threshold(clinic, tmp_path):
    run, data, frame = clinic
    run.export(path := tmp_path / "model.onnx")
    metadata = {each.key: each.value for each in onnx.load(path).metadata_props}
    session, said = onnxruntime.InferenceSession(path), run.predict(data)
    feeds = {session.get_inputs()[0].name: frame[["marker", "age"]].to_numpy(session_type(session))}
    probabilities, decisions = session.run(["probabilities", "decisions"], feeds)
    assert [run.classes[number] for number in decisions.argmax(1)] == said.labels
    assert [run._model.target.answer(row, metadata)["label"] for row in probabilities] == said.labels


def session_type(session):
    return np.float64 if "double" in session.get_inputs()[0].type else np.float32


@pytest.mark.parametrize(
    ("wish", "message"),
    [
        ("sick=0.999", "2,995 held-out labels"),
        ("sik=0.9", "Did you mean"),
        ("sick=90", "between"),
        ("sick=x", "no number"),
    ],
)
def test_a_recall_that_cannot_be_had_is_refused_before_training(capsys, clinic, tmp_path, wish, message):
    result = cli(capsys, "train", clinic[1], "--labeled", "a", "--min-recall", wish, "--out", tmp_path / "run")
    assert result.code == 2 and message in result.err and not (tmp_path / "run").exists()


def test_scores_by_group(capsys, clinic):
    run, data, frame = clinic
    groups = cli(capsys, "evaluate", run.path, data, "--by", "sex,age", "--json").json["groups"]["t"]
    frame = frame.assign(right=np.array(run.predict(data).labels) == frame["label"]).query("domain == 't'")
    for sex, rows in frame.groupby("sex"):
        found = groups["sex"][sex]
        assert (found["samples"], found["score"]) == (len(rows), pytest.approx(rows["right"].mean()))
        assert found["recall"] == pytest.approx(rows.groupby("label")["right"].mean().to_dict())
        assert found["interval"][0] < found["score"] < found["interval"][1]
    assert len(groups["age"]) == 4 and next(iter(groups["age"])).startswith("20 to ")
    assert sum(each["samples"] for each in groups["age"].values()) == len(frame)
    assert "sex" in cli(capsys, "evaluate", run.path, data, "--by", "sex").out
    wrong = cli(capsys, "evaluate", run.path, data, "--by", "sx")
    assert wrong.code == 2 and "--by" in wrong.err


def test_a_column_of_noise_does_not_matter_to_trees_that_know_every_row(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2500, 3)), columns=["signal", "noise", "unseen"])
    frame = frame.assign(domain="a", label=np.where(frame["signal"] + frame.pop("unseen") > 0, "p", "q"))
    run = farshore.train(frame, labeled="a", method="trees", set={"trees.kind": "extra"}, report=False, out=tmp_path)
    assert run.metrics["importance"]["signal"] > 0.15 and abs(run.metrics["importance"]["noise"]) < 0.04


def test_importance_suspects_and_reliability(clinic):
    run, lost = clinic[0], clinic[0].metrics["importance"]
    assert list(lost) == ["marker", "age"] and lost["marker"] > 0.1 > 0.02 > abs(lost["age"])
    suspects = pd.read_csv(run.path / "analysis" / "label_suspects.csv")
    assert list(suspects) == ["input", "likely_wrong"] and suspects["likely_wrong"][:5].all()
    assert set(suspects["input"][:5]) == {f"data.csv:{line}" for line in range(2, 12, 2)}
    curve = json.loads((run.path / "analysis" / "reliability.json").read_text())["t"]
    assert min(curve["count"]) >= 5 and curve["right"][-1] == pytest.approx(curve["confidence"][-1], abs=0.05)
    assert (run.path / "figures" / "reliability.svg").is_file() and "could not" not in text_of(run.path)
    assert all(title in text_of(run.path) for title in ("Which columns matter", "Labels to check", "data.csv:2"))
