"""The methods that average weights or keep them near the pretrained ones."""

import math
from statistics import fmean

import pytest
import torch
from stepping import apply, pin, warnings_of
from torch import nn

from farshore.methods import Stage
from farshore.methods._averaging import blend, snapshot
from farshore.methods.base import Validation
from farshore.methods.lp_ft import ProbeOptions, with_probe
from farshore.testing import check_method, toy_context
from farshore.training.loop import Loop

BIAS = "head.layer.bias"


def scripted(name, length, losses=(), ready_from=0, **settings):
    """Step n has weights n, and every second step ends in a validation. Returns the kept weights' value."""
    run = toy_context(name, **settings)
    method, losses, run.plan = run.methods[0], iter(losses), [Stage("train", 1, length)]
    for run.step in range(length):
        run.weights()[BIAS].fill_(run.step)
        run.net.head.ready = run.step >= ready_from
        method.on_step_end(run)
        if run.step % 2 and run.net.head.ready:
            method.on_validation(Validation(0.0, next(losses, 0.0)), run)
    return method.weights(run)[BIAS][0].item()


def test_blending_averages_statistics_and_copies_counters():
    norm = nn.BatchNorm1d(2, momentum=1.0)
    start = snapshot(norm.state_dict())
    norm(torch.full((3, 2), 8.0))
    average = blend(start, norm.state_dict(), 0.25)
    assert average["running_mean"].tolist() == [2, 2]
    assert average["num_batches_tracked"] == 1


def test_the_uniform_average_is_the_mean_of_the_steps():
    assert scripted("ema", 10, **{"ema.uniform": True, "ema.start": 0.2}) == pytest.approx(fmean(range(2, 10)))
    assert scripted("ema", 10, ready_from=6, **{"ema.uniform": True}) == pytest.approx(fmean(range(6, 10)))


def test_ema_matches_its_formula():
    average = 0
    for step in range(1, 20):
        decay = min(0.5, (1 + step) / (10 + step))
        average = decay * average + (1 - decay) * step
    assert scripted("ema", 20, **{"ema.decay": 0.5}) == pytest.approx(average)


@pytest.mark.parametrize(
    ("losses", "first", "last"),
    [
        ([5, 4, 1, 1, 1, 1, 1], 2, 6),
        ([5, 1, 1, 1, 2, 2, 1, 1], 1, 7),
        ([5, 1, 1, 1, 1.29, 1.31, 2, 2], 1, 4),
        ([1, 1, 1, *[2] * 5, 1, 1], 0, 9),
        ([1, 1, 1, *[2] * 6, 1, 1], 0, 2),
        ([3, 4, 2, 3, 3, 9, 9], 2, 4),
    ],
)
def test_swad_averages_every_step_of_the_valley(monkeypatch, losses, first, last):
    given = warnings_of(monkeypatch)
    assert scripted("swad", 2 * len(losses), losses) == pytest.approx(fmean(range(2 * first, 2 * last + 2)))
    assert not given


def test_swad_leaves_out_the_steps_of_an_untrained_head():
    assert scripted("swad", 12, [1] * 5, ready_from=3) == pytest.approx(fmean(range(3, 12)))


@pytest.mark.parametrize(("length", "first"), [(12, 6), (1, 0)])
def test_swad_without_a_valley_averages_the_end_and_says_so(monkeypatch, length, first):
    given = warnings_of(monkeypatch)
    assert scripted("swad", length, [6, 5, 4, 3, 2, 1]) == pytest.approx(fmean(range(first, length)))
    assert "no valley" in given[0]


def test_swad_changes_only_the_supervised_stage():
    first, second = toy_context("dsbf+swad").plan
    assert (first.keep, first.schedule, first.validations) == ("last", "constant", 25)
    assert second == toy_context("dsbf").plan[1]


@pytest.mark.parametrize(
    ("epochs", "steps", "lengths"), [(10, 50, [100, 400]), (1, 50, [10, 40]), (2, 3, [1, 4]), (1, 1, [1, 1])]
)
def test_the_probe_takes_its_share_of_the_steps_once(epochs, steps, lengths):
    plan = with_probe([Stage("train", epochs, steps)], ProbeOptions())
    assert [stage.length for stage in plan] == lengths
    assert [(stage.train_backbone, stage.lr_scale) for stage in plan] == [(False, 10), (True, 1)]
    assert with_probe(plan, ProbeOptions()) == plan


def test_the_probe_leaves_the_backbone_bit_identical(monkeypatch):
    changed, step = set(), Loop._step

    def watch(loop):
        before, stage = snapshot(loop.run.weights()), loop.run.stage.name
        step(loop)
        changed.update((stage, k.split(".")[0]) for k, v in loop.run.weights().items() if not torch.equal(v, before[k]))

    monkeypatch.setattr(Loop, "_step", watch)
    check_method("lp-ft", "image", tune="last")
    assert changed == {("probe", "head"), ("train", "head"), ("train", "backbone")}


@pytest.mark.parametrize(("alpha", "expected"), [(0, 2), (0.25, 3), (1, 6)])
def test_wise_ft_interpolates_from_the_probe(alpha, expected):
    run = toy_context("wise-ft", "image", **{"wise-ft.alpha": alpha})
    method = run.methods[0]
    assert method.weights(run) is None
    run.weights()[BIAS].fill_(2)
    method.on_stage_end(run)
    run.weights()[BIAS].fill_(6)
    for _ in range(2):
        assert method.weights(run)[BIAS].tolist() == [expected] * 3


@pytest.mark.parametrize(("modality", "tune"), [("image", "all"), ("image", "last"), ("text", "last")])
def test_miro_matches_its_formula_and_never_changes_its_copy(modality, tune):
    run = toy_context("miro", modality, tune=tune)
    method, batch = run.methods[0].train(), pin(run.labeled)
    copy = snapshot(method.oracle.state_dict())
    with run.evaluating():
        start = run.supervised(batch)
    blocks = len(start.encoded.maps)
    assert method.extra_loss(start, run).item() == pytest.approx(0.1 * blocks * math.log(0.1) / 2, rel=1e-4)

    assert apply(next(method.updates(run)), run, lr=0.01) == {"backbone", "head", "variances"}
    assert all(torch.equal(value, copy[name]) for name, value in method.oracle.state_dict().items())
    out, expected = run.supervised(batch), 0
    for now, then, raw in zip(out.encoded.maps, start.encoded.maps, method.variances, strict=True):
        error = (now - then)[then.any(2)] if modality == "text" else (now - then).movedim(1, -1)
        variance = raw.exp().log1p() + 1e-5
        expected += (error.square() / variance + variance.log()).mean() / 2
    torch.testing.assert_close(method.extra_loss(out, run), 0.1 * expected)
