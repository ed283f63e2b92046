"""What a column of labels is taken for, and what is predicted for it."""

import numpy as np
import pandas as pd
import pytest

import farshore
from farshore import UsageError
from farshore.data.read import read_index
from farshore.settings import Settings


def read(labels, **settings):
    return read_index(pd.DataFrame({"x": np.arange(len(labels)) / 2, "label": labels}), Settings(**settings))


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        ([n / 4 for n in range(21)], {}, "number"),
        ([n / 4 for n in range(20)], {}, "class"),
        (list(range(60)) * 5, {}, "class"),
        (list(range(0, 600, 10)), {"target_type": "class"}, "class"),
        ([["a"], ["b"]], {}, "class"),
        (list(range(5)), {"metric": "rmse"}, "number"),
        ([f"{n},5" for n in range(30)], {}, "number"),
        ([["a"], [], ["a", "b"]], {}, "multilabel"),
        (["a", "a;b"], {"metric": "auroc"}, "class"),
    ],
)
def test_detection(labels, settings, expected):
    assert read(labels, **settings).target == expected


@pytest.mark.parametrize("labels", [range(60), range(100, 4000, 100), np.random.default_rng(0).geometric(0.02, 5000)])
def test_many_whole_numbers_are_ambiguous(labels):
    with pytest.raises(UsageError, match=r"--target-type number.*--target-type class"):
        read(list(labels))


def test_only_labeled_domains_decide_the_type():
    table = pd.DataFrame({"x": 1.0, "label": [0, 1, *np.arange(30) / 4], "domain": ["a"] * 2 + ["b"] * 30})
    assert read_index(table, Settings(labeled="a")).target == "class"


@pytest.mark.parametrize(("labels", "flag"), [(list(range(60)) * 5, "number"), (["a", "a;b"], "multilabel")])
def test_hints_name_the_flag(labels, flag):
    assert any(f"--target-type {flag}" in problem.fix for problem in read(labels).problems)
    assert not any("--target-type" in problem.fix for problem in read(labels, target_type="class").problems)


def test_tags_have_one_spelling_and_order():
    index = read(["b; Ant ;b", "None", "", "ant;", "ant", "c", "n/a"], target_type="multilabel", rename={"c": "b"})
    assert index.meta["label"].tolist() == ["ant;b", "none", "", "ant", "ant", "b", ""]


def test_words_among_numbers_are_counted_and_mostly_words_are_refused():
    index = read(["1", "2.50", "high", "-3e2"], target_type="number")
    assert index.meta["label"].tolist() == ["1", "2.5", "", "-300"]
    assert any("'high'" in problem.what for problem in index.problems)
    with pytest.raises(UsageError, match="no numbers"):
        read(["a", "b", "1"], target_type="number")


def test_what_cannot_serve_a_target_is_refused_before_training(tmp_path):
    table = pd.DataFrame({"x": np.arange(40.0), "label": np.arange(40) / 3})
    with pytest.raises(UsageError, match="mad needs one class for each sample"):
        farshore.train(table, method="mad", out=tmp_path / "run")
    with pytest.raises(UsageError, match="does not suit the target type number"):
        farshore.train(table, metric="f1", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("method", "rows"), [("linear", 150), ("trees", 4000)])
def test_intervals_cover_nine_in_ten_fresh_rows(tmp_path, method, rows):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(rows + 3000, 3)), columns=list("xyz"))
    table["label"] = 500 + 40 * table["x"] + 10 * generator.standard_t(5, len(table))
    run = farshore.train(table[:rows], method=method, report=False, out=tmp_path / "run")
    found, truth = run.predict(table[rows:], out=tmp_path / "found.csv"), table["label"][rows:].to_numpy()
    assert 0.85 <= np.mean((found.low <= truth) & (truth <= found.high)) <= 0.96
    written = pd.read_csv(tmp_path / "found.csv")
    assert list(written) == ["input", "value", "low", "high"] and np.allclose(written["value"], found.values)
    assert np.abs(found.values - truth).mean() < 11 and run.metrics["higher_is_better"] is False


def test_tags_are_predicted_as_lists(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).choice([-1.0, 1.0], (200, 2)), columns=list("xy"))
    table += np.random.default_rng(1).normal(0, 0.1, table.shape)
    table["label"] = [["=left"] * (x > 0) + ["up"] * (y > 0) for x, y in zip(table["x"], table["y"], strict=True)]
    run = farshore.train(table, method="linear", report=False, out=tmp_path / "run")
    found = run.predict(pd.DataFrame({"x": [1.0, -1.0, -1.0], "y": [1.0, 1.0, -1.0]}), out=tmp_path / "found.csv")
    assert found.labels == [["=left", "up"], ["up"], []]
    assert pd.read_csv(tmp_path / "found.csv")["label"].tolist() == ["'=left;up", "up", "none"]
