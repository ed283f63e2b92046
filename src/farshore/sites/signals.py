"""What can be measured at a site without labels. Each signal is near 0 for data like the validation data."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.inference.estimation import answer_shift
from farshore.sites.kept import Kept
from farshore.sites.neighbours import nearest, side_by_side, spread
from farshore.sites.observations import Observations, is_numeric
from farshore.targets import Target

Signals = dict[str, float]
_VOTERS = 10


def measure(target: Target, kept: Kept, site: Observations) -> Signals:
    """
    - `unfamiliar`: the mean of `Kept.unfamiliar`, so 0.5 for data like the validation data
    - `distance`: the growth of the distance to the nearest training samples, as a logarithm
    - `shrinkage`: the share of their variety that the features have lost
    - `doubt`: the fall in confidence
    - `disagreement`: its growth among the model's members
    - `shift_cost`: what the made-up shifts would cost at this distance
    - `answer_shift`: the share of answers that would have to change to give the usual mix; a number's mean move
    """
    validation = kept.validation
    distance = float(kept.distance(site).mean() - kept.validation_distance.mean())
    ratios = [spread(new) / (spread(old) or 1) for new, old in zip(site.features, kept.training.features, strict=True)]
    found = {
        "unfamiliar": float(kept.unfamiliar(site).mean()),
        "distance": distance,
        "shrinkage": 1 - float(np.mean(np.minimum(ratios, 1))),
        "doubt": float(validation.confidence.mean() - site.confidence.mean()),
        "disagreement": float(site.disagreement.mean() - validation.disagreement.mean()),
        "shift_cost": _shift_cost(kept, distance),
    }
    if is_numeric(target):
        return found | {"answer_shift": float((site.answers.mean(0) - validation.answers.mean(0)).abs().max())}
    if target.dense or not target.has_classes:
        moved = (site.answers.mean(0) - validation.answers.mean(0)).abs()
        return found | {"answer_shift": float(moved.sum() / 2 if target.dense else moved.max())}
    return found | _class_signals(kept, site)


def _shift_cost(kept: Kept, distance: float) -> float:
    """By a line through the origin, and never more than the costliest shift."""
    if not kept.shifts:
        return 0.0
    distances, costs = np.array([[each["distance"], each["error"]] for each in kept.shifts.values()]).clip(min=0).T
    return float(min(costs.sum() / max(distances.sum(), 1e-3) * max(distance, 0), costs.max()))


def _class_signals(kept: Kept, site: Observations) -> Signals:
    """
    - `imbalance`: the fall in the answers' probability once the classes are made as common as in training
    - `dissent`: the growth of the share of a sample's nearest training samples that have another class than its answer
    - `mixing`: the growth of the share of a sample's nearest neighbours at the site that get another answer
    """
    validation, known, classes = kept.validation, kept.known, site.answers.shape[1]
    shares = known.targets.bincount(minlength=classes) + 0.5
    shares = shares / shares.sum()
    old, held, new = (side_by_side(each.features, known.features) for each in (known, validation, site))
    answers, usual = site.answers.argmax(1), validation.answers.argmax(1)
    voters = int(np.clip(min(len(old), len(new)) // (2 * classes), 1, _VOTERS))

    def dissent(samples: Tensor, given: Tensor) -> float:
        return float((known.targets[nearest(samples, old, voters)[1]] != given[:, None]).float().mean())

    baseline, counts = dissent(held, usual), [each.bincount(minlength=classes) for each in (usual, answers)]
    return {
        "answer_shift": answer_shift(*counts),
        "imbalance": _balanced_confidence(validation.answers, shares) - _balanced_confidence(site.answers, shares),
        "dissent": dissent(new, answers) - baseline,
        "centred_dissent": dissent(new - new.mean(0) + old.mean(0), answers) - baseline,
        "mixing": _mixing(new, answers, voters) - _mixing(old, known.targets, voters),
    }


def _balanced_confidence(answers: Tensor, shares: Tensor) -> float:
    """The mean probability of the given answers after Sinkhorn scaling to the class `shares`."""
    balanced = answers.double().clamp(min=1e-30)
    for _ in range(50):
        balanced = F.normalize(balanced * (shares / balanced.mean(0)), p=1, dim=1, eps=1e-300)
    return float(balanced.gather(1, answers.argmax(1, keepdim=True)).mean())


def _mixing(features: Tensor, classes: Tensor, voters: int) -> float:
    """Beside what the same mix of classes would give in random order, so that giving one answer earns nothing."""
    if len(features) < 2:
        return 1.0
    others = nearest(features, features, voters + 1)[1][:, 1:]
    chance = 1 - float((classes.bincount() / len(classes)).square().sum())
    return (float((classes[others] != classes[:, None]).float().mean()) + 0.02) / (chance + 0.02)


def unfamiliar_by_moments(moments: dict, features: Tensor) -> Tensor:
    """A rough `Kept.unfamiliar` from the validation features' means and variances alone, by a chi-squared law."""
    mean, variance = torch.tensor(moments["mean"]), torch.tensor(moments["variance"]).clamp(min=1e-12)
    freedom = min(float(variance.sum().square() / variance.square().sum()), 20.0)  # Features are correlated.
    squares = (features - mean).square().sum(1) / (variance.sum() * (1 + 1 / moments["samples"]))
    return torch.special.gammainc(torch.tensor(freedom / 2), squares * freedom / 2)
