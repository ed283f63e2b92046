"""`farshore.sklearn`: scikit-learn's own checks, and what its users do."""

import logging
import os
import pickle
import random
import tempfile
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import farshore
from farshore.sklearn import Classifier, Regressor

EXCEPTIONS = {}


def numbers(count=60):
    x = np.random.default_rng(0).normal(size=(count, 3))
    return x, x[:, 0] + 2 * x[:, 1]


QUICK = [Classifier("linear", set={"linear.kind": "ridge"}), Regressor("linear", set={"linear.kind": "ridge"})]


@parametrize_with_checks(QUICK, expected_failed_checks=lambda _: EXCEPTIONS)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_a_mixed_frame_is_all_data_and_labels_come_back_as_given():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "split": generator.choice(["left", "right"], 120),
            "label": pd.array(generator.integers(0, 2, 120), "Int64"),
            "domain": pd.Categorical(generator.choice(list("pq"), 120)),
            "text": [f"note {number} on this" for number in range(120)],
            "when": pd.date_range("2024-01-01", periods=120),
        },
        pd.Index(range(500, 380, -1), name="id"),
    )
    y = np.array(["a", "A", "NA", "=1"])[(frame["split"] == "left") + 2 * frame["label"].to_numpy(int)]
    frame.loc[frame.index[3], "domain"] = None
    fitted = Classifier(effort="fast").fit(frame, y)
    assert fitted.classes_.tolist() == ["=1", "A", "NA", "a"] and fitted.score(frame, y) > 0.95
    assert fitted.feature_names_in_.tolist() == list(frame) and fitted.metrics_["validation"] > 0.9
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame.drop(columns="when"))


def test_auto_pickles_as_an_ensemble_and_leaves_the_host_as_it_was(tmp_path, monkeypatch, capfd):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, list(warnings.filters), dict(os.environ), logging.getLogger("farshore").level

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (x, y), before = numbers(100), state()
    fitted = Regressor().fit(x, y + 3 * np.abs(x[:, 2]))
    restored = pickle.loads(pickle.dumps(fitted))
    assert sum(each["weight"] > 0 for each in fitted.metrics_["candidates"]) > 1
    np.testing.assert_allclose(restored.predict(x), fitted.predict(x), atol=1e-6)
    low, high = restored.predict_interval(x).T
    assert np.mean((low <= y + 3 * np.abs(x[:, 2])) & (y + 3 * np.abs(x[:, 2]) <= high)) >= 0.8
    assert state() == before and not list(tmp_path.glob("farshore*")) and "Candidate" not in capfd.readouterr().err


def test_domains_reach_a_pipeline_s_step_under_cross_validation():
    (x, y), domains = numbers(), np.array(["north", "south"] * 30)
    with pytest.raises(farshore.UsageError, match="domains"):
        Classifier("vrex").fit(x, y > 0)
    pipeline = make_pipeline(StandardScaler(), Classifier("vrex", epochs=30, set={"lr": 0.02}))
    assert cross_val_score(pipeline, x, y > 0, cv=2, params={"classifier__sample_domain": domains}).mean() > 0.75
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(StandardScaler(), Regressor("linear").set_fit_request(sample_domain=True))
        assert len(clone(routed).fit(x, y, sample_domain=domains)[-1].metrics_["labeled"]) == 2


def test_labels_of_a_negative_domain_are_never_read_and_missing_ones_need_domains():
    (x, y), domains = numbers(), np.repeat([1, -2], 30)
    labels = (y > 0).astype(int)
    hidden = Classifier("linear").fit(x, np.where(domains < 0, 7, labels), sample_domain=domains)
    missing = Classifier("linear").fit(x, np.where(domains < 0, None, labels), sample_domain=domains.astype(str))
    assert hidden.classes_.tolist() == [0, 1] and hidden.metrics_["samples"]["unlabeled"] == 30
    np.testing.assert_array_equal(hidden.predict_proba(x), missing.predict_proba(x))
    with pytest.raises(ValueError, match="sample_domain"):
        Classifier("linear").fit(x, ["a", "b", np.nan] * 20)


def test_texts_and_recordings():
    texts, y = [f"{word} thing {number}" for number in range(15) for word in ("good", "bad")], [1, 0] * 15
    fitted = Classifier("erm", backbone="mlp", epochs=20).fit(texts, y)
    assert pickle.loads(pickle.dumps(fitted)).predict(["bad thing", "good thing", "good.csv"]).tolist() == [0, 1, 1]
    waves = np.sin(np.arange(32) * np.where(y, 2.0, 0.3)[:, None] + np.arange(30)[:, None])[..., None]
    assert Classifier("linear", modality="series").fit(waves, y).score(waves, y) == 1


def test_weights_decide_between_conflicting_samples():
    x = np.random.default_rng(0).normal(size=(200, 2))
    first = np.arange(200) < 100
    y = np.where(first, x[:, 0] > 0, x[:, 0] < 0)
    for weights, rows in (np.where(first, 1, 0.1), first), (np.where(first, 0, 3), ~first):
        assert clone(QUICK[0]).fit(x, y, weights).score(x[rows], y[rows]) > 0.85
    with pytest.raises(ValueError, match="sample_domain="):
        Classifier().fit(x, y, np.where(first, "north", "south"))


@pytest.mark.parametrize("tags", [False, True])
def test_predict_follows_a_required_recall_whose_class_is_named_as_in_y(tags):
    x, value = numbers(400)
    found = value + np.random.default_rng(1).normal(0, 2, 400) > 1
    y = np.column_stack([x[:, 2] > 0, found]).astype(int) if tags else np.where(found, 1, 2)
    fitted = Classifier("linear", set={"min_recall": {1: 0.9}}).fit(x, y)
    given, likeliest = fitted.predict(x) == 1, fitted.predict_proba(x)[:, int(tags)] > 0.5
    assert (given[:, 1] if tags else given)[found].mean() >= 0.9 > likeliest[found].mean()
    with pytest.raises(ValueError, match="min_recall names 7"):
        Classifier("linear", set={"min_recall": {7: 0.9}}).fit(x, y)


def test_a_wide_sparse_matrix_stays_sparse():
    y = np.arange(200) % 2
    noise = sparse.random_array((200, 10**6), density=5e-6, rng=np.random.default_rng(0))
    x = sparse.hstack([noise, np.eye(2)[y]]).tocsr()
    fitted = Classifier("linear").fit(x[:150], y[:150])
    assert (
        fitted.n_features_in_ == 10**6 + 2 and pickle.loads(pickle.dumps(fitted)).score(x[150:].tocoo(), y[150:]) == 1
    )
