"""Which candidates `auto` tries, for how long, and what it makes of them."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import farshore
from farshore import modalities
from farshore.learners import Candidate, auto, boosting, judge, register_candidate
from farshore.learners.base import LEARNERS
from farshore.learners.linear import Linear
from farshore.learners.trial import CandidateTests, _whole_groups
from farshore.modalities import portfolio
from farshore.nn import forest
from farshore.nn.fallback import FallBack

ROOT = Path(__file__).parents[2]
LINEAR = Candidate("linear", {"method": "linear"})
EXTRA = Candidate("extra", {"method": "trees", "trees.kind": "extra"})


def plane(rows=120, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(rows, 3))
    return pd.DataFrame(x, columns=list("xyz")).assign(label=x.sum(1) + generator.normal(0, 0.2, rows))


@pytest.fixture
def rows_of(tmp_path, monkeypatch):
    def train(candidates, data, **settings):
        monkeypatch.setattr(modalities.find("table"), "candidates", candidates)
        run = farshore.train(data, report=False, out=tmp_path / "run", **settings)
        return {row["name"]: row for row in run.metrics["candidates"]}

    return train


def test_a_candidate_is_not_tried_past_its_limits(rows_of):
    limits = {"most_rows": 100, "fewest_rows": 500, "most_columns": 2, "bytes_per_cell": 1e15}
    limited = [replace(LINEAR, name=name, **{name: value}) for name, value in limits.items()]
    rows = rows_of((*limited, replace(LINEAR, most_rows=120, most_columns=3, gigabytes=0.1)), plane())
    assert all(rows[name]["reason"].startswith("Not tried") for name in limits) and rows["linear"]["weight"] == 1


def test_the_documented_candidate_joins_auto(rows_of, monkeypatch):
    monkeypatch.setattr(portfolio, "_REGISTERED", {})
    monkeypatch.setattr(LEARNERS, "members", LEARNERS.available())
    example = ROOT / "examples" / "own_candidate.py"
    assert example.read_text() in (ROOT / "docs" / "auto.md").read_text()
    assert rows_of((LINEAR,), plane(), plugins=example)["stumps"]["method"] == "trees"
    with pytest.raises(farshore.UsageError, match="taken"):
        register_candidate("table", LINEAR)


def test_a_candidate_that_overruns_the_time_limit_is_stopped(rows_of, monkeypatch):
    """The clock jumps while the second candidate cross-validates."""
    clock, cross_validate = time.monotonic, Linear.cross_validate

    def slowly(self, job, folds):
        if self.options.kind == "pls":
            monkeypatch.setattr(time, "monotonic", lambda: clock() + 1e6)
        return cross_validate(self, job, folds)

    monkeypatch.setattr(Linear, "cross_validate", slowly)
    rows = rows_of(
        (LINEAR, Candidate("slow", {"method": "linear", "linear.kind": "pls"}), EXTRA), plane(), time_limit=1e5
    )
    assert rows["linear"]["weight"] == 1
    assert rows["slow"]["reason"].startswith("Stopped") and "time limit" in rows["extra"]["reason"]


def test_a_fit_to_a_few_samples_stands_in_where_no_other_finishes(rows_of, said):
    rows = rows_of((replace(LINEAR, races=True), EXTRA), plane(600), time_limit=1e-3)
    assert rows["linear"]["weight"] == 1 and any("allowed only 182" in line for line in said)


@pytest.mark.parametrize(
    ("needed", "given", "size"),
    [(7e4, {}, 24), (9e4, {}, 16), (2e5, {}, 8), (1e9, {}, 8), (1e9, {"image_size": 32}, 32)],
)
def test_a_first_backbone_takes_the_largest_images_that_end_in_time(needed, given, size, toy, tmp_path, monkeypatch):
    keywords, least_seconds = toy("image"), CandidateTests.least_seconds
    quicker = ((0.5, {"image_size": 16}), (0.1, {"image_size": 8}))
    settings = {"method": "ridge", "backbone": str(keywords["backbone"]), "image_size": 24}
    monkeypatch.setattr(modalities.find("image"), "candidates", (Candidate("frozen", settings, quicker=quicker),))
    monkeypatch.setattr(CandidateTests, "least_seconds", lambda *arguments: least_seconds(*arguments) + needed)
    limited = {"time_limit": 1e5, "effort": "standard", "report": False} | given
    farshore.train(keywords["data"], labeled="a", out=tmp_path / "run", **limited)
    assert farshore.load(tmp_path / "run")._model.settings.image_size == size


def test_a_first_network_keeps_what_it_has_learned_by_the_time_limit(rows_of, said):
    endless = Candidate("mlp", {"method": "erm", "backbone": "mlp", "warmup": 0}, steps=(10**6, 10**6))
    rows = rows_of((endless,), plane(), time_limit=2)
    assert rows["mlp"]["weight"] > 0 and any("training steps" in each for each in said)


def test_a_model_that_knows_the_classes_by_name_leads_and_spares_the_costly_one(rows_of, monkeypatch):
    data = plane(200).assign(label=lambda rows: np.where(rows["label"] + 2 * np.sin(9 * rows["x"]) > 0, "up", "down"))
    candidates = (LINEAR, EXTRA, replace(EXTRA, name="costly", costly=True))
    assert rows_of(candidates, data)["costly"]["validation"] is not None
    monkeypatch.setattr(Linear, "zero_shot_skill", 0.9)
    rows = rows_of(candidates, data, overwrite=True)
    assert "by their names" in rows["costly"]["reason"] and rows["linear"]["weight"] > 0.8


def test_a_loser_of_the_race_never_reads_all_samples(rows_of, monkeypatch):
    sizes, fit = [], Linear.fit
    monkeypatch.setattr(Linear, "fit", lambda self, job: sizes.append(len(job.train)) or fit(self, job))
    table = plane(600).assign(label=lambda rows: rows["x"] ** 2)
    rows = rows_of((replace(EXTRA, races=True), replace(LINEAR, races=True)), table)
    assert sizes == [150] and "far behind" in rows["linear"]["reason"]


def test_a_part_that_is_left_out_has_whole_groups():
    groups = np.arange(100) // 10
    part = np.random.default_rng(0).random(100) < groups / 15
    whole = _whole_groups(part, groups)
    assert pd.Series(whole).groupby(groups).nunique().max() == 1 and abs(whole.sum() - part.sum()) <= 10
    assert (_whole_groups(part, np.arange(100)) == part).all()


def test_only_unfamiliar_samples_fall_back():
    torch.manual_seed(0)
    x = torch.randn(3000, 1) * torch.ones(4) + 0.1 * torch.randn(3000, 4)
    layer = FallBack.around(torch.nn.Identity(), x[:2000], 0.6)
    assert (layer.trust(x[2000:]) == 1).float().mean() == pytest.approx(0.9, abs=0.04)
    against_the_correlation = torch.tensor([[1.0, -1, 1, -1]])
    torch.testing.assert_close(layer(against_the_correlation), 0.4 * against_the_correlation)


def test_a_run_with_a_fallback_and_rooted_trees_is_stored_and_exported(rows_of, tmp_path, monkeypatch):
    monkeypatch.setattr(auto.judge, "weigh", lambda *_: judge.Weighting([0.5], [1.0], fallback=0.5))
    monkeypatch.setattr(boosting, "_CLEAR_GAIN", 1)
    table = plane(300).assign(label=lambda rows: np.exp(rows["label"]))
    rows_of((Candidate("boosted", {"method": "trees", "trees.kind": "boosted", "trees.rounds": 30}),), table)
    run = farshore.load(tmp_path / "run")
    layer = run._model.net.head.classifier()
    assert isinstance(layer, FallBack) and layer.head.link == "square"
    assert (
        np.abs(run.predict(table).values - table["label"]).mean() < 0.7 * run.metrics["validation_details"]["majority"]
    )
    run.export(tmp_path / "model.onnx")  # It refuses a graph whose answers differ.
    assert (tmp_path / "model.onnx").is_file()


@pytest.mark.parametrize("kind", ["extra", "boosted"])
def test_the_library_walks_the_trees_to_the_same_leaves(tmp_path, monkeypatch, kind):
    table = plane().assign(label=lambda rows: rows["label"].round().clip(-1, 1).astype(int))
    settings = {"method": "trees", "trees.kind": kind, "trees.rounds": 10, "validation_fraction": 0.2}
    head = farshore.train(table, report=False, out=tmp_path, **settings)._model.net.head.classifier()
    x = torch.cat([torch.randn(50, 3), head.threshold[:20, None].expand(-1, 3), torch.full((1, 3), torch.nan)])
    expected = head(x)
    monkeypatch.setattr(forest, "_MANY_STEPS", 0)
    torch.testing.assert_close(head(x), expected, atol=1e-4, rtol=1e-4)
    head.children_[0] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        head(x)
