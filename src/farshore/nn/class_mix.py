"""Tells a domain that is mostly of one class from one whose features have moved.

Both move the mean of a classifier's scores. Centring mends the second and wrecks the first, but their shapes differ:
one large cluster with a few outliers, against as many clusters as in training.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_DOMINANT = 0.6
_ROUNDS = 15
_MOST_CLASSES, _MOST_SAMPLES = 100, 2000


def dominant_class(scores: Tensor, training_scores: Tensor, training_labels: Tensor) -> int | None:
    """The class that most of a domain belongs to, if it is much commoner there than in training.

    Two Gaussian mixtures are fitted to the domain's scores (N, K). Their centres are the training classes', moved and
    scaled together. One keeps to the training mix of classes, and the other is free.
    """
    classes = scores.shape[1]
    counts = training_labels.bincount(minlength=classes).double()
    prior = (counts + 0.5) / (counts + 0.5).sum()
    scores = scores[:: math.ceil(len(scores) / _MOST_SAMPLES)].double()
    start = F.one_hot(scores.argmax(1), classes).double()
    shares = start.mean(0)
    if classes <= _MOST_CLASSES:
        centres = scores.new_zeros(classes, classes).index_add_(0, training_labels, training_scores.double())
        centres /= counts.clamp(min=1)[:, None]
        moved = scores - scores.mean(0) + prior @ centres
        # Adding one number to all of a sample's scores changes nothing, so that direction is dropped.
        axes = torch.linalg.eigh(torch.eye(classes).double() - 1 / classes).eigenvectors[:, 1:]
        scores, centres = scores @ axes, centres @ axes
        usual, _ = _mixture(scores, centres, F.one_hot(moved.argmax(1), classes).double(), prior, 3.0)
        free, shares = _mixture(scores, centres, start, prior, 0.02)
        if free <= usual:
            return None
    top = int(shares.argmax())
    return top if shares[top] > max(_DOMINANT, float(prior[top]) + 0.1) else None


def _mixture(points: Tensor, centres: Tensor, belonging: Tensor, prior: Tensor, pull: float) -> tuple[float, Tensor]:
    """The mean log-likelihood and the classes' shares, by EM. `pull` weighs `prior` against the points."""
    points, identity = points - points.mean(0), torch.eye(points.shape[1], dtype=points.dtype)
    for _ in range(_ROUNDS):
        shares = belonging.mean(0)
        means = centres - shares @ centres
        scale = (points * (belonging @ means)).sum(1).mean() / (shares @ means.square().sum(1) + 1e-9)
        means = scale.clamp(0.15, 3) * means
        cross = points.T @ (belonging @ means) / len(points)
        covariance = points.T @ points / len(points) - cross - cross.T + means.T @ (shares[:, None] * means)
        covariance = (covariance + (covariance.trace() / len(identity) + 1e-9) * identity) / 2
        whiten = torch.linalg.inv(torch.linalg.cholesky(covariance)).T
        densities = whiten.diagonal().log().sum() - torch.cdist(points @ whiten, means @ whiten).square() / 2
        densities = densities + ((shares + pull * prior) / (1 + pull)).log()
        belonging = densities.softmax(1)
    return float(densities.logsumexp(1).mean()), belonging.mean(0)
