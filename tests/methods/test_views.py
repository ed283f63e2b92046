"""The methods that change or add to the labeled inputs."""

import pytest
import torch
from torch.nn import functional as F

from farshore.errors import UsageError
from farshore.models.backbone import Readout
from farshore.nn.consistency import attention_consistency, jensen_shannon
from farshore.nn.jigsaw import orders, shuffle_tiles
from farshore.testing import toy_context


def context(method, modality="image", **settings):
    run = toy_context(method, modality, **settings)
    run.set_mode(False)
    torch.manual_seed(0)
    return run


@pytest.mark.parametrize(("modality", "on_inputs"), [("table", True), ("points", False), ("text", False)])
def test_mixup_is_cross_entropy_on_blended_samples_and_labels(modality, on_inputs, monkeypatch):
    run = context("mixup", modality, **{"mixup.alpha": 5})
    batch = run.labeled.draw()
    x = batch.x
    monkeypatch.setattr(torch, "randperm", lambda count: torch.arange(count).flip(0))
    loss, share = run.supervised(batch).loss, batch.mix[1]

    def blend(values):
        return (1 - share) * values + share * values.flip(0)

    logits = run.net(blend(x)) if on_inputs else run.net.head(blend(run.net.features(x)))
    assert 0.05 < share <= 0.5
    torch.testing.assert_close(loss, F.cross_entropy(logits, blend(F.one_hot(batch.y, run.net.classes).float())))


def test_mixup_without_a_share_is_plain_training(monkeypatch):
    run = context("mixup", "table")
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda _: torch.ones(()))
    batch = run.labeled.draw()
    expected = F.cross_entropy(run.net(batch.x), batch.y)
    torch.testing.assert_close(run.supervised(batch).loss, expected)


@pytest.mark.parametrize("method", ["augmix+mixup", "mixup+augmix"])
def test_mixup_blends_views_alike_and_leaves_other_inputs(method, monkeypatch):
    monkeypatch.setattr("farshore.methods.augmix.augmix", lambda x, *_: 1 - x)
    run = context(method, **{"mixup.alpha": 5})
    other = run.labeled.draw().x
    batch = run.supervised(run.labeled.draw(), other=other).batch
    assert batch.also.pop("other") is other and len(batch.also) == 2
    for view in batch.also.values():
        torch.testing.assert_close(view, 1 - batch.x)


@pytest.mark.parametrize(("method", "weight"), [("augmix", 12), ("randconv", 10)])
def test_consistency_joins_the_loss_of_the_first_view(method, weight):
    run = context(method)
    out = run.supervised(run.labeled.draw())
    logits = torch.stack([run.net(x) for x in (out.batch.x, *out.batch.also.values())])
    assert len(logits) == 3 and jensen_shannon(logits) > 0
    extra = out.loss - F.cross_entropy(logits[0], out.batch.y)
    torch.testing.assert_close(extra, weight * jensen_shannon(logits), atol=1e-5, rtol=0.01)


@pytest.mark.parametrize("method", ["augmix", "randconv", "acvc"])
def test_consistency_waits_for_mads_second_stage(method):
    run = context(f"mad+{method}", **{"mad.orthogonality": 0})
    run.methods[0].on_step_start(run)
    run.supervised(run.labeled.draw()).loss.backward()
    assert not run.net.head.classifier().weight.grad.any()


def test_acvc_adds_the_corrupted_loss_and_attention_on_class_activation_maps():
    run = context("acvc", image_size=64)
    out = run.supervised(run.labeled.draw())
    views, labels = (out.batch.x, *out.batch.also.values()), out.batch.y
    layer = run.net.head.classifier()
    maps = [torch.einsum("kd,ndhw->nkhw", layer.weight, run.net.encode(x).maps[-1]).flatten(2) for x in views]
    supervised = sum(F.cross_entropy(run.net(x), labels) for x in views)
    torch.testing.assert_close(out.loss, supervised + 0.06 * attention_consistency(torch.stack(maps), labels))


def test_acvc_refuses_a_backbone_without_positions():
    run = context("acvc")
    run.net.backbone.readout = Readout()
    with pytest.raises(UsageError, match=r"acvc\.attention=0"):
        run.methods[0].edit(run)


def test_randconv_draws_a_fresh_filter_of_the_papers_size_and_variance():
    method = context("randconv", **{"randconv.mix": False, "randconv.p": 0.5}).methods[0]
    impulses = torch.full((3, 3, 9, 9), 0.5)
    impulses[range(3), range(3), 4, 4] += 1
    filters = [y - 0.5 for _ in range(400) if (y := method.filtered(impulses)) is not impulses]
    assert 170 < len(filters) < 230
    assert {int((each[0, 0].abs().sum(0) > 0).sum()) for each in filters} == {1, 3, 5, 7}
    assert torch.stack(filters).square().sum((1, 3, 4)).mean().item() == pytest.approx(1, abs=0.08)


def test_jigen_classifies_intact_images_and_names_the_order_of_all():
    run = context("jigen", **{"jigen.intact": 0.8})
    out = run.supervised(run.labeled.draw())
    x, puzzles = out.batch.x, out.batch.also["jigen"]
    candidates = torch.stack([shuffle_tiles(x, order.repeat(len(x), 1)) for order in orders(30)])
    answers = [int((candidates == puzzle).flatten(2).all(2).nonzero()[0, 0]) for puzzle in puzzles]
    assert len(answers) == len(x) / 4 and 0 not in answers
    logits = run.methods[0].solver(run.net.features(torch.cat([x, puzzles])))
    solving = F.cross_entropy(logits, torch.tensor([0] * len(x) + answers))
    torch.testing.assert_close(out.loss, F.cross_entropy(run.net(x), out.batch.y) + 0.7 * solving)


def test_jigen_refuses_branches_by_domain():
    with pytest.raises(UsageError, match="branch"):
        toy_context("jigen+dson", "image")
