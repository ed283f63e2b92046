"""What can be measured at a site without labels. Each signal is near 0 for data like the validation data."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.inference.estimation import answer_shift
from farshore.nn.least_squares import Ridge
from farshore.nn.least_squares import spread as spread_labels
from farshore.sites.neighbours import nearest, spread
from farshore.sites.observations import Observations, is_numeric
from farshore.sites.reference import ReferenceSummary as Kept
from farshore.sites.reference import distance as cluster_distance
from farshore.targets import Target

Signals = dict[str, float]
_VOTERS, _GROUP, _GROUP_WEIGHT, _PENALTY = 10, 8, 0.8, 0.5
_FAMILIAR_TO_MOVED = (0.55, 0.75)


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
    validation, home = kept.home.validation, kept.home.features
    distance = float(cluster_distance(home, site.features).mean() - kept.home.distances.mean())
    ratios = [
        spread(new) / (scale * len(home.scales) ** 0.5) for new, scale in zip(site.features, home.scales, strict=True)
    ]
    found = {
        "unfamiliar": float(kept.unfamiliar(site).mean()),
        "distance": distance,
        "shrinkage": 1 - float(np.mean(np.minimum(ratios, 1))),
        "doubt": float(validation.confidence.mean() - site.confidence.mean()),
        "disagreement": float(site.disagreement.mean() - validation.disagreement.mean()),
        "shift_cost": 0.0,
    }
    if is_numeric(target):
        return found | {"answer_shift": float((site.answers.mean(0) - validation.answers.mean(0)).abs().max())}
    if target.dense or not target.has_classes:
        moved = (site.answers.mean(0) - validation.answers.mean(0)).abs()
        return found | {"answer_shift": float(moved.sum() / 2 if target.dense else moved.max())}
    counts = (each.answers.argmax(1).bincount(minlength=len(target.names)) for each in (validation, site))
    found["answer_shift"] = answer_shift(*counts)
    # An updated model has learned from its site what a model of the training data would contradict.
    return found if kept.sites else found | _class_signals(kept, site, found["unfamiliar"])


def _class_signals(kept: Kept, site: Observations, unfamiliar: float) -> Signals:
    """
    - `dissent`: the growth of the share of a sample's nearest training samples that have another class than its answer
    - `second_opinion`: the growth of the share of answers that a ridge classifier contradicts, once the site's features
      have the mean and the spread of the training data
    - `group_opinion`: the same after that classifier's answers have been spread over similar samples of the site
    - `lopsidedness`: how far the commonest training class exceeds an even share, as far as the site is unfamiliar
    - `luck`: how far the validation accuracy exceeds the model's calibrated confidence

    Another mix of classes moves the mean too, so both opinions count only as far as the samples are unfamiliar.
    """
    validation, home, classes = kept.home.simulated_validation(), kept.home.features, site.answers.shape[1]
    (old, labels), held, new = home.simulate(600), home.join(validation.features), home.join(site.features)
    targets = labels.argmax(1)
    answers, usual = site.answers.argmax(1), validation.answers.argmax(1)
    voters = int(np.clip(min(len(old), len(new)) // (2 * classes), 1, _VOTERS))
    weight, bias = Ridge(old, targets, classes).solve(_PENALTY)
    stretch = ((old.std(0, correction=0) + 1e-6) / (new.std(0, correction=0) + 1e-6)).clamp(1 / 3, 3)
    scores = ((new - new.mean(0)) * stretch + old.mean(0)) @ weight.T + bias

    def dissent(samples: Tensor, given: Tensor) -> float:
        return float((targets[nearest(samples, old, voters)[1]] != given[:, None]).float().mean())

    def contradicted(opinion: Tensor, given: Tensor) -> float:
        return float((opinion.argmax(1) != given).float().mean())

    def in_groups(opinion: Tensor, samples: Tensor, given: Tensor) -> float:
        return contradicted(spread_labels(opinion, samples, _GROUP, _GROUP_WEIGHT), given)

    chances, truth = (3 * scores / scores.std().clamp(min=1e-9)).softmax(1), F.one_hot(targets, classes).float()
    moved = float(np.interp(unfamiliar, _FAMILIAR_TO_MOVED, (0, 1)))
    return {
        "dissent": dissent(new, answers) - dissent(held, usual),
        "second_opinion": moved * (contradicted(scores, answers) - contradicted(held @ weight.T + bias, usual)),
        "group_opinion": moved * (in_groups(chances, new, answers) - in_groups(truth, old, targets)),
        "lopsidedness": (float(truth.mean(0).max()) - 1 / classes) * max(2 * unfamiliar - 1, 0),
        "luck": float(1 - validation.errors.nanmean() - validation.confidence.mean()),
    }


def unfamiliar_by_moments(moments: dict, features: Tensor) -> Tensor:
    """A rough `Kept.unfamiliar` from the validation features' means and variances alone, by a chi-squared law."""
    mean, variance = torch.tensor(moments["mean"]), torch.tensor(moments["variance"]).clamp(min=1e-12)
    freedom = min(float(variance.sum().square() / variance.square().sum()), 20.0)  # Features are correlated.
    squares = (features - mean).square().sum(1) / (variance.sum() * (1 + 1 / moments["samples"]))
    return torch.special.gammainc(torch.tensor(freedom / 2), squares * freedom / 2)
