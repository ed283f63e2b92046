"""What can be measured at a site without labels.

Each signal is a guess of how much the model's error has grown, and so is near 0 for more data like the training data.
One that a target or a run cannot give is left out.

| signal | what it measures |
|---|---|
| `adapted_disagreement` | how many more answers than usual differ from the pseudo-labels of `--adapt auto` |
| `contradiction` | how much more than usual a ridge fit contradicts the answers, once their common move is undone |
| `doubt` | the fall in the model's confidence |
| `unfamiliarity` | how much farther the samples lie from the known ones than those do from each other |
| `unmended_error` | by how much an update's cross-validated error exceeded that at home, at a site like its own |
"""

from typing import Any

import torch
from torch import Tensor

from farshore.adapters.geometry import Geometry
from farshore.adapters.self_training import MOST_CLASSES, PseudoLabels
from farshore.adapters.summary import FeatureSummary, capped
from farshore.data.index import random_rows
from farshore.sites.observations import ModelOutputs
from farshore.targets import Target

Signals = dict[str, float]
_PENALTY, _ROUNDS, _MOST_SAMPLES = 0.1, 5, 1000
_ERROR_BY_RANK = 0.4
"""A distance has no units of error. At a site where all is unfamiliar, about a fifth of the answers go wrong."""


def levels(target: Target, summary: FeatureSummary, samples: ModelOutputs) -> Signals:
    """On the scale of `Target.errors`. The signal of each name is its rise over a domain's own level."""
    found = {"doubt": 1 - float(samples.confidence.mean())} if samples.confidence.any() else {}
    if not summary.labels.any():
        return found
    samples = samples.take(random_rows(len(samples), _MOST_SAMPLES))
    geometry, x = Geometry(summary, len(target.names), target.has_classes), summary.join(samples.features)
    labels = (x - _common_move(summary, x) - geometry.mean) @ geometry.ridge(_PENALTY).T + geometry.mean_label
    opinions = {"contradiction": target.decisions(labels if target.has_classes else target.truth(labels))}
    if target.has_classes and len(target.names) <= MOST_CLASSES:
        opinions["adapted_disagreement"] = PseudoLabels.of(geometry, x, samples.answers.clamp(min=1e-6).log()).labels
    return found | {name: float(target.errors(samples.answers, each).mean()) for name, each in opinions.items()}


def _common_move(summary: FeatureSummary, x: Tensor) -> Tensor:
    """(D,): how far all samples lie from their nearest clusters. Another mix of the clusters is no such move."""
    move, x = torch.zeros(x.shape[1]), capped(x)
    for _ in range(_ROUNDS):
        move = (x - summary.centres[summary.nearest(x - move)]).mean(0)
    return move


def unmended_error(errors: Tensor, home_errors: Tensor) -> float:
    """Less two standard errors. Labels that were picked to teach are the hardest to foresee from the others."""
    if len(errors := errors[~errors.isnan()]) < 2:
        return 0.0
    return max(float(errors.mean() - 2 * errors.std() / len(errors) ** 0.5 - home_errors.nanmean()), 0.0)


def unfamiliarity(ranks: Tensor) -> Signals:
    return {"unfamiliarity": _ERROR_BY_RANK * max(float(ranks.mean()) - 0.5, 0.0)}


def unfamiliar_by_moments(moments: dict[str, Any], features: Tensor) -> Tensor:
    """A rough `DomainSummary.unfamiliar` from the features' means and variances alone, by a chi-squared law."""
    mean, variance = torch.tensor(moments["mean"]), torch.tensor(moments["variance"]).clamp(min=1e-12)
    freedom = min(float(variance.sum().square() / variance.square().sum()), 20.0)  # Features are correlated.
    squares = (features - mean).square().sum(1) / (variance.sum() * (1 + 1 / moments["samples"]))
    return torch.special.gammainc(torch.tensor(freedom / 2), squares * freedom / 2)
