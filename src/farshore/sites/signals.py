"""What can be measured at a site without labels.

Each signal is a guess of how much the model's error has grown, and so is near 0 for more data like the training data.
One that a target or a run cannot give is left out.

| signal | what it measures |
|---|---|
| `adapted_disagreement` | the share of answers that differ from the pseudo-labels of `--adapt auto` |
| `contradiction` | how much more than at home a ridge fit contradicts the answers, once their common move is undone |
| `move_effect` | what the change of the features' means and spreads does to that fit's answers |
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
_PENALTY, _ROUNDS, _MOST_STRETCH = 0.1, 5, 3.0
_ERROR_BY_RANK = 0.4
"""A distance has no units of error. At a site where all is unfamiliar, about a fifth of the answers go wrong."""


class _RidgeFit:
    """From the joined features to the labels of a summary."""

    def __init__(self, target: Target, summary: FeatureSummary) -> None:
        self.target, self.geometry = target, Geometry(summary, len(target.names), target.has_classes)
        self._weight = self.geometry.ridge(_PENALTY)

    def answers(self, x: Tensor) -> Tensor:
        labels = (x - self.geometry.mean) @ self._weight.T + self.geometry.mean_label
        return labels if self.target.has_classes else self.target.truth(labels)

    def difference(self, answers: Tensor, x: Tensor) -> float:
        """Between these answers and its own for `x`, as `Target.errors` measures it."""
        return float(self.target.errors(answers, self.target.decisions(self.answers(x))).mean())

    def contradiction(self, answers: Tensor, x: Tensor) -> float:
        """The common move is how far all samples lie from their nearest clusters. Another mix of those is none."""
        summary, move, bounded = self.geometry.summary, torch.zeros(x.shape[1]), capped(x)
        for _ in range(_ROUNDS):
            move = (bounded - summary.centres[summary.nearest(bounded - move)]).mean(0)
        return self.difference(answers, x - move)


def levels(target: Target, summary: FeatureSummary, samples: ModelOutputs) -> Signals:
    """What two of the signals are measured against: the same quantities for a domain's own samples."""
    found = {"doubt": 1 - float(samples.confidence.mean())} if samples.confidence.any() else {}
    if summary.labels.any():
        fit = _RidgeFit(target, summary)
        found["contradiction"] = fit.contradiction(samples.answers, summary.join(samples.features))
    return found


def signals(target: Target, summary: FeatureSummary, usual: Signals, site: ModelOutputs, moved: bool) -> Signals:
    """On the scale of `Target.errors`. `moved` says whether the site differs in more than its mix of classes."""
    found = {"doubt": 1 - float(site.confidence.mean()) - usual["doubt"]} if "doubt" in usual else {}
    if "contradiction" not in usual:
        return found
    fit, x = _RidgeFit(target, summary), summary.join(site.features)
    found |= {"contradiction": fit.contradiction(site.answers, x) - usual["contradiction"], "move_effect": 0.0}
    if moved:
        stretch = (summary.variance.sqrt() + 1e-6) / (x.std(0, correction=0) + 1e-6)
        moved_back = (x - x.mean(0)) * stretch.clamp(1 / _MOST_STRETCH, _MOST_STRETCH) + summary.mean
        found["move_effect"] = fit.difference(fit.answers(x), moved_back)
    if target.has_classes and len(target.names) <= MOST_CLASSES:
        found["adapted_disagreement"] = 0.0
        if moved:
            pseudo = PseudoLabels.of(fit.geometry, x, site.answers.clamp(min=1e-6).log())
            found["adapted_disagreement"] = float(target.errors(site.answers, pseudo.labels).mean())
    return found


def unfamiliarity(ranks: Tensor) -> Signals:
    return {"unfamiliarity": _ERROR_BY_RANK * max(float(ranks.mean()) - 0.5, 0.0)}


def unfamiliar_by_moments(moments: dict[str, Any], features: Tensor) -> Tensor:
    """A rough `DomainSummary.unfamiliar` from the features' means and variances alone, by a chi-squared law."""
    mean, variance = torch.tensor(moments["mean"]), torch.tensor(moments["variance"]).clamp(min=1e-12)
    freedom = min(float(variance.sum().square() / variance.square().sum()), 20.0)  # Features are correlated.
    squares = (features - mean).square().sum(1) / (variance.sum() * (1 + 1 / moments["samples"]))
    return torch.special.gammainc(torch.tensor(freedom / 2), squares * freedom / 2)
