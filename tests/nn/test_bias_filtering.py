import math

import numpy as np
import pytest
import torch

from farshore.nn.bias_filtering import DomainAttention, cluster, information_loss


def entropy(p):
    return -sum(each * math.log(each) for each in p)


@pytest.mark.parametrize(("samples", "classes"), [(1, 2), (7, 3), (32, 10)])
def test_information_loss_matches_its_formula(samples, classes):
    torch.manual_seed(0)
    logits = 3 * torch.randn(samples, classes)
    p = logits.double().softmax(1).numpy()
    expected = np.mean([entropy(row) for row in p]) - entropy(p.mean(0))
    assert information_loss(logits).item() == pytest.approx(expected, abs=1e-5)
    assert -math.log(classes) <= information_loss(logits) <= 1e-6


def test_information_loss_is_lowest_for_balanced_certain_predictions():
    balanced = (1e4 * torch.eye(4).repeat(3, 1)).requires_grad_()
    collapsed = (1e4 * torch.eye(4)[[0] * 12]).requires_grad_()
    assert information_loss(balanced).item() == pytest.approx(-math.log(4))
    assert information_loss(collapsed).item() == pytest.approx(0, abs=1e-6)
    assert torch.autograd.grad(information_loss(collapsed), collapsed)[0].isfinite().all()


def test_clustering_matches_its_formula():
    torch.manual_seed(0)
    features, probabilities = torch.randn(40, 5), (2 * torch.randn(40, 3)).softmax(1)
    points = [np.append(row, 1) / np.linalg.norm(np.append(row, 1)) for row in features.numpy()]

    def nearest(centroids):
        return [int(np.argmax([point @ each / np.linalg.norm(each) for each in centroids])) for point in points]

    first = nearest([np.average(points, 0, probabilities[:, k].numpy()) for k in range(3)])
    second = nearest([np.mean([p for p, label in zip(points, first, strict=True) if label == k], 0) for k in range(3)])
    assert first != second
    assert cluster(features, probabilities).tolist() == second


def test_clustering_recovers_blobs_from_poor_predictions():
    torch.manual_seed(0)
    truth = torch.arange(3).repeat(50)
    features = 4 * torch.eye(3)[truth] + 0.3 * torch.randn(150, 3)
    probabilities = (torch.eye(3)[truth] + torch.randn(150, 3)).softmax(1)
    assert (probabilities.argmax(1) != truth).sum() > 30
    assert torch.equal(cluster(features, probabilities), truth)


def test_an_empty_cluster_attracts_nothing():
    # The last sample points away from the only centroid, so a zero centroid would be nearer.
    features = torch.tensor([[9.0], [9.0], [9.0], [-9.0]])
    assert cluster(features, torch.tensor([[0.0, 1.0, 0.0]] * 4)).tolist() == [1] * 4


@pytest.mark.parametrize("domains", [1, 2, 3])
@torch.no_grad()
def test_attention_matches_its_formula_row_by_row(domains):
    torch.manual_seed(0)
    attention, r = DomainAttention(domains, 5), 2 * torch.randn(domains, 4, 5)
    assert torch.equal(attention(r), r)
    attention.alpha.normal_()
    expected = r.clone()
    for i, n, j, a in np.ndindex(domains, 4, domains, 5):
        weights = (attention.query[i](r[j, n])[a] * attention.key[i](r[i, n])).softmax(0)
        expected[i, n, a] += attention.alpha[i] * weights @ attention.value[i](r[i, n]) / (domains + 1)
    torch.testing.assert_close(attention(r), expected)


def errors(samples, seed, shuffle=False):
    """Of the direct and of the two-stage regression, in the linear model of the paper's Theorem 1."""
    rng = np.random.default_rng(seed)
    shared, own, other = rng.standard_normal((3, samples, 4))
    beta, labeled, unlabeled = np.array([1.0, -2.0, 0.5, 3.0]), shared + own, shared + other
    y = labeled @ beta + own.sum(1)
    if shuffle:
        unlabeled = rng.permutation(unlabeled)
    projected = unlabeled @ np.linalg.lstsq(unlabeled, labeled, rcond=None)[0]
    return [np.abs(np.linalg.lstsq(x, y, rcond=None)[0] - beta) for x in (labeled, projected)]


def test_theorem_1_projection_filters_the_bias_of_the_labeled_domain():
    direct, filtered = errors(20_000, 0)
    assert ((direct > 0.45) & (direct < 0.55)).all()
    assert filtered.max() < 0.1


def test_theorem_1_error_falls_as_the_root_of_the_samples():
    few, many = (np.median([errors(samples, seed)[1] for seed in range(40)]) for samples in (1250, 20_000))
    assert 3 < few / many < 5.3


def test_theorem_1_needs_aligned_rows():
    assert np.median([errors(20_000, seed, shuffle=True)[1] for seed in range(10)]) > 0.3
