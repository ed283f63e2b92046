from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from runs import cli
from tiny_runs import ROOT

import farshore
from farshore.adapters import Adapter, Home, register
from farshore.adapters.base import ADAPTERS
from farshore.adapters.class_mix import likelihoods, most_likely_mix
from farshore.adapters.self_training import _balanced
from farshore.plugins import load_plugins
from farshore.testing import check_adapter

EVEN, SKEWED = [1 / 3] * 3, [0.87, 0.07, 0.06]


def site(shares, offset, seed, noise=0.7, count=300):
    generator = np.random.default_rng(seed)
    labels = generator.choice(3, count, p=shares)
    x = 3 * np.eye(3)[labels] + generator.normal(0, noise, (count, 3)) + offset
    return pd.DataFrame(x, columns=list("xyz")).assign(label=labels, domain="site")


def trained(method="linear", noise=0.7, metric="accuracy"):
    return _trained(method, noise, metric)


@cache
def _trained(method, noise, metric):
    table, out = site(EVEN, 0, 0, noise, 600).assign(domain="a"), ROOT / "adapters" / f"{method}-{noise}-{metric}"
    options = {"trees.rounds": 15, "trees.rate": 0.3} if method == "trees" else {}
    return farshore.train(table, labeled="a", method=method, metric=metric, set=options, report=False, out=out)


def scores(run, table):
    return [run.evaluate(table, adapt=each)["test_mean"] for each in (None, "auto")]


@pytest.mark.parametrize(("method", "offset"), [("linear", [4, 0, 0]), ("linear", [30, 0, 0]), ("trees", [8, 8, 0])])
def test_an_offset_is_mended(method, offset):
    plain, adapted = scores(trained(method), site(EVEN, offset, 1))
    assert plain < 0.7 and adapted > 0.95


@pytest.mark.parametrize("offset", [0, [0, 1, 0], [1, 1, 1]])
@pytest.mark.parametrize("metric", ["accuracy", "balanced-accuracy"])
def test_a_site_of_mostly_one_class_loses_nothing(offset, metric):
    plain, adapted = scores(trained(metric=metric), site(SKEWED, offset, 2))
    assert adapted >= plain - 0.01


def test_another_mix_is_followed_for_accuracy_alone():
    table = site(SKEWED, 0, 2, noise=2.0, count=1000)
    plain, adapted = scores(trained(noise=2.0), table)
    assert adapted > plain + 0.1
    plain, adapted = scores(trained(noise=2.0, metric="balanced-accuracy"), table)
    assert adapted == plain


def test_a_move_towards_one_class_is_not_taken_for_another_mix():
    plain, adapted = scores(trained(noise=1.0), site(EVEN, [1.2, -0.6, -0.6], 3, noise=1.0, count=1000))
    assert adapted >= plain - 0.01


def test_the_estimated_mix_is_the_true_one_whatever_weights_the_model_trained_with():
    generator = torch.Generator().manual_seed(0)

    def answers(shares):
        labels = torch.multinomial(torch.tensor(shares), 4000, True, generator=generator)
        x = 1.5 * torch.eye(3)[labels] + torch.randn(4000, 3, generator=generator)
        return (3 * x + torch.tensor([0, 1, -1])).softmax(1), torch.eye(3)[labels]

    mix, _ = most_likely_mix(*likelihoods(Home(None, *answers([0.6, 0.3, 0.1])), answers([0.1, 0.2, 0.7])[0]))
    assert mix.tolist() == pytest.approx([0.1, 0.2, 0.7], abs=0.03)


@pytest.mark.parametrize(("shares", "expected"), [([0.5, 0.3, 0.2],) * 2, ([0.1, 0.6, 0.3], [0.34, 0.34, 0.31])])
def test_pseudo_labels_keep_a_mix_between_the_training_one_and_an_even_one(shares, expected):
    found = _balanced(torch.tensor([shares] * 4), torch.tensor([0.9, 0.07, 0.03]))
    assert found[0].tolist() == pytest.approx(expected, abs=0.01)


def test_numbers_are_centred_only_where_the_whole_site_has_moved(tmp_path):
    generator = np.random.default_rng(0)

    def place(domain, real, offset):
        x = generator.normal(real, 1, (300, 5))
        return pd.DataFrame(x + offset).add_prefix("x").assign(label=x.sum(1), domain=domain)

    table = pd.concat([place("a", 0, 0), place("miscalibrated", 0, 1), place("warmer", [2, 0, 0, 0, 0], 0)])
    run = farshore.train(table, labeled="a", method="linear", report=False, out=tmp_path)
    plain, adapted = run.metrics["test"], run.evaluate(table, adapt="auto")["test"]
    assert adapted["miscalibrated"] < 0.5 < 4 < plain["miscalibrated"] and adapted["warmer"] == plain["warmer"] < 0.5


def test_an_adapted_run_is_stored_served_and_exported(tmp_path, capsys):
    from fastapi.testclient import TestClient

    from farshore.serving.app import make_app
    from farshore.serving.service import Service

    run, table = trained(), site(EVEN, [4, 0, 0], 1)[list("xyz")].round(4)
    table.to_csv(tmp_path / "site.csv", index=False)
    words = "update", run.path, "--unlabeled", tmp_path / "site.csv", "--out", tmp_path / "b", "--json"
    assert cli(capsys, *words).json["update"]["changed"]
    new, expected = farshore.load(tmp_path / "b"), run.predict(table, adapt="auto")
    assert new.predict(table).labels == expected.labels != run.predict(table).labels
    np.testing.assert_allclose(new.predict(table).probabilities, expected.probabilities, atol=1e-5)
    assert new.export(tmp_path / "b.onnx", samples=table)["check"]["max_difference"] < 1e-4
    with TestClient(make_app(Service(new._opened))) as client:
        served = client.post("/predict", json={"inputs": table[:20].to_dict("records")}).json()
    assert [each["label"] for each in served["predictions"]] == expected.labels[:20]


def test_a_site_like_home_leaves_the_model_as_it_is(tmp_path):
    table = site(EVEN, 0, 5)
    new = trained().update(unlabeled=table, out=tmp_path / "b")
    assert new.metrics["update"]["changed"] is False and "looks like" in new.metrics["update"]["reason"]
    np.testing.assert_array_equal(new.predict(table).probabilities, trained().predict(table).probabilities)


@pytest.mark.parametrize("name", [name for name, kind in ADAPTERS.available().items() if ADAPTERS.is_built_in(kind)])
def test_each_adapter_keeps_the_contract(name):
    check_adapter(name, "points")


def test_the_example_adapter_keeps_it_and_a_faulty_one_does_not(monkeypatch):
    monkeypatch.setattr(ADAPTERS, "members", dict(ADAPTERS.members))
    load_plugins([Path(__file__).parents[2] / "examples" / "recentre.py"])
    check_adapter("recentre", method="linear", target_type="number")

    @register
    class InPlace(Adapter):
        name = "in-place"

        def fit(self, model, site):
            model.calibration = {"temperature": 50.0}
            return model

    with pytest.raises(AssertionError, match="leave the given model as it is"):
        check_adapter("in-place", method="linear")
