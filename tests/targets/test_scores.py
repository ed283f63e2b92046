"""Scores and losses against scikit-learn's, and against their formulas."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics

from farshore import targets


def fitted(name, metric=None, labels=("a", "b", "c", "d")):
    target, labels = targets.find(name)(metric), pd.Series(labels, dtype="str")
    target.names = target.names_in(labels)
    target.fit(labels)
    return target


def details(target, outputs, truth, calibration=None):
    parts = [target.scores(), target.scores()]
    parts[0].add(outputs[:1], truth[:1])
    parts[1].add(outputs[1:], truth[1:])
    scores = target.scores().merge(parts)
    return scores.details(calibration or {}) | {"loss": scores.loss}


def test_classes():
    torch.manual_seed(0)
    labels = torch.tensor([0] * 50 + [1] * 20 + [3] * 10 + [-100] * 5)
    logits = torch.randn(85, 4) + 2 * torch.eye(4)[labels.clamp(min=0)]
    truth, guess, chances = labels[:80], logits[:80].argmax(1), logits[:80].double().softmax(1).numpy()
    found = details(fitted("class"), logits, labels)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truth, guess))
    recalls = metrics.recall_score(truth, guess, labels=[0, 1, 3], average=None)
    assert found["recall"] == pytest.approx(dict(zip("abd", recalls, strict=True)))
    assert found["balanced_accuracy"] == pytest.approx(recalls.mean())
    assert found["loss"] == pytest.approx(metrics.log_loss(truth, chances, labels=range(4)), 1e-5)
    wilson = stats.binomtest(int((truth == guess).sum()), 80).proportion_ci(method="wilson")
    assert found["interval"] == pytest.approx(list(wilson), 1e-3)
    assert found["majority"] == 50 / 80
    assert details(fitted("class", "balanced-accuracy"), logits, labels)["majority"] == pytest.approx(1 / 3)
    f1 = details(fitted("class", "f1"), logits, labels)
    assert f1["score"] == pytest.approx(metrics.f1_score(truth, guess, average="macro"))
    assert f1["interval"][0] < f1["score"] < f1["interval"][1]
    areas = [metrics.roc_auc_score(truth == label, chances[:, label]) for label in (0, 1, 3)]
    assert details(fitted("class", "auroc"), logits, labels)["score"] == pytest.approx(np.mean(areas))


def test_many_classes_keep_only_the_cells_that_occur():
    scores = fitted("class", labels=[str(n) for n in range(5000)]).scores()
    scores.add(torch.eye(5000)[[7, 7, 4999]], torch.tensor([7, 8, 4999]))
    assert scores.cells().tolist() == [[7, 8, 4999], [7, 7, 4999], [1, 1, 1]]


def test_miou_comes_from_one_matrix_over_all_pixels():
    torch.manual_seed(0)
    masks = [torch.randint(-1, 3, size).to(torch.int16) for size in ((4, 5), (20, 30))]
    masks = [mask.masked_fill(mask < 0, -100) for mask in masks]
    logits = [torch.randn(3, *mask.shape) for mask in masks]
    truth, guess = (
        np.concatenate([each.flatten() for each in part]) for part in (masks, [x.argmax(0) for x in logits])
    )
    expected = metrics.jaccard_score(truth[truth >= 0], guess[truth >= 0], average=None)
    found = details(fitted("mask", labels=list("abc")), logits, masks)
    assert list(found["iou"].values()) == pytest.approx(expected)
    assert found["interval"][0] <= found["score"] == pytest.approx(expected.mean())


def test_tags():
    generator = np.random.default_rng(0)
    truth = generator.random((60, 3)) < [0.5, 0.2, 0.1]
    labels = [";".join(np.array(list("abc"))[row]) or "none" for row in truth]
    target = fitted("multilabel", labels=labels)
    encoded = target.encode(pd.Series([*labels, ""]))
    assert (encoded[:60].numpy() == truth).all() and encoded[60].isnan().all()
    logits = torch.from_numpy(generator.normal(size=(61, 3))).float() + encoded.nan_to_num()
    found, chances = details(target, logits, encoded), logits[:60].double().sigmoid().numpy()
    assert found["auroc"] == found["score"] == pytest.approx(metrics.roc_auc_score(truth, chances))
    assert found["f1"] == pytest.approx(metrics.f1_score(truth, chances > 0.5, average="macro"))
    assert found["loss"] == pytest.approx(-np.log(np.where(truth, chances, 1 - chances)).mean(), 1e-5)
    assert found["majority"] == 0.5


def test_numbers_are_scored_in_their_own_units():
    generator = np.random.default_rng(0)
    values = 1e6 + 50 * generator.exponential(size=99)
    target = fitted("number", labels=list(map(str, values)))
    truth = target.encode(pd.Series(list(map(str, values))))
    outputs = truth + 0.3 * torch.from_numpy(generator.normal(size=(99, 1))).float()
    calibration, guess = target.calibrate(outputs, truth), target.answers(outputs, {})[:, 0].numpy()
    found = details(target, outputs, truth, calibration)
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(values, guess), 1e-5)
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(values, guess), 1e-5)
    assert found["r2"] == pytest.approx(metrics.r2_score(values, guess), 1e-5)
    assert found["majority"] == pytest.approx(np.abs(values - np.median(values)).mean(), 1e-5)
    assert calibration["radius"] == pytest.approx(np.sort(np.abs(values - guess))[89], 1e-4)
    errors = (outputs - truth).abs().numpy()
    assert found["loss"] == pytest.approx(np.where(errors < 0.1, 5 * errors**2, errors - 0.05).mean(), 1e-5)
