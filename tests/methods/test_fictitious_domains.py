"""GUD and M-ADA."""

import copy

import pytest
import torch
from torch.nn import functional as F

from farshore.testing import toy_context


def grown(method, modality="table", **settings):
    """A run in which every round is done."""
    run = toy_context(method, modality, **settings)
    torch.manual_seed(0)
    run.methods[0].on_stage_start(run)
    for step in range(run.stage.length):
        run.step = step
        run.methods[0].on_step_start(run)
    return run, run.methods[0]


@pytest.mark.parametrize("method", ["gud", "m-ada"])
def test_rounds_leave_the_model_alone_and_are_the_same_under_any_steps_seed(method):
    made = []
    for seed in (1, 2):
        run = toy_context(method, "points", **{f"{method}.steps": 2})
        before, objective = copy.deepcopy(run.net.state_dict()), run.methods[0]
        torch.manual_seed(0)
        objective.on_stage_start(run)
        torch.manual_seed(seed)
        run.step = run.stage.length - 1
        objective.on_step_start(run)
        made.append(objective.state["made"]["x"])
        torch.testing.assert_close(run.net.state_dict(), before, atol=0, rtol=0)
        assert run.net.training and all(parameter.grad is None for parameter in run.net.parameters())
    assert torch.equal(*made)


def test_gud_raises_the_loss_by_more_than_the_cost_of_moving():
    costs = []
    for gamma in (0.1, 10):
        run, method = grown("gud", "text", tune="all", **{"gud.rounds": 1, "gud.gamma": gamma})
        run.set_mode(False)
        made = method.state["made"]
        source = run.labeled.fetch(made["rows"], augment=False)
        assert torch.equal(made["y"], source.y) and torch.equal(made["x"].any(2), source.x != 0)
        old, new = run.net.features(source.x), run.net.features(made["x"])
        before, after = (F.cross_entropy(run.net.head(each), source.y, reduction="none") for each in (old, new))
        costs.append((new - old).square().sum(1) / 2)
        assert (after - before - gamma * costs[-1]).min() > 0
    assert costs[0].mean() > 10 * costs[1].mean()


def test_gud_draws_from_the_grown_set():
    run, method = grown("gud")
    made = method.state["made"]["x"]
    assert len(made) == 2 * len(run.labeled)
    seen = []
    run.net.backbone.blocks[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    next(method.updates(run))
    assert len(seen[0]) == 8 and (seen[0][:, None] == made).all(2).any(1).sum() == round(8 * 2 / 3)


def test_grown_images_fit_their_memory_and_stay_images():
    _, method = grown("gud", "image", tune="all", **{"gud.memory": 0.5, "gud.steps": 2})
    x = method.state["made"]["x"]
    assert len(x) == 16 and x.nbytes <= 0.5e6 and 0 <= x.min() <= x.max() <= 1


def test_the_relaxation_leads_away_from_what_an_autoencoder_of_the_source_knows():
    made = []
    for beta in (0, 10):
        run, method = grown("m-ada", **{"m-ada.rounds": 1, "m-ada.beta": beta})
        made.append(method.state["made"]["x"])
    error = method.relaxation(run.labeled.fetch(torch.arange(len(run.labeled)), augment=False).x, run)
    assert error(made[1]).mean() > 1.2 * error(made[0]).mean()


@pytest.mark.parametrize("eta", [0, 0.5])
def test_m_adas_gradient_is_that_of_the_loss_after_an_inner_step(eta, monkeypatch):
    run, method = grown("m-ada", **{"m-ada.eta": eta, "m-ada.steps": 2})
    run.set_mode(False)
    run.net.double()
    source, made = run.labeled.draw(), method.fictitious(8, run)
    source.x, made.x = source.x.double(), made.x.double()
    monkeypatch.setattr(run.labeled, "draw", lambda: source)
    monkeypatch.setattr(method, "fictitious", lambda *_: made)
    direction = [torch.randn_like(parameter) for parameter in run.net.parameters()]

    def by_hand(shift):
        net = copy.deepcopy(run.net)
        for parameter, towards in zip(net.parameters(), direction, strict=True):
            parameter.data += shift * towards
        first = F.cross_entropy(net(source.x), source.y)
        first.backward()
        for parameter in net.parameters():
            parameter.data -= eta * parameter.grad
        return (first + F.cross_entropy(net(made.x), made.y)).item() / 2

    loss = next(method.updates(run)).loss
    gradients = torch.autograd.grad(loss, list(run.net.parameters()))
    slope = sum((gradient * towards).sum() for gradient, towards in zip(gradients, direction, strict=True))
    assert loss.item() == pytest.approx(by_hand(0))
    assert slope.item() == pytest.approx((by_hand(1e-8) - by_hand(-1e-8)) / 2e-8, rel=1e-4)
