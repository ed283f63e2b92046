import numpy as np
import pytest
import torch
from sklearn import linear_model

from farshore.nn.least_squares import Ridge, most_confident, nearest_neighbours, spread


def blobs(counts, distance, seed=0):
    torch.manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return torch.randn(len(labels), 5) + distance * torch.eye(5)[labels], labels


def reference(features, labels, penalty, rows):
    """scikit-learn's fit to these rows, under the weights and the penalty of all rows."""
    x, y = features.double().numpy(), labels.numpy()
    weights = 1 / np.bincount(y)[y] / (y.max() + 1)
    alpha = penalty * np.average((x - weights @ x) ** 2, axis=0, weights=weights).mean()
    return linear_model.Ridge(alpha).fit(x[rows], np.eye(y.max() + 1)[y[rows]], weights[rows])


@pytest.mark.parametrize("penalty", [0.02, 2])
def test_ridge_and_its_leave_one_out_scores(penalty):
    features, labels = blobs([12, 5, 3], 2)
    fit, rows = Ridge(features, labels, 3), np.arange(20)
    weight, bias = fit.solve(penalty)
    expected = reference(features, labels, penalty, rows)
    assert np.allclose(weight, expected.coef_, atol=1e-5) and np.allclose(bias, expected.intercept_, atol=1e-5)
    left_out = [reference(features, labels, penalty, rows != row).predict(features[[row]])[0] for row in rows]
    assert np.allclose(fit.left_out(penalty), left_out, atol=1e-4)


def test_spreading_equals_its_formula():
    features, _ = blobs([15, 15], 3)
    start, centred = torch.rand(30, 2), (features - features.mean(0)).numpy()
    graph = np.zeros((30, 30))
    for row, own in enumerate(centred):
        graph[row, np.argsort([-own @ other / np.linalg.norm(other) for other in centred])[:4]] = 1 / 4
    limit = np.linalg.solve(np.eye(30) - 0.5 * graph, 0.5 * start.numpy())
    assert np.allclose(spread(start, nearest_neighbours(features, 3), 0.5), limit, atol=1e-3)


def test_each_class_keeps_its_most_confident():
    first = torch.tensor([0.99, 0.98, 0.97, 0.96, 0.4, 0.45])
    assert most_confident(torch.stack([first, 1 - first], 1), 0.5).tolist() == [True, True, False, False, True, False]
