import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from tiny_runs import command, data, run

import farshore
from farshore.inference.shift import Moments, shift


def moments(features):
    found = Moments()
    for part in features.split(7):
        found.add(part)
    return found.describe(len(features))


def test_shift_is_in_units_of_the_spread_and_ignores_sampling():
    first, second = 3 * torch.randn(2, 40, 500, generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(moments(first)["variance"], first.var(0), rtol=1e-4)
    assert shift(moments(first), moments(second)) < 0.1
    assert shift(moments(first), moments(second + 1.5)) == pytest.approx(0.5, abs=0.03)
    assert shift(moments(first), moments(2 * second)) == pytest.approx(1, abs=0.05)


def test_the_estimate_is_the_audits_in_plain_accuracy_whatever_the_metric(tmp_path):
    table = pd.read_csv(data("table"))
    table["split"] = np.where(table.index % 3, "train", "validation")
    validation = table[(table["domain"] == "a") & (table["split"] == "validation")]
    settings = {"method": "linear", "metric": "auroc", "report": False, "keep": "nothing"}
    trained = farshore.train(table, labeled="a", test="t", out=tmp_path, **settings)
    far = validation.assign(domain="far", x=0.7, y=0.7, z=0.7, label="")
    found = trained.evaluate(pd.concat([far, validation.assign(domain="same", label="")]))["estimates"]
    accuracy = trained.metrics["validation_details"]["accuracy"]
    expected = {"estimated_accuracy": accuracy, "shift": 0, "answer_shift": 0, "samples": len(validation)}
    assert found["same"] == pytest.approx(expected, abs=0.02)
    assert 1 / 3 - 1e-6 <= found["far"]["estimated_accuracy"] < accuracy - 0.05


def test_labels_change_no_estimate_and_estimates_no_score(tmp_path):
    loaded = run("frozen-resnet")
    (tmp_path / "site").mkdir()
    for path in data("image").glob("t/*/*.png"):
        shutil.copy(path, tmp_path / "site")
    plain, both = loaded.evaluate(data("image"), "t"), loaded.evaluate(data("image"), "t", estimate=True)
    assert plain["estimates"] == {} and plain["test"] == both["test"] == loaded.metrics["test"]
    mixed = loaded.evaluate(data("image"), "t,site", domains={"site": tmp_path / "site"})
    assert (mixed["test"], mixed["test_mean"]) == (plain["test"], plain["test_mean"])
    assert mixed["estimates"] == {"site": pytest.approx(both["estimates"]["t"], abs=1e-4)}
    assert loaded.evaluate(tmp_path / "site")["estimates"] == mixed["estimates"]


@pytest.mark.parametrize("kind", ["table", "words"])
@pytest.mark.parametrize("dropped", [["label"], ["label", "domain"]])
def test_a_table_without_labels(kind, dropped, tmp_path, capsys):
    source, path = data("text" if kind == "words" else "table"), run(kind).path
    table = pd.read_csv(source)
    table[table["domain"] == "t"].drop(columns=dropped).to_csv(tmp_path / "t.csv", index=False)
    expected = run(kind).evaluate(source, "t", estimate=True)["estimates"]["t"]
    for place in [tmp_path / "t.csv"], ["--domain", f"t={tmp_path / 't.csv'}"]:
        capsys.readouterr()
        assert command("evaluate", path, *place, "--json") == 0
        result = json.loads(capsys.readouterr().out)
        assert (result["test"], result["test_mean"]) == ({}, None)
        assert result["estimates"] == {"t": pytest.approx(expected)}
    assert command("evaluate", path, tmp_path / "t.csv") == 0
    assert "estimated accuracy" in capsys.readouterr().out


def test_a_model_that_gives_one_answer_is_flagged(tmp_path, capsys):
    pd.DataFrame({"x": np.linspace(3, 4, 200), "y": 0, "z": 0, "kind": "p"}).to_csv(tmp_path / "far.csv", index=False)
    copy = shutil.copytree(run("table").path, tmp_path / "run")
    (copy / "checksums.json").unlink()
    path = copy / "preprocess" / "reference.json"
    for answers, flagged in ([100, 100, 100], True), ([290, 5, 5], False):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"answers": answers}))
        assert command("evaluate", copy, tmp_path / "far.csv") == 0
        assert ("Distrust the estimate for far" in capsys.readouterr().out) == flagged


def test_segmentation_says_what_it_estimates(capsys):
    path = run("segmentation").path
    assert command("evaluate", path, "--domain", f"site={data('segmentation') / 't' / 'images'}") == 0
    printed = capsys.readouterr().out
    assert "estimated pixel accuracy" in printed and "mIoU is not estimated" in printed
