"""A site's own linear model without labels: pseudo-labels that are evened out, spread over neighbours, and fitted."""

from dataclasses import dataclass

import torch
from torch import Tensor

from farshore.adapters.base import Declined, Site
from farshore.adapters.geometry import Geometry
from farshore.adapters.summary import capped
from farshore.data.privacy import FEWEST_SAMPLES
from farshore.nn import least_squares
from farshore.nn.site_correction import SiteCorrection

MOST_CLASSES = 200
_RIDGE_SHARE, _SPREADING, _BALANCING_ROUNDS, _PENALTY = 0.2, 0.6, 10, 5.0
_TEACHER_SHARPNESS, _STUDENT_SHARPNESS, _RARE_CLASS_SHARPNESS = 3.0, 2.0, 10.0
"""The first two are standard deviations of logits."""
_MOST_ASYMMETRY, _MOST_AGREEMENT_LOST = 0.9, 0.1
_CLEAR_AGREEMENT, _CLEAR_CHANGE = 0.9, 0.3


@dataclass
class PseudoLabels:
    """They take the classes to be about even, or as common as at home. Two signs show where that is wrong."""

    labels: Tensor
    """(N,)."""
    confident: Tensor
    """(N,): which of them to learn from."""
    asymmetry: float
    """A site that is mostly of one class is one large cluster with a few samples to one side, wherever it has moved."""
    agreement_lost: float
    """Evening out cuts such a cluster into parts, so that neighbours agree less than under the model's own answers."""
    overrule: bool
    """Whether they follow clear clusters, and the model gives many of those another class."""

    @classmethod
    def of(cls, home: Geometry, x: Tensor, logits: Tensor, keep: float = 0.9, neighbours: int = 10) -> "PseudoLabels":
        """For features (N, D) and a model's logits (N, K)."""
        nearest = least_squares.nearest_neighbours(x, min(neighbours, len(x) // (2 * logits.shape[1])))
        # Far from home a model may give two classes the same answer, and then only a ridge fit tells them apart.
        teacher = _standardized(logits - logits.mean(0)) + _RIDGE_SHARE * _standardized(
            (x - x.mean(0)) @ home.ridge(1.0).T
        )
        evened = _balanced(_softened(teacher), home.counts / home.counts.sum())
        evened, own = (least_squares.spread(each, nearest, _SPREADING) for each in (evened, _softened(logits)))
        labels, agreement = evened.argmax(1), _agreement(evened, nearest)
        clear = agreement > _CLEAR_AGREEMENT and float((labels != logits.argmax(1)).float().mean()) > _CLEAR_CHANGE
        return cls(
            labels,
            least_squares.most_confident(evened, keep),
            _asymmetry(home, x),
            _agreement(own, nearest) - agreement,
            clear,
        )

    def check(self, classes: int) -> None:
        """Raises `Declined` where they cannot be trusted."""
        if classes > MOST_CLASSES or len(self.labels) < FEWEST_SAMPLES * classes:
            raise Declined(f"Pseudo-labels need five samples for each class, and at most {MOST_CLASSES} classes.")
        if self.asymmetry > _MOST_ASYMMETRY or self.agreement_lost > _MOST_AGREEMENT_LOST:
            raise Declined("The site seems to be mostly of one class or a few, which adapting would spread over all.")


def self_train(site: Site) -> tuple[SiteCorrection, PseudoLabels]:
    """A ridge fit to a site's pseudo-labels with half of the say or more, whether or not they can be trusted.

    A class that has fewer than five of them is left to the model's own answers.
    """
    home, classes = site.known_home().features, len(site.target.names)
    x = home.join(site.features)
    pseudo = PseudoLabels.of(site.known_home().geometries(site.target).whole, x, site.answers.clamp(min=1e-6).log())
    common = pseudo.labels[pseudo.confident].bincount(minlength=classes) >= FEWEST_SAMPLES
    correction, rows = SiteCorrection(x.shape[1], classes, "softmax"), pseudo.confident & common[pseudo.labels]
    if common.sum() > 1:
        weight, bias = least_squares.Ridge(x[rows], pseudo.labels[rows], classes).solve(_PENALTY)
        scale = _STUDENT_SHARPNESS / (x @ weight.T + bias).std().clamp(min=1e-6)
        correction.weight, correction.bias = home.for_members(scale * weight), scale * bias
        correction.answer_weight, correction.share = (
            _RARE_CLASS_SHARPNESS * ~common,
            torch.tensor(0.75 if pseudo.overrule else 0.5),
        )
    return correction, pseudo


def _standardized(logits: Tensor) -> Tensor:
    logits = logits - logits.mean(1, keepdim=True)
    return logits / logits.std().clamp(min=1e-3)


def _softened(logits: Tensor) -> Tensor:
    return (_TEACHER_SHARPNESS * _standardized(logits)).softmax(1)


def _balanced(answers: Tensor, usual: Tensor) -> Tensor:
    """Moves each class's share of the answers into the range between an even share and its `usual` one.

    A class that was rare in training may well be common here, and must not be pushed back.
    """
    even = 1 / len(usual)
    mix = answers.mean(0).clamp(usual.clamp(max=even), usual.clamp(min=even))
    for _ in range(_BALANCING_ROUNDS):
        answers = answers * (mix / answers.mean(0).clamp(min=1e-9)).sqrt() + 1e-12
        answers = answers / answers.sum(1, keepdim=True)
    return answers


def _agreement(answers: Tensor, nearest: Tensor) -> float:
    """Cohen's kappa between the classes of samples and of their neighbours."""
    labels = answers.argmax(1)
    found, chance = (
        (labels[nearest[:, 1:]] == labels[:, None]).float().mean(),
        (labels.bincount() / len(labels)).square().sum(),
    )
    return float(((found - chance) / (1 - chance)).nan_to_num(0, 0, 0))


def _asymmetry(home: Geometry, x: Tensor) -> float:
    """The length of the samples' third moment in the space between the training classes, in standard deviations."""
    means = home.whitened(home.class_means)
    axes = torch.linalg.svd(means - means.mean(0), full_matrices=False)[2][: len(means) - 1]
    points = home.whitened(capped(x) - home.mean) @ axes.T
    points = points - points.mean(0)
    squares = points.square().sum(1, keepdim=True)
    return float((points * squares).mean(0).norm() / (squares.mean() + 1e-12) ** 1.5)
