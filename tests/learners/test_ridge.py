"""How far `ridge` listens to the classes' names, and when a weaker penalty counts as a clear gain."""

from types import SimpleNamespace

import pytest
import torch

from farshore import targets
from farshore.learners.linear import _effective_size
from farshore.learners.ridge import _blend
from farshore.nn.least_squares import Ridge


def blended(names):
    """Four classes that lie far apart, each along one axis."""
    labels = torch.arange(200) % 4
    x = 3 * torch.eye(4)[labels] + 0.3 * torch.randn(200, 4, generator=torch.Generator().manual_seed(0))
    fit = Ridge(x, labels, 4)
    share, skill, (weight, _) = _blend(fit, 2.0, fit.solve(2.0), (names, torch.zeros(4)), SimpleNamespace(x=x))
    return share, skill, weight, fit.solve(2.0)[0]


@pytest.mark.parametrize(("order", "share", "skill"), [([0, 1, 2, 3], 0.8, 1), ([0, 1, 3, 2], 0.3, 1 / 3)])
def test_names_get_a_share_by_how_often_they_are_right(order, share, skill):
    assert blended(torch.eye(4)[order])[:2] == pytest.approx((share, skill), abs=1e-5)


def test_names_that_say_nothing_leave_the_fit_as_it_is():
    share, skill, weight, own = blended(torch.eye(4)[[1, 2, 3, 0]])
    assert (share, skill) == (0, 0) and torch.equal(weight, own)


@pytest.mark.parametrize(("metric", "size"), [("accuracy", 100), ("balanced-accuracy", 4 / (1 / 90 + 1 / 10))])
def test_a_balanced_score_is_as_noisy_as_its_rare_class_makes_it(metric, size):
    job = SimpleNamespace(target=targets.find("class")(metric))
    assert _effective_size((torch.arange(100) < 10).long(), job) == pytest.approx(size)
