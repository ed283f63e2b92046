import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from farshore.nn import MADHead
from farshore.nn.classifier import Classifier
from farshore.testing import toy_context


def slow_loss(head, features, labels, stage):
    """Eq. 1 to 4, one number at a time."""
    classes, heads = head.classes, head.heads
    biased, general = ([p.detach().double().numpy() for p in each.parameters()] for each in (head.biased, head.general))
    total = 0.0
    for z, y in zip(features.double().numpy(), labels.tolist(), strict=True):
        mass = [
            sum(math.exp(biased[0][k * heads + m] @ z + biased[1][k * heads + m]) for m in range(heads))
            for k in range(classes)
        ]
        total -= math.log(mass[y] / sum(mass)) / len(labels)
        if stage == 2:
            mass = [math.exp(general[0][k] @ z + general[1][k]) for k in range(classes)]
            total -= math.log(mass[y] / sum(mass)) / len(labels)
    for k in range(classes):
        for w in biased[0][k * heads : (k + 1) * heads]:
            total += (w @ general[0][k] / np.linalg.norm(w) / np.linalg.norm(general[0][k])) ** 2 / classes
    return total


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize(("classes", "heads"), [(2, 1), (3, 4), (7, 2)])
def test_loss_equals_the_formula(classes, heads, stage):
    head, features, labels = MADHead(6, classes, heads), torch.randn(9, 6), torch.randint(classes, (9,))
    assert head.loss(features, labels, stage).item() == pytest.approx(slow_loss(head, features, labels, stage), 1e-5)


@pytest.mark.parametrize(("step", "stage"), [(0, 1), (4, 1), (5, 2)])
def test_the_method_takes_the_same_loss_in_the_right_stage(step, stage):
    run = toy_context("mad", **{"mad.stage1": 0.5})
    run.step = step
    run.methods[0].on_step_start(run)
    out = run.supervised(run.labeled.draw())
    expected = slow_loss(run.net.head.layer, out.encoded.features.detach(), out.batch.y, stage)
    assert out.loss.item() == pytest.approx(expected, 1e-5)


def test_orthogonality_ignores_scale_and_starts_near_heads_over_width():
    head = MADHead(512, 50, 8)
    before = head.orthogonality().item()
    assert before == pytest.approx(8 / 512, rel=0.2)
    head.biased.weight.data *= torch.rand(400, 1) + 0.1
    assert head.orthogonality().item() == pytest.approx(before, 1e-4)
    head.biased.weight.data = head.general.weight.data.repeat_interleave(8, 0)
    assert head.orthogonality().item() == pytest.approx(8)


def test_in_stage_1_the_general_branch_does_not_see_the_batch():
    head = MADHead(6, 3)
    gradients = [
        torch.autograd.grad(head.loss(torch.randn(5, 6), torch.randint(3, (5,)), stage), head.general.weight)[0]
        for stage in (1, 1, 2)
    ]
    assert torch.equal(gradients[0], gradients[1]) and not torch.equal(gradients[0], gradients[2])


def test_maps_and_soft_labels_agree_with_plain_labels():
    head, features, labels = MADHead(6, 3), torch.randn(5, 6), torch.randint(3, (5,))
    expected = head.loss(features, labels).item()
    assert head.loss(features[..., None, None], labels[:, None, None].expand(5, 4, 4)).item() == pytest.approx(expected)
    assert head.loss(features, F.one_hot(labels, 3).float()).item() == pytest.approx(expected)
    ignored = torch.full((5, 2, 2), 255)
    assert head.loss(features[..., None, None], ignored).item() == pytest.approx(head.orthogonality().item())


def test_dilated_classifier_is_a_linear_map_of_the_neighbourhoods():
    layer, maps = Classifier(4, 3, (1, 2)), torch.randn(2, 4, 5, 5)
    around = torch.cat([F.unfold(maps, 3, dilation=rate, padding=rate) for rate in (1, 2)], 1)
    assert torch.allclose(layer(maps).flatten(2), layer.weight @ around + layer.bias[:, None], atol=1e-5)


def test_bad_arguments():
    with pytest.raises(ValueError, match="stage"):
        MADHead(4, 2).loss(torch.zeros(1, 4), torch.zeros(1).long(), stage=0)
    with pytest.raises(ValueError, match="positive"):
        MADHead(4, 2, 0)
