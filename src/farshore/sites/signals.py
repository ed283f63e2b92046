"""What can be measured at a site without labels.

Each signal is a guess of how much the model's error has grown, and so is near 0 for more data like the training data.
One that a target or a run cannot give is left out.

| signal | what it measures |
|---|---|
| `adapted_disagreement` | the share of answers that differ from the pseudo-labels of `--adapt auto` |
| `contradiction` | how much more than at home a ridge fit contradicts the answers, once their common move is undone |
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
from farshore.sites.observations import ModelOutputs
from farshore.targets import Target

Signals = dict[str, float]
_PENALTY, _ROUNDS = 0.1, 5
_ERROR_BY_RANK = 0.4
"""A distance has no units of error. At a site where all is unfamiliar, about a fifth of the answers go wrong."""


def levels(target: Target, summary: FeatureSummary, samples: ModelOutputs) -> Signals:
    """`doubt` and `contradiction` are the rise of these over a domain's own."""
    found = {"doubt": 1 - float(samples.confidence.mean())} if samples.confidence.any() else {}
    if not summary.labels.any():
        return found
    geometry, x = Geometry(summary, len(target.names), target.has_classes), summary.join(samples.features)
    labels = (x - _common_move(summary, x) - geometry.mean) @ geometry.ridge(_PENALTY).T + geometry.mean_label
    opinions = target.decisions(labels if target.has_classes else target.truth(labels))
    return found | {"contradiction": float(target.errors(samples.answers, opinions).mean())}


def _common_move(summary: FeatureSummary, x: Tensor) -> Tensor:
    """(D,): how far all samples lie from their nearest clusters. Another mix of the clusters is no such move."""
    move, x = torch.zeros(x.shape[1]), capped(x)
    for _ in range(_ROUNDS):
        move = (x - summary.centres[summary.nearest(x - move)]).mean(0)
    return move


def signals(target: Target, summary: FeatureSummary, usual: Signals, site: ModelOutputs, moved: bool) -> Signals:
    """On the scale of `Target.errors`. `moved` says whether the site differs in more than its mix of classes."""
    found = {name: level - usual[name] for name, level in levels(target, summary, site).items() if name in usual}
    if not target.has_classes or "contradiction" not in found or len(target.names) > MOST_CLASSES:
        return found
    if not moved:
        return found | {"adapted_disagreement": 0.0}
    geometry, logits = Geometry(summary, len(target.names), True), site.answers.clamp(min=1e-6).log()
    pseudo = PseudoLabels.of(geometry, summary.join(site.features), logits)
    return found | {"adapted_disagreement": float(target.errors(site.answers, pseudo.labels).mean())}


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
