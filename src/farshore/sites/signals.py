"""What can be measured at a site without labels.

A *level* is measured on any samples. A *signal* is its rise over a domain's own level, and so is near 0 for more data
of that domain. All are on the scale of `Target.errors`. One that a model or a target cannot give is left out.
"""

from typing import Any

import torch
from torch import Tensor

from farshore.adapters.summary import FeatureSummary
from farshore.sites.observations import Observations
from farshore.sites.second_opinion import common_move, linear_model
from farshore.targets import Target

Signals = dict[str, float]
_DISTANCE_WEIGHT, _FARTHEST = 0.1, 1.5
"""A distance has no units of error, so a tenth of its logarithm stands for a share of wrong answers."""


def levels(target: Target, summary: FeatureSummary, samples: Observations) -> Signals:
    """
    - `doubt`: the chance that the model gives its own decisions of being wrong
    - `member_disagreement`: of an ensemble's members with the whole
    - `contradiction`: of the answers by a linear model of the summary, once the samples' common move is taken out
    """
    found = {}
    if samples.confidence.any():
        found["doubt"] = 1 - float(samples.confidence.mean())
    if len(samples.features) > 1:
        found["member_disagreement"] = float(samples.disagreement.mean())
    if summary.labels.any():
        x, model = summary.join(samples.features), linear_model(summary, target.has_classes)
        found["contradiction"] = _difference(
            target, samples.answers, _as_answers(target, model(x - common_move(summary, x)))
        )
    return found


def signals(
    target: Target, summary: FeatureSummary, usual: Signals, samples: Observations, farther: float, error_unit: float
) -> Signals:
    """In `error_unit`. The samples lie `farther` from the summary than its own do, as a logarithm.

    Beside the rise of the `levels` over the `usual` ones:

    - `move_effect`: what the difference of the features' means and spreads does to that linear model's answers
    - `feature_shift`: from `farther`
    """
    found = {name: level - usual[name] for name, level in levels(target, summary, samples).items() if name in usual}
    if summary.labels.any():
        x, model = summary.join(samples.features), linear_model(summary, target.has_classes)
        stretch = ((summary.variance.sqrt() + 1e-6) / (x.std(0, correction=0) + 1e-6)).clamp(1 / 3, 3)
        moved_back = (x - x.mean(0)) * stretch + summary.mean
        found["move_effect"] = _difference(target, *(_as_answers(target, model(each)) for each in (x, moved_back)))
    return {name: value / error_unit for name, value in found.items()} | _feature_shift(farther)


def signals_from_averages(averages: dict[str, Any], samples: Observations) -> Signals:
    """For a run without a summary, from what `inference.estimation.reference` keeps."""
    found = _feature_shift(float(_squared_distances(averages["features"], samples.features[0]).mean().log()) / 2)
    if "confidence" in averages:
        found["doubt"] = averages["confidence"] - float(samples.confidence.mean())
    return found


def unfamiliar_by_moments(moments: dict[str, Any], features: Tensor) -> Tensor:
    """A rough `DomainSummary.unfamiliar` from the features' means and variances alone, by a chi-squared law."""
    variance = torch.tensor(moments["variance"]).clamp(min=1e-12)
    freedom = min(float(variance.sum().square() / variance.square().sum()), 20.0)  # Features are correlated.
    return torch.special.gammainc(torch.tensor(freedom / 2), _squared_distances(moments, features) * freedom / 2)


def _squared_distances(moments: dict[str, Any], features: Tensor) -> Tensor:
    """From the mean, where the domain's own samples average 1."""
    usual = max(sum(moments["variance"]), 1e-12) * (1 + 1 / moments["samples"])
    return (features - torch.tensor(moments["mean"])).square().sum(1) / usual


def _feature_shift(farther: float) -> Signals:
    return {"feature_shift": _DISTANCE_WEIGHT * min(max(farther, 0.0), _FARTHEST)}


def _as_answers(target: Target, labels: Tensor) -> Tensor:
    """From the scale of `Target.as_matrix`."""
    return labels if target.has_classes else target.truth(labels)


def _difference(target: Target, answers: Tensor, others: Tensor) -> float:
    return float(target.errors(answers, target.decisions(others)).mean())
