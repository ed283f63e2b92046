import math

import numpy as np
import pytest
import torch
from small_modalities import assert_restores, fitted, index_of, model_inputs

from farshore.errors import UsageError
from farshore.modalities.sparse.modality import Sparse


def rows(*samples, labels=None):
    return index_of(
        labels,
        indices=[np.array(list(sample), np.int32) for sample in samples],
        values=[np.array(list(sample.values()), np.float32) for sample in samples],
    )


TRAIN = rows({0: 2, 1: 1}, {0: 1, 4: -3}, {0: 5, 1: 1, 2: 1}, {})


def test_the_papers_model_on_raw_counts():
    sparse, backbone = fitted(Sparse, rows({0: 2}, {4999: 7}), weighting="raw", hidden="1000,500", dropout=0.4)
    assert [tuple(block.body[0].weight.shape) for block in backbone.blocks] == [(1000, 5000), (500, 1000)]
    assert model_inputs(sparse, rows({0: 3, 4999: 4}))[0, [0, 1, 4999]].tolist() == [3, 0, 4]


def test_tfidf_follows_its_formula():
    x = model_inputs(fitted(Sparse, TRAIN, weighting="tfidf")[0], TRAIN)
    expected = torch.tensor([math.log(2) * (1 + math.log(5 / 4)), 0, 0, 0, -math.log(4) * (1 + math.log(5 / 2))])
    torch.testing.assert_close(x[1], expected / expected.norm())
    assert not x[3].any()


def test_relevance_follows_its_formula():
    samples = [{0: 1, 1: 1}, {0: 1}, {0: 1, 2: 1}, {0: 1, 1: 1}, {2: 1}, {}]
    labels = ["a", "b", "c", "a", "b", "d"]
    own = {
        name: [f for each, label in zip(samples, labels, strict=True) if label == name for f in each] for name in "abc"
    }
    rates = [[listed.count(feature) / len(listed) * 8 / 3 + 2 for listed in own.values()] for feature in range(3)]
    expected = torch.tensor([math.log(max(each) / min(each)) + 0.1 for each in rates])
    x = model_inputs(fitted(Sparse, rows(*samples, labels=labels))[0], rows({0: 1, 1: 1, 2: 1}))
    torch.testing.assert_close(x[0], expected / expected.norm())


def test_features_that_training_lacks_are_dropped_with_a_note():
    sparse, _ = fitted(Sparse, TRAIN)
    wider = rows({0: 2, 1: 1, 3: 9, 2**31 - 1: 9})
    assert torch.equal(model_inputs(sparse, wider), model_inputs(sparse, TRAIN)[:1])
    assert sparse.notes(TRAIN) == [] and "2 of 4 values" in sparse.notes(wider)[0]
    assert model_inputs(sparse, rows({}, {9: 1})).tolist() == [[0] * 5] * 2


def test_huge_indices_keep_the_commonest(tmp_path):
    train = rows({7: 1, 2**30: 2}, {2**30: 3, 99: 4}, {99: 5})
    sparse, backbone = fitted(Sparse, train, weighting="raw", max_features=2)
    assert model_inputs(sparse, train).tolist() == [[0, 2], [4, 3], [5, 0]]
    assert_restores(sparse, backbone, train, tmp_path)


def test_augmentation_hides_entries():
    train = rows(dict.fromkeys(range(100), 1), {0: 1})
    sparse, _ = fitted(Sparse, train, weighting="raw", blank=0.5)
    x = sparse.augment(sparse.decode(train), None)[0][0]
    assert set(x.tolist()) == {0, 2} and 30 < x.count_nonzero() < 70


def test_no_features_at_all():
    with pytest.raises(UsageError, match="No training sample has a feature"):
        fitted(Sparse, rows({}, {3: 0}))
