"""Studies whose test scores are adapted or an oracle's, and those with an `auto` that chooses its own models."""

import csv
import json
from pathlib import Path

import pytest
from runs import cli, same_weights
from target_data import relabeled, text_of

import farshore
from farshore.report.analysis import Analysis
from farshore.report.page import Page
from farshore.storage.folder import RunFolder

FORMATS = Path(__file__).parents[1] / "formats"
ONE = {"protocol": "single-source", "seeds": 1, "methods": "erm"}


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    monkeypatch.setattr(Page, "chart", lambda *_: None)
    monkeypatch.setattr("farshore.report.embedding._tsne", lambda features, _: features[:, :2].tolist())


def column(study, name):
    with (study / "table.csv").open() as file:
        return {row["method"]: row[name] for row in csv.DictReader(file)}


def test_the_oracle_takes_each_domains_best_checkpoint_and_says_so_everywhere(capsys, toy, tmp_path):
    data, out = relabeled(toy("table")["data"], "number", tmp_path / "data.csv"), tmp_path / "study"
    data.write_text(data.read_text().replace("\nt,", "\nt,-"))  # Here, all that training learns does harm.
    given = {"labeled": "a", "test": "b,t", "epochs": 6, "batch_size": 8, "metric": "rmse"}
    fair = farshore.train(data, **given, method="erm", curves=True, out=tmp_path / "fair")
    words = [word for name, value in (given | ONE).items() for word in (f"--{name.replace('_', '-')}", value)]
    said = cli(capsys, "compare", data, *words, "--set", "selection=oracle", "--out", out)
    metrics = json.loads((out / "metrics.json").read_text())
    (run,), curves = metrics["runs"], Analysis(RunFolder(fair.path)).read("curves")
    for line in curves["lines"]:
        assert run["test"][line["domain"]] == pytest.approx(min(line["scores"]))
        assert run["oracle"][line["domain"]]["score_without"] == pytest.approx(fair.metrics["test"][line["domain"]])
    assert run["test_mean"] < fair.metrics["test_mean"]
    folder = out / run["path"]
    assert same_weights(folder, fair.path) and not RunFolder(folder).snapshots.exists()

    assert metrics["selection"] == farshore.load(folder).metrics["selection"] == "oracle"
    assert column(out, "selection") == {"erm": "oracle"}
    files = ((out / name).read_text() for name in ("table.md", "table.tex", "figures/tasks.csv"))
    for text in (said.out, said.err, text_of(out), text_of(folder), *files):
        assert "oracle selection" in text


def test_a_grid_sets_the_oracle_beside_the_fair_score(toy, tmp_path):
    study = farshore.compare(**toy("table") | ONE, test="t", grid={"selection": "validation,oracle"}, out=tmp_path)
    assert column(tmp_path, "selection") == {
        "erm selection=validation": "validation",
        "erm selection=oracle": "oracle",
        "erm (selected)": "validation",
    }
    fair, oracle = study.metrics["runs"]
    assert fair["test"]["t"] == oracle["oracle"]["t"]["score_without"] <= oracle["test"]["t"]


@pytest.mark.parametrize("setting", [{"selection": "oracle"}, {"adapt": "auto"}])
def test_a_single_run_refuses_what_only_studies_may_do(toy, tmp_path, setting):
    with pytest.raises(farshore.UsageError, match="compare"):
        farshore.train(**toy("table"), **setting, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_adapted_scores_replace_the_plain_ones_and_are_marked(toy, tmp_path):
    data = relabeled(toy("image")["data"], "number", tmp_path / "data.csv")
    given = toy("image") | ONE | {"data": data, "backbone": "convnet", "test": "b", "out": tmp_path / "study"}
    study = farshore.compare(**given | {"target_type": "number", "report": True}, adapt="adabn")
    (run,) = study.metrics["runs"]
    stored = farshore.load(study.path / run["path"])
    assert run["test"] == pytest.approx(stored.evaluate(data, "b", adapt="adabn")["test"])
    assert run["test"] != pytest.approx(stored.evaluate(data, "b")["test"])
    assert study.metrics["adapt"] == run["adapt"] == "adabn" and column(study.path, "adapt") == {"erm": "adabn"}
    for text in ((study.path / "table.md").read_text(), (study.path / "table.tex").read_text(), text_of(study.path)):
        assert "adapted (adabn)" in text
    with pytest.raises(farshore.UsageError, match="adapt was 'adabn' and is now None"):
        farshore.compare(**given | {"target_type": "number"})


def test_a_row_that_the_adaptation_does_not_suit_is_plain_and_named(toy, tmp_path):
    farshore.compare(**toy("table") | ONE | {"methods": "linear"}, test="t", adapt="adabn", out=tmp_path)
    assert column(tmp_path, "adapt") == {"linear": ""}
    assert "does not suit linear" in (tmp_path / "table.md").read_text()


def test_auto_brings_its_own_backbones_and_other_methods_may_join_it(tmp_path, said):
    given = ONE | {"labeled": "a", "test": "t", "report": False, "effort": "standard", "out": tmp_path}
    alone = farshore.compare(FORMATS / "data.csv", **given | {"methods": "auto"}, adapt="auto").metrics
    assert alone["backbone"] == "auto" and len(alone["runs"][0]["candidates"]) > 1
    joined = farshore.compare(FORMATS / "data.csv", **given | {"methods": "auto,linear"}, adapt="auto").metrics
    assert list(joined["summary"]) == ["auto", "linear"] and joined["runs"][0] == alone["runs"][0]
    assert joined["own_backbones"] == ["auto"] and [run["adapt"] for run in joined["runs"]] == ["auto"] * 2
    assert "The row auto brings its own backbones" in (tmp_path / "table.md").read_text()
    assert not [line for line in said if "applies to auto alone" in line]
