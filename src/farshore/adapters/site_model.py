"""A linear model of a site from a few labels, with the training data or the model's answers as its prior.

Ridge regression on both domains equals a Gaussian process on the site's samples whose prior is the training fit, so
it solves only systems as large as the number of labels, and its leave-one-out scores have a closed form.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.adapters.geometry import Geometry

_SETTINGS = ((20.0, 30), (2.0, 30), (0.2, 30), (2.0, 2), (0.05, 5))
"""Each is a penalty, and how many new labels weigh as much as all training samples together."""
_ERROR_WEIGHT_EXPONENT = 2
"""A candidate fit's weight is its leave-one-out error to minus this power."""
_MOST_OF_ONE_SAMPLE = 2.0
"""In a row of weights, one sample's part is at most so many times as long as all other parts together."""


@dataclass
class LinearFit:
    answer_weight: Tensor
    weight: Tensor
    bias: Tensor
    left_out: Tensor
    """The scores of the labeled samples, each from the fit that lacks it."""

    def scores(self, x: Tensor, answers: Tensor) -> Tensor:
        return self.answer_weight * answers + x @ self.weight.T + self.bias


def fit_members(
    members: Sequence[Geometry], x: Tensor, answers: Tensor, labels: Tensor, weights: Tensor, numbers: bool
) -> LinearFit:
    """The mean of one `fit_site` for each member's part of the features. Their errors differ, and partly cancel."""
    parts = zip(members, x.split([len(each.mean) for each in members], 1), strict=True)
    fits = [fit_site(member, own, answers, labels, weights, numbers) for member, own in parts]
    means = {
        name: torch.stack([vars(fit)[name] for fit in fits]).mean(0) for name in ("answer_weight", "bias", "left_out")
    }
    return LinearFit(weight=torch.cat([fit.weight for fit in fits], 1) / len(fits), **means)


def fit_site(home: Geometry, x: Tensor, answers: Tensor, labels: Tensor, weights: Tensor, numbers: bool) -> LinearFit:
    """The first rows of `x` (N, D) and `answers` (N, K) have `labels` (n, K) and `weights` (n,)."""

    def average(centre: Tensor) -> LinearFit:
        fits = list(_candidates(home, x[: len(labels)], answers[: len(labels)], labels, weights, centre, numbers))
        errors = torch.stack([weights @ (fit.left_out - labels).square().sum(1) for fit in fits])
        shares = (-_ERROR_WEIGHT_EXPONENT * errors.clamp(min=1e-12).log()).softmax(0)
        parts = zip(*(vars(fit).values() for fit in fits), strict=True)
        return LinearFit(*(torch.tensordot(shares, torch.stack(part), 1) for part in parts))

    if not home.classes:
        return average(x.mean(0))
    fit = average(_centre(home, x[: len(labels)], labels))
    if len(x) == len(labels):
        return fit
    # Unlabeled samples, under the classes of that first fit, show more exactly how far the site has moved.
    guesses = F.one_hot(fit.scores(x, answers)[len(labels) :].argmax(1), labels.shape[1])
    return average(_centre(home, x, torch.cat([labels, guesses])))


def _centre(home: Geometry, x: Tensor, labels: Tensor) -> Tensor:
    """Where the training mean lies at the site. Each class is compared with itself, so their mix is no matter."""
    known = labels[:, home.counts > 0].any(1)
    return (x - labels @ home.class_means)[known].mean(0) if known.any() else home.mean


def _candidates(
    home: Geometry, x: Tensor, answers: Tensor, labels: Tensor, weights: Tensor, centre: Tensor, numbers: bool
) -> Iterator[LinearFit]:
    """Corrections of the training data's ridge fit, and of the model's own answers."""
    offset, stretch = (30.0, 10.0) if numbers else (0.3, 0.0)  # A number may have moved or stretched by any amount.
    centred, level = x - centre, answers.mean(0)
    for penalty, worth in _SETTINGS:
        directions, ridge = home.total.power(centred, penalty, -1) / worth, home.ridge(penalty)
        kernel = (centred @ directions.T + offset + stretch * (answers - level) @ (answers - level).T).double()
        inverse = torch.linalg.inv(kernel + torch.diag(1 / weights + 1e-5 * kernel.diagonal()))
        for answer_weight, slopes, start in (0.0, ridge, home.mean_label), (1.0, 0 * ridge, 0 * level):
            dual = (inverse @ (labels - answer_weight * answers - centred @ slopes.T - start).double()).float()
            weight = slopes + _without_standouts(dual, directions, slopes).T @ directions
            slope = stretch * ((answers - level) * dual).sum()
            bias = start + offset * dual.sum(0) - weight @ centre - slope * level
            yield LinearFit(answer_weight + slope, weight, bias, labels - dual / inverse.diagonal().float()[:, None])


def _without_standouts(dual: Tensor, directions: Tensor, prior: Tensor) -> Tensor:
    """A row of weights that was mostly one sample's part would give that sample's features away."""
    squares = dual.square() * directions.square().sum(1, keepdim=True)
    others = (squares.sum(0) + prior.square().sum(1) - squares).clamp(min=0)
    return dual * (_MOST_OF_ONE_SAMPLE * (others / squares.clamp(min=1e-30)).sqrt()).clamp(max=1)
