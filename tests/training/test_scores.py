import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from farshore.training.optimizer import lr_factor
from farshore.training.scores import Tally


def test_scores_equal_scikit_learns():
    torch.manual_seed(0)
    targets = torch.tensor([0] * 50 + [1] * 20 + [3] * 10 + [-100] * 5)
    logits = torch.randn(85, 4) + 2 * torch.eye(4)[targets.clamp(min=0)]
    parts = [Tally(4), Tally(4)]
    parts[0].add(logits[:30], targets[:30])
    parts[1].add(logits[30:], targets[30:])
    tally, truth, guess = Tally.joined(parts), targets[:80], logits[:80].argmax(1)
    details = tally.details("accuracy", "abcd")
    assert details["accuracy"] == pytest.approx(metrics.accuracy_score(truth, guess))
    recalls = metrics.recall_score(truth, guess, labels=[0, 1, 3], average=None)
    assert details["recall"] == pytest.approx(dict(zip("abd", recalls, strict=True)))
    assert details["balanced_accuracy"] == pytest.approx(recalls.mean())
    assert tally.loss == pytest.approx(
        metrics.log_loss(truth, logits[:80].double().softmax(1).numpy(), labels=range(4)), 1e-5
    )
    wilson = stats.binomtest(int((truth == guess).sum()), 80).proportion_ci(method="wilson")
    assert details["interval"] == pytest.approx(list(wilson), 1e-3)
    assert details["majority"] == 50 / 80
    assert tally.details("balanced-accuracy", "abcd")["majority"] == pytest.approx(1 / 3)


def test_miou_comes_from_one_matrix_over_all_pixels():
    torch.manual_seed(0)
    masks = [torch.randint(-1, 3, size).to(torch.int16) for size in ((4, 5), (20, 30))]
    masks = [mask.masked_fill(mask < 0, -100) for mask in masks]
    logits, tally = [torch.randn(3, *mask.shape) for mask in masks], Tally(3)
    tally.add(logits, masks)
    truth, guess = (
        np.concatenate([each.flatten() for each in part]) for part in (masks, [x.argmax(0) for x in logits])
    )
    expected = metrics.jaccard_score(truth[truth >= 0], guess[truth >= 0], average=None)
    details = tally.details("miou", "abc")
    assert list(details["iou"].values()) == pytest.approx(expected) and details["score"] == pytest.approx(
        expected.mean()
    )
    assert details["interval"][0] <= details["score"] <= details["interval"][1]


def test_schedules():
    assert [lr_factor("step", 0, step, 10) for step in (0, 7, 8)] == [1, 1, 0.1]
    assert lr_factor("cosine", 0, 5, 10) == pytest.approx(0.5)
    assert lr_factor("poly", 0, 5, 10) == pytest.approx(0.5**0.9)
    assert [lr_factor("constant", 0.3, step, 10) for step in range(5)] == pytest.approx([0.25, 0.5, 0.75, 1, 1])
