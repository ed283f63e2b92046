"""Learning from a few labels of a site, as far as they prove."""

import torch
from torch import Tensor

from farshore.adapters.base import Declined, Site
from farshore.adapters.gate import fit_gate
from farshore.adapters.site_model import fit_members
from farshore.data.privacy import FEWEST_SAMPLES
from farshore.nn.site_correction import SiteCorrection
from farshore.targets import Target
from farshore.targets.temperature import fit_temperature

_SHARES = torch.tensor([0.0, 0.5, 0.75, 1.0])
_SHARPNESS = (5.0, 12.0)
_HUBER_BEND, _NUMBER_SHRINKAGE = 1.5, 0.75
"""A number's errors have no bound, so a few labels overstate the correction unless their evidence is strong."""
_LEAST_LOSS = 0.05
"""Added to the losses of probabilities, since answers that are all but perfect cannot be bettered."""
_EVIDENCE_IF_MOVED, _EVIDENCE_IF_NOT = 0.5, 6.0
"""The logarithm of the Bayes factor that a change needs, at a site whose inputs have moved and at one like home."""


def learn_labels(site: Site) -> SiteCorrection:
    """Or `Declined`, unless the labels favour the site's own model over the answers that they have."""
    home, target, labels = site.known_home(), site.target, site.labels
    assert labels is not None
    x = home.features.join(site.features)
    if len(x[: len(labels)].unique(dim=0)) < FEWEST_SAMPLES:
        raise Declined(
            "An update needs five labeled samples that differ: fewer prove little, and would show in the weights."
        )
    geometries = home.geometries(target)
    weights, numbers = _weights(target, labels), target.link == "identity"
    given = site.answers[: len(labels)]
    fit = fit_members(
        geometries.members, x, site.answers, labels, _huber_weights(labels - given) if numbers else weights, numbers
    )
    correction = SiteCorrection(x.shape[1], len(target.names), target.link)
    if not numbers:
        temperature = fit_temperature(fit.left_out - 0.5, labels, lambda each: correction.linked(each + 0.5))
        correction.sharpness = torch.tensor(1 / temperature).clamp(*_SHARPNESS)
    usual = _losses(target, site.padded(home.answers), site.padded(home.labels)).mean()
    own = correction.linked(fit.left_out)
    losses = torch.stack([weights @ _losses(target, given.lerp(own, share), labels) for share in _SHARES]) / len(labels)
    evidence, share = weigh(losses, usual, weights, 0 if numbers else _LEAST_LOSS)
    if len(target.names) > len(site.model.classes):  # Users asked for a class that the model can never answer.
        evidence = torch.inf
    if evidence > _EVIDENCE_IF_NOT:
        correction.share = share if numbers else torch.ones(())
    else:
        correction.share = share * (_NUMBER_SHRINKAGE if numbers else 1)
    if evidence <= (_EVIDENCE_IF_MOVED if geometries.has_moved(x) else _EVIDENCE_IF_NOT):
        raise Declined("The labels do not show that a model of this site would do better than the run's own.")
    gate_weight, correction.gate_bias = fit_gate(x, [home.features, *home.sites])
    correction.weight, correction.gate_weight = (home.features.for_members(each) for each in (fit.weight, gate_weight))
    correction.bias, correction.answer_weight = fit.bias, fit.answer_weight.expand_as(fit.bias)
    return correction


def weigh(losses: Tensor, usual: Tensor, weights: Tensor, least: float) -> tuple[float, Tensor]:
    """The log Bayes factor for a change, and the posterior mean of its share, from the mean loss under each share.

    Losses are taken to be exponential. A model that loses more than it `usual`ly does is more likely to need a change.
    """
    count = weights.sum().square() / weights.square().sum()
    losses, usual = losses + usual + least, 2 * usual + least
    gains, excess = count * (losses[0] / losses[1:]).log(), (losses[0] / usual).clamp(min=1)
    evidence = gains.logsumexp(0) - torch.tensor(len(gains)).log()
    surprise = count * (excess - 1 - excess.log())
    return float(evidence + surprise * (gains.max() > 0)), gains.softmax(0) @ _SHARES[1:]


def _weights(target: Target, labels: Tensor) -> Tensor:
    """(n,), with a mean of 1. Classes weigh as the run's metric has them."""
    weights = (
        (labels @ labels.sum(0)) ** -target.metric.class_balance if target.has_classes else torch.ones(len(labels))
    )
    return weights / weights.mean()


def _huber_weights(errors: Tensor) -> Tensor:
    """(n,): below 1 for a label whose error lies far from the others'."""
    apart = (errors - errors.median(0).values).norm(dim=1)
    return (_HUBER_BEND * apart.median() / apart).nan_to_num(1.0).clamp(0.05, 1)


def _losses(target: Target, answers: Tensor, labels: Tensor) -> Tensor:
    return (answers - labels).abs().pow(1 if target.absolute_error else 2).sum(1)
