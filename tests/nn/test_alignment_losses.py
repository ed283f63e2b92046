import math
from itertools import combinations, permutations

import numpy as np
import pytest
import torch

from farshore.nn.adversarial import reversal_ramp, reverse_gradient
from farshore.nn.divergence import coral, mmd
from farshore.nn.embedded_clustering import EmbeddedClustering
from farshore.nn.memory import ClassMemory, CosineClassifier


def groups_of(*sizes):
    torch.manual_seed(0)
    return [(1 + number) * torch.randn(size, 4) + number for number, size in enumerate(sizes)]


@pytest.mark.parametrize("sizes", [(1, 1), (5, 3), (4, 6, 2)])
def test_mmd_matches_its_formula(sizes):
    groups = groups_of(*sizes)
    typical = np.mean([np.square(a - b).sum() for a, b in permutations(torch.cat(groups).numpy(), 2)])

    def kernel(first, second):
        distances = [np.square(a - b).sum() for a in first.numpy() for b in second.numpy()]
        return np.mean([sum(math.exp(-d / (2 * s * typical)) for s in (0.125, 0.25, 0.5, 1, 2)) for d in distances])

    expected = np.mean([kernel(a, a) + kernel(b, b) - 2 * kernel(a, b) for a, b in combinations(groups, 2)])
    assert mmd(groups).item() == pytest.approx(expected, rel=1e-4)
    assert mmd(groups[::-1]).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("sizes", [(5, 3), (4, 6, 2)])
def test_coral_matches_its_formula(sizes):
    groups = groups_of(*sizes)
    pairs = combinations([group.numpy() for group in groups], 2)
    gaps = [np.square(a.mean(0) - b.mean(0)).mean() + np.square(np.cov(a.T) - np.cov(b.T)).mean() for a, b in pairs]
    assert coral(groups).item() == pytest.approx(np.mean(gaps), rel=1e-4)


def test_coral_compares_a_single_sample_by_its_mean():
    one, many = groups_of(1, 5)
    torch.testing.assert_close(coral([one, many]), (one[0] - many.mean(0)).square().mean())


@pytest.mark.parametrize("distance", [mmd, coral])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_shuffled_copy_is_at_distance_zero(distance, spread):
    x = (spread * groups_of(8)[0]).requires_grad_()
    value = distance([x, x[torch.randperm(8)]])
    assert value.item() == pytest.approx(0, abs=1e-5)
    assert torch.autograd.grad(value, x)[0].isfinite().all()


def test_gradient_reversal():
    x = torch.tensor([1.0, -2.0], requires_grad=True)
    y = reverse_gradient(x, 0.25)
    assert torch.equal(y, x)
    assert torch.autograd.grad(y @ torch.tensor([4.0, 8.0]), x)[0].tolist() == [-1, -2]
    assert [reversal_ramp(t) for t in (0, 0.1, 1)] == pytest.approx([0, math.tanh(0.5), math.tanh(5)])


def test_embedded_clustering_finds_blobs_and_keeps_their_numbers():
    torch.manual_seed(0)
    truth = torch.arange(2).repeat(20)
    codes, clustering = 5.0 * truth[:, None] + 0.1 * torch.randn(40, 16), EmbeddedClustering(4, 2)
    found = clustering.refit(codes).argmax(1)
    assert torch.equal(found, truth) or torch.equal(found, 1 - truth)
    assert torch.equal(clustering.refit(-codes, found).argmax(1), found)


@torch.no_grad()
def test_embedded_clustering_matches_its_formulas():
    torch.manual_seed(0)
    clustering, x = EmbeddedClustering(6, 3), torch.randn(9, 6)
    codes = clustering.encoder(x)
    targets = clustering.refit(codes)
    q = torch.tensor([[1 / (1 + (code - centre).square().sum()) for centre in clustering.centres] for code in codes])
    q /= q.sum(1, keepdim=True)
    p = q**2 / q.sum(0)
    torch.testing.assert_close(targets, p / p.sum(1, keepdim=True))
    error = (clustering.decoder(codes) - torch.nn.functional.layer_norm(x, (6,))).square().mean()
    torch.testing.assert_close(clustering.loss(x, targets), error + 0.1 * (targets * (targets / q).log()).sum() / 9)


def test_embedded_clustering_takes_more_clusters_than_samples():
    targets = EmbeddedClustering(4, 7).refit(torch.randn(2, 16))
    torch.testing.assert_close(targets.sum(1), torch.ones(2))


@torch.no_grad()
def test_memory_adds_the_gated_centroid_and_nothing_through_a_closed_gate():
    memory = ClassMemory(torch.nn.Identity(), 3, 3, 2)
    memory.centroids.copy_(2 * torch.eye(3))
    z = torch.tensor([[0.0, 5.0, 0.0]])
    assert torch.equal(memory(z), z)
    memory.gate.bias.fill_(math.atanh(0.5))
    torch.testing.assert_close(memory(z), torch.tensor([[0.0, 6.0, 0.0]]))


@torch.no_grad()
def test_cosine_classifier_matches_its_formula():
    classifier, z = CosineClassifier(4, 3), groups_of(1)[0]
    cosines = torch.cosine_similarity(z, classifier.weight)
    torch.testing.assert_close(classifier(z)[0], 16 * z.norm() / (1 + z.norm()) * cosines)
