"""The portfolio and its judge, on small generated tables and tiny backbones."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import farshore
from farshore import modalities, targets
from farshore.learners import judge, trial
from farshore.learners.resolve import with_method
from farshore.modalities.portfolio import Candidate
from farshore.modalities.table.modality import Table
from farshore.settings import Settings, merge, parse

QUICK = (
    Candidate("linear", {"method": "linear"}),
    Candidate("trees", {"method": "trees", "trees.kind": "boosted", "trees.rounds": 40}),
    Candidate("mlp", {"method": "erm", "table.hidden": [16, 16]}, steps=(30, 30)),
)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(Table, "candidates", QUICK)


def sloping(rows=240):
    """Trees fit each domain well, and cannot follow the slope into the next."""
    generator = np.random.default_rng(0)
    x = np.sort(generator.uniform(0, 3, rows))
    label = 10 * x + generator.normal(0, 0.3, rows)
    return pd.DataFrame(
        {
            "x": x,
            "y": x + generator.normal(0, 0.3, rows),
            "label": label,
            "domain": np.array(list("abc"))[x.astype(int)],
        }
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("auto", "standard")),
        ({"metric": "f1", "seed": 3, "table.date_order": "day-first"}, ("auto", "standard")),
        ({"effort": "fast"}, ("erm", None)),
        ({"epochs": 2}, ("erm", None)),
        ({"table.dropout": 0.5}, ("erm", None)),
        ({"method": "auto+mixup"}, ("erm+mixup", None)),
        ({"epochs": 2, "effort": "thorough"}, ("auto", "thorough")),
        ({"method": "trees", "effort": "thorough"}, ("trees", None)),
    ],
)
def test_describing_a_model_makes_auto_fast(given, expected):
    settings = with_method(parse(Settings, merge(given)), Table, "class")
    assert (settings.method, settings.effort) == expected


@pytest.mark.parametrize("labeled", ["a", "a,b"])
def test_the_judge_prefers_what_extrapolates(quick, tmp_path, labeled):
    run = farshore.train(sloping(), labeled=labeled, test="c", report=False, out=tmp_path)
    rows = {row["name"]: row for row in run.metrics["candidates"]}
    assert 2 * rows["trees"]["validation"] < rows["trees"]["shifted_validation"]
    assert rows["linear"]["weight"] > 0.5 and run.metrics["method"] == "linear"
    assert sum(row["weight"] for row in rows.values()) == pytest.approx(1) and all(
        row["reason"] for row in rows.values()
    )
    assert not (tmp_path / "checkpoint").exists() and (tmp_path / "log.jsonl").is_file()


def test_test_labels_change_nothing_and_a_stopped_run_resumes(quick, toy, tmp_path, monkeypatch):
    table = pd.read_csv(toy("table")["data"])
    settings = {"labeled": "a", "unlabeled": "u", "test": "t", "report": False}
    whole = farshore.train(table, **settings, out=tmp_path / "whole")
    table.loc[table["domain"].isin(["t", "u"]), "label"] = "bee"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(judge, "weigh", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        farshore.train(table, **settings, out=tmp_path / "again")
    assert (tmp_path / "again/checkpoint/mlp/checkpoint/last.safetensors").is_file()
    again = farshore.train(table, **settings, out=tmp_path / "again", resume=True)
    assert np.array_equal(farshore.load(again.path).predict(table).probabilities, whole.predict(table).probabilities)


def test_a_model_that_cannot_be_fetched_is_left_out(toy, tmp_path, monkeypatch, said):
    keywords = {key: toy("image")[key] for key in ("data", "labeled", "report", "image_size")}
    kind = modalities.find("image")
    small = replace(kind.candidates[2], settings=kind.candidates[2].settings | {"backbone": "convnet"}, steps=(6, 6))
    frozen = Candidate("frozen", kind.candidates[0].settings | {"backbone": str(toy("image")["backbone"])})
    missing = Candidate("missing", {"method": "ridge", "backbone": "nobody/nothing"})
    monkeypatch.setattr(kind, "candidates", (missing, frozen, small))
    run = farshore.train(**keywords, test="t", unlabeled="u", effort="thorough", out=tmp_path)
    rows = json.loads((tmp_path / "metrics.json").read_text())["candidates"]
    assert [row["method"] for row in rows[:3]] == [None, "self-train", "erm"] and rows[0]["weight"] == 0
    assert any("missing is left out" in line for line in said)
    assert run.evaluate(keywords["data"], "b", adapt="auto")["adapt"] == "auto"


@pytest.mark.parametrize("name", modalities.names())
def test_every_candidate_has_valid_settings(name):
    kind = modalities.find(name)
    assert len({each.name for each in kind.candidates}) == len(kind.candidates) > 1 and kind.shifts
    for candidate in kind.candidates:
        methods = candidate.settings["method"]
        for method in [methods] if isinstance(methods, str) else methods:
            more = [*candidate.if_harmless.values(), {"method": method, "unlabeled": "u"}]
            settings = parse(Settings, merge(candidate.settings, *more))
            assert trial.make_learner(settings).parts and kind(settings).options is not None
        assert candidate.if_harmless.keys() <= kind.symmetries.keys()


def numbers_evidence(error_at_home, error_away, readable=1.0, away=judge.DOMAINS):
    target, generator = targets.find("number")(), torch.Generator().manual_seed(0)
    target.names, truth = ["value"], torch.randn(400, 1, generator=generator)
    target.fit(pd.Series(["-1", "0", "1"]))
    evidence = judge.TestAnswers(readable=readable)
    for test, error in ((judge.VALIDATION, error_at_home), (away, error_away)):
        evidence.add(test, target.answers(truth + error * torch.randn(400, 1, generator=generator), {}), truth)
    return target, evidence


PLAIN, FALLBACK = Candidate("plain", {}), Candidate("fallback", {}, fallback=True)


def test_weights():
    (target, homebody), (_, traveller) = numbers_evidence(0.05, 0.9), numbers_evidence(0.2, 0.2)
    both, illiterate = [homebody, traveller], numbers_evidence(0.2, 0.2, readable=0.1)[1]
    assert judge.weigh(target, both, [PLAIN, PLAIN]).weights == [0, 1]
    assert judge.weigh(target, both, [FALLBACK, PLAIN]).weights == pytest.approx([0.02, 0.98], abs=1e-3)
    assert judge.weigh(target, [numbers_evidence(0.3, 0.5)[1], illiterate], [PLAIN, PLAIN]).weights[1] == 0


@pytest.mark.parametrize(("error_away", "least", "most"), [(0.2, 1, 1), (0.9, 0.1, 0.4), (3.0, 0.05, 0.25)])
def test_a_model_that_loses_its_skill_is_drawn_towards_the_constant(error_away, least, most):
    target, evidence = numbers_evidence(0.1, error_away)
    weighting = judge.weigh(target, [evidence], [PLAIN])
    assert weighting.weights == [1] and least <= round(1 - weighting.fallback, 6) <= most


@pytest.mark.parametrize(("error_at_home", "weights"), [(0.2, [1, 0]), (0.1, [0, 1])])
def test_made_up_shifts_decide_only_between_candidates_that_are_as_good_at_home(error_at_home, weights):
    target, fragile = numbers_evidence(0.1, 0.9, away=judge.SHIFTS)
    sturdy = numbers_evidence(error_at_home, 0.2, away=judge.SHIFTS)[1]
    assert judge.weigh(target, [fragile, sturdy], [PLAIN, PLAIN]).weights == weights


def clusters(shares, offset, seed):
    generator = np.random.default_rng(seed)
    labels = generator.choice(3, 300, p=shares)
    return torch.tensor(3 * np.eye(3)[labels] + generator.normal(0, 0.7, (300, 3)) + offset), torch.tensor(labels)


def site(shares, offset, seed, domain):
    rows, labels = clusters(shares, offset, seed)
    return pd.DataFrame(rows.numpy(), columns=list("xyz")).assign(label=labels.numpy(), domain=domain)


def test_self_training_leaves_a_skewed_domain_alone(tmp_path, said):
    table = pd.concat([site([1 / 3] * 3, 0, 0, "a"), site([0.87, 0.07, 0.06], [0, 1, 0], 1, "u")])
    settings = {"labeled": "a", "unlabeled": "u", "backbone": "columns", "report": False}
    runs = [farshore.train(table, method=name, out=tmp_path / name, **settings) for name in ("ridge", "self-train")]
    assert np.allclose(*(run.predict(table).probabilities for run in runs), atol=1e-5)
    assert any("'u' is left alone" in line for line in said)
