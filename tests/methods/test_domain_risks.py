"""group-dro, irm and vrex against their formulas, written out sample by sample. Dropout is off."""

import math
from statistics import fmean, pvariance
from types import SimpleNamespace

import pytest
import torch
from stepping import pin

from farshore.errors import UsageError
from farshore.storage.folder import RunFolder
from farshore.testing import toy_context
from farshore.testing.contract import toy_loop

TARGETS = pytest.mark.parametrize("target_type", ["class", "number", "multilabel"])


def sample_loss(target_type, outputs, label, factor):
    outputs = [factor * each for each in outputs]
    if target_type == "class":
        return math.log(sum(map(math.exp, outputs))) - outputs[label]
    if target_type == "number":
        return (outputs[0] - label[0]) ** 2
    return fmean(math.log1p(math.exp(output)) - output * tag for output, tag in zip(outputs, label, strict=True))


class Case:
    def __init__(self, name, target_type, step=3, **settings):
        metric = {"metric": "rmse"} if target_type == "number" else {}
        self.run = run = toy_context(name, labeled="a,b,u", unlabeled=(), target_type=target_type, **metric, **settings)
        run.step, self.target_type = step, target_type
        run.net.eval()
        self.batch = pin(run.labeled, torch.randperm(len(run.labeled), generator=torch.Generator().manual_seed(0)))

    def risk(self, domain, part=slice(None), factor=1.0):
        outputs = self.run.net(self.batch.x).tolist()
        rows = [row for row, own in enumerate(self.batch.domain.tolist()) if own == domain][part]
        return fmean(sample_loss(self.target_type, outputs[row], self.batch.y[row].tolist(), factor) for row in rows)

    def risks(self):
        return [self.risk(domain) for domain in range(3)]

    def loss(self):
        return next(self.run.methods[0].updates(self.run)).loss


@TARGETS
def test_group_dro(target_type):
    case, weights = Case("group-dro", target_type, **{"group-dro.eta": 2}), [1.0] * 3
    for _ in range(2):
        weights = [weight * math.exp(2 * risk) for weight, risk in zip(weights, case.risks(), strict=True)]
        assert case.loss().item() == pytest.approx(fmean(case.risks(), weights), rel=1e-5)


@TARGETS
@pytest.mark.parametrize(("step", "weight"), [(0, 1), (3, 1000)])
def test_vrex(target_type, step, weight):
    case = Case("vrex", target_type, step, **{"vrex.weight": 1000})
    expected = (fmean(case.risks()) + weight * pvariance(case.risks())) / weight
    assert case.loss().item() == pytest.approx(expected, rel=1e-4)


@TARGETS
def test_irm_and_its_gradient(target_type):
    case = Case("irm", target_type)

    def slope(domain, start):
        above, below = (case.risk(domain, slice(start, None, 2), 1 + change) for change in (1e-4, -1e-4))
        return (above - below) / 2e-4

    def expected():
        return (fmean(case.risks()) + 100 * fmean(slope(domain, 0) * slope(domain, 1) for domain in range(3))) / 100

    loss, bias, moved = case.loss(), case.run.net.head.layer.bias, []
    assert loss.item() == pytest.approx(expected(), rel=1e-4)
    gradient = torch.autograd.grad(loss, bias)[0][0].item()
    for change in 0.01, -0.02:
        bias.data[0] += change
        moved.append(expected())
    assert gradient == pytest.approx((moved[0] - moved[1]) / 0.02, rel=0.01)


def test_another_methods_loss_is_kept():
    case = Case("vrex+coral", "class", **{"vrex.weight": 0, "coral.weight": 100})
    (alignment,) = case.run.supervised(case.batch).extra_losses
    assert alignment > 0.01 and case.loss().item() == pytest.approx(fmean(case.risks()) + alignment.item(), rel=1e-5)


@pytest.mark.parametrize("name", ["group-dro", "irm", "vrex"])
def test_one_labeled_domain_is_refused(name):
    with pytest.raises(UsageError, match="two or more labeled"):
        toy_context(name, labeled="a")


@pytest.mark.parametrize(("warmup", "kept_step"), [(0, 3), (0.5, 9)])
def test_no_checkpoint_of_the_warmup_is_kept(tmp_path, warmup, kept_step):
    loop = toy_loop("vrex", "table", epochs=4, batch_size=9, **{"vrex.warmup": warmup})
    loop.job.folder = RunFolder(tmp_path)
    loop.score = lambda: SimpleNamespace(score=lambda: -loop.run.step, loss=0.0, count=1)
    loop.fit()
    assert loop.run.plan[0].length == 12 and loop.run.records[-1]["kept_step"] == kept_step


def test_mixup_blends_numbers_so_that_the_blend_has_no_error():
    run = toy_context("mixup", target_type="number")
    batch = run.labeled.draw()
    batch.mix = batch.y + 1, 0.3
    assert run.criterion(batch)(batch.y + 0.3).item() == pytest.approx(0, abs=1e-9)
