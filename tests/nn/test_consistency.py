import math

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

from farshore.nn.consistency import attention_consistency, jensen_shannon


def slow_js(logits):
    each = softmax(logits, 1)
    return np.mean([entropy(p, each.mean(0)) for p in each])


def test_jensen_shannon_matches_its_formula_on_vectors_and_maps():
    torch.manual_seed(0)
    logits = 3 * torch.randn(3, 5, 4)
    expected = np.mean([slow_js(logits[:, n].numpy()) for n in range(5)])
    assert jensen_shannon(logits).item() == pytest.approx(expected, rel=1e-5)
    assert jensen_shannon(logits.mT[:, None, :, :, None]).item() == pytest.approx(expected, rel=1e-5)


def test_jensen_shannon_runs_from_zero_to_log_views():
    assert jensen_shannon(torch.randn(1, 5, 4).expand(3, -1, -1)).item() == pytest.approx(0, abs=1e-6)
    assert jensen_shannon(1e4 * torch.eye(3)[:, None]).item() == pytest.approx(math.log(3))


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_attention_consistency_matches_its_formula(classes):
    torch.manual_seed(0)
    maps, labels, terms = 2 * torch.randn(2, 5, classes, 6), torch.randint(classes, (5,)), []
    for views, label in zip(maps.transpose(0, 1).numpy(), labels.tolist(), strict=True):
        wrong = sorted(set(range(classes)) - {label}, key=lambda k: -views[0, k].sum())[:3]
        negative = sum(-np.log(softmax(view[k])).mean() for view in views for k in wrong) / 2
        terms.append(slow_js(views[:, label]) + negative)
    assert attention_consistency(maps, labels).item() == pytest.approx(np.mean(terms), rel=1e-5)


def test_flat_maps_cost_only_the_floor_of_the_negative_term():
    loss = attention_consistency(torch.zeros(2, 3, 7, 49), torch.tensor([0, 3, 6]))
    assert loss.item() == pytest.approx(3 * math.log(49))
