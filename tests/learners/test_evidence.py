"""Out-of-fold answers: who is kept together, what a fit may see, and who reads them."""

import numpy as np
import pandas as pd
import pytest
import torch

import farshore
from farshore import modalities, targets
from farshore.data.validation import repeated
from farshore.learners import boosting, judge
from farshore.modalities.portfolio import Candidate
from farshore.runner import execute
from farshore.targets.scores import independent_share

LINEAR = Candidate("linear", {"method": "linear"})
MLP = Candidate("mlp", {"method": "erm", "table.hidden": [16, 16]}, steps=(60, 60))


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Gives the run, and the evidence that the runner read."""
    found, validate = [], execute.validate
    monkeypatch.setattr(execute, "validate", lambda *given: found.append(validate(*given)) or found[-1])

    def run(data, **settings):
        return farshore.train(data, report=False, out=tmp_path / str(len(found)), **settings), found[-1][0]

    return run


def line(rows=200, noise=0.3, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(rows, 2))
    return pd.DataFrame(x, columns=["x", "y"]).assign(label=x.sum(1) + generator.normal(0, noise, rows))


@pytest.mark.parametrize("method", ["linear", "trees"])
def test_every_labeled_sample_is_answered_once_and_validation_is_their_score(train, method):
    run, evidence = train(line(), method=method)
    assert evidence.refitted and evidence.samples.meta["name"].is_unique and len(evidence) == 200
    target = run._model.target
    errors = (target.answers(evidence.outputs, {}) - target.truth(evidence.targets)).abs()
    assert run.metrics["validation"] == pytest.approx(float(errors.mean()))
    assert run.metrics["validation_details"]["coverage"] == pytest.approx(0.9, abs=0.01) and run.metrics["folds"] == 5
    assert float(errors.mean()) > 0.22  # The noise alone gives 0.24, and trees fit their own samples far closer.


@pytest.mark.parametrize(("given", "learns"), [({}, True), ({"validation_fraction": 0.1}, False)])
def test_the_final_fit_has_the_hold_out_unless_users_ask_for_one(train, given, learns):
    table = line().assign(name=range(200))
    settings = {"method": "trees", "trees.kind": "extra", "id_column": "name", "target_type": "number"} | given
    run, evidence = train(table, **settings)
    held = table[table["name"].astype(str).isin(evidence.samples.meta["name"][evidence.folds == 0])]
    assert len(evidence) == (200 if learns else len(held)) and 15 < len(held) < 25
    assert (np.abs(run.predict(held).values - held["label"]).mean() < 0.02) == learns


@pytest.mark.parametrize("together", ["group", "copies", "time"])
def test_folds_keep_together_what_is_not_independent(train, together):
    """The label is drawn once for ten neighbours, which share their inputs: only a leak could predict it."""
    generator, number = np.random.default_rng(0), np.arange(600) // 10
    x = generator.normal(size=(60, 4))[number] + (together != "copies") * generator.normal(0, 0.01, (600, 4))
    table = pd.DataFrame(x).add_prefix("x").assign(label=generator.choice(["a", "b"], 60)[number])
    more = {"group": {"subject": number}, "time": {"day": pd.date_range("2020-01-01", periods=600)}}.get(together, {})
    settings = {"method": "trees", "trees.kind": "extra"} | ({"group_column": "subject"} if together == "group" else {})
    run, evidence = train(table.assign(**more), **settings)
    assert pd.Series(evidence.folds).groupby(evidence.groups).nunique().max() == 1
    assert len(evidence) == 600 and run.metrics["validation"] < 0.72


def test_a_class_of_one_group_is_in_every_fit(train):
    table = line().assign(label=["a", "b"] * 95 + ["rare"] * 10, subject=np.arange(200) // 10)
    _, evidence = train(table, method="linear", group_column="subject")
    assert len(evidence) == 190 and "rare" not in set(evidence.samples.meta["label"])


def test_term_weights_do_not_see_the_labels_that_are_left_out(train, monkeypatch):
    """Terms are weighted by how well they tell the classes apart, so each fit needs weights of its own."""
    generator = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in generator.integers(150, size=20)) for _ in range(120)]
    table = pd.DataFrame({"text": texts, "label": generator.choice(["x", "y"], 120), "domain": list("ab") * 60})
    kind, seen = modalities.find("text"), []
    fit, decode = kind.fit, kind.decode

    def fitting(self, samples):
        self.fitted_to = set(samples.meta["key"])
        return fit(self, samples)

    def decoding(self, samples):
        seen.append((frozenset(self.fitted_to), frozenset(samples.meta["key"])))
        return decode(self, samples)

    monkeypatch.setattr(kind, "candidates", (Candidate("words", {"method": "linear", "backbone": "counts"}),))
    monkeypatch.setattr(kind, "fit", fitting)
    monkeypatch.setattr(kind, "decode", decoding)
    _, evidence = train(table, labeled="a,b")
    meta = evidence.samples.meta.assign(fold=evidence.folds)
    left_out = [*meta.groupby("fold")["key"], *meta[meta["fold"] > 0].groupby("domain")["key"]]
    for name, keys in left_out:
        assert any(read == set(keys) and not read & fitted for fitted, read in seen), name


def test_a_network_among_refitted_members_answers_for_the_hold_out_alone(train, monkeypatch):
    monkeypatch.setattr(modalities.find("table"), "candidates", (LINEAR, MLP))
    for weights, rows in ([0.7, 0.3], 200), ([0.3, 0.7], 20):
        monkeypatch.setattr(judge, "weigh", lambda *_, weights=weights: judge.Weighting([0.5, 0.5], weights))
        run, evidence = train(line())
        assert len(evidence) == pytest.approx(rows, abs=3) and evidence.refitted
        held, (lead, other) = evidence.folds == 0, evidence.members
        torch.testing.assert_close(evidence.outputs[held], run._model.blend([lead[held], other[held]]))
        torch.testing.assert_close(evidence.outputs[~held], lead[~held], atol=1e-4, rtol=0)
        assert other[~held].isnan().all()


def test_an_easy_hold_out_does_not_favour_a_network():
    target, generator = targets.find("number")(), torch.Generator().manual_seed(0)
    target.names, truth = ["value"], torch.randn(400, 1, generator=generator)
    target.fit(pd.Series(["-1", "0", "1"]))
    errors = torch.randn(400, 1, generator=generator) * torch.where(torch.arange(400) < 40, 0.1, 0.5)[:, None]
    refitted, network = judge.TestAnswers(), judge.TestAnswers()
    refitted.add(judge.VALIDATION, target.answers(truth + errors, {}), truth)
    network.add(judge.VALIDATION, target.answers(truth + 2 * errors, {})[:40], truth[:40])
    assert judge.skill(target, network) > judge.skill(target, refitted)
    first, second = judge.comparable_skills(target, [refitted, network])
    assert first > second


@pytest.mark.parametrize("metric", ["accuracy", "balanced-accuracy", "f1", "auroc"])
def test_intervals_cover_the_truth_where_whole_groups_fail(metric):
    target, generator = targets.find("class")(metric), np.random.default_rng(0)
    target.names, groups, labels = ["a", "b"], np.arange(300) // 20, torch.arange(300) % 2
    target.fit(pd.Series(["a", "b"]))
    covered = []
    for _ in range(12 if metric in ("f1", "auroc") else 60):
        scores, right = target.scores(), torch.from_numpy(generator.random(15) < 0.7)[groups]
        scores.add(torch.eye(2)[torch.where(right, labels, 1 - labels)], labels)
        low, high = scores.details({}, independent_share(groups))["interval"]
        covered.append(low <= 0.7 <= high and high - low < 0.65)
    assert np.mean(covered) > 0.8


def test_a_test_domains_interval_counts_its_groups(train):
    table = line(400).assign(subject=np.arange(400) // 20, domain=["a"] * 200 + ["b"] * 200)
    given = ({"group_column": "subject"}, {"ignore_columns": "subject"})
    runs = [train(table, method="linear", labeled="a", **each)[0] for each in given]
    grouped, plain = (np.ptp(run.metrics["test_details"]["b"]["interval"]) for run in runs)
    assert grouped / plain == pytest.approx(20**0.5, rel=0.2)


@pytest.mark.parametrize("sign", [1, -1])
def test_answers_and_bounds_keep_the_sign_of_the_labels(train, tmp_path, sign):
    import onnxruntime

    table = line()
    run, _ = train(table.assign(label=sign * np.exp(table["label"])), method="linear")
    found = run.predict(new := line(seed=1).drop(columns="label"))
    ends = sign * np.stack([found.values, found.low, found.high])
    assert ends.min() == 0 and (ends.max(0) > 0).all()
    if sign < 0:  # Exporting is slow, and the graph differs only in a constant.
        return
    run.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert np.allclose(
        sign * np.stack(session.run(None, {session.get_inputs()[0].name: new.to_numpy()})), ends, atol=1e-4
    )


def test_the_prior_is_added_only_where_the_metric_gains_from_it(train):
    table = line(600, noise=2)
    table["label"] = np.where(table["label"] > 3, "rare", "common")
    plain, balanced = (
        train(table, method="ridge", backbone="columns", metric=metric)[0].metrics["validation_details"]
        for metric in ("accuracy", "balanced-accuracy")
    )
    assert plain["accuracy"] > 0.85 and balanced["recall"]["rare"] > 0.6


def test_weights_become_repeats():
    assert repeated(np.array([2.0, 0, 1])).tolist() == [0, 0, 2]
    for weights in np.array([0.5, 0, 0.3, 0.2]), np.array([5e6, 0, 3e6, 2e6]):
        assert np.bincount(repeated(weights)).tolist() == [20, 0, 12, 8]


def test_lightgbm_takes_one_thread_on_macos(monkeypatch):
    monkeypatch.setattr(boosting.sys, "platform", "darwin")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    assert boosting._threads() == 1


def test_auto_goes_on_where_lightgbm_lacks_openmp(train, monkeypatch):
    boosted = Candidate("boosted", {"method": "trees", "trees.kind": "boosted"})
    monkeypatch.setattr(modalities.find("table"), "candidates", (boosted, LINEAR))
    monkeypatch.setattr(boosting, "require", lambda *_: (_ for _ in ()).throw(OSError("libomp.dylib")))
    metrics = train(line())[0].metrics
    assert metrics["method"] == "linear" and "brew install libomp" in metrics["candidates"][0]["reason"]
