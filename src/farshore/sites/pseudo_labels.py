"""The last step of `--adapt auto` for classes: each member gets a second head, fitted to the site's pseudo-labels."""

import copy

import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.models.network import Head
from farshore.nn import least_squares
from farshore.predictors import Predictor
from farshore.predictors.network import NetworkPredictor

_MOST_CLASSES, _FEWEST_A_CLASS = 200, 5
_NEIGHBOURS, _SPREADING, _KEPT, _PENALTY, _SHARPNESS = 10, 0.6, 0.9, 2.0, 3.0
_BALANCING_ROUNDS = 3


class _TwoHeads(nn.Module):
    """The mean of the trained head's calibrated probabilities and those of a linear head for the site."""

    weight: Tensor
    bias: Tensor

    def __init__(self, trained: nn.Module, temperature: float, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.trained, self.temperature = trained, temperature
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)

    def forward(self, features: Tensor) -> Tensor:
        own = (self.trained(features) / self.temperature).log_softmax(1)
        return self.temperature * torch.logaddexp(own, (features @ self.weight.T + self.bias).log_softmax(1))


def self_trained(model: Predictor, index: Index) -> list[Predictor]:
    """Copies of the members. The whole model's answers are the pseudo-labels, so the members teach each other."""
    members, classes = [member for _, member in model.members], len(model.classes)
    if classes > _MOST_CLASSES or len(index) < _FEWEST_A_CLASS * classes:
        return members
    site = model.read(index, "Reading the site again")
    features = [part.features for part in site.members or [site]]
    answers = _balanced(model.answers(site.matrix).float(), model)
    answers = torch.stack(
        [
            weight * least_squares.spread(answers, each, _NEIGHBOURS, _SPREADING)
            for (weight, _), each in zip(model.members, features, strict=True)
        ]
    ).sum(0)
    kept, labels = least_squares.most_confident(answers, _KEPT), answers.argmax(1)
    for number, (member, each) in enumerate(zip(members, features, strict=True)):
        if isinstance(member, NetworkPredictor):
            weight, bias = least_squares.Ridge(each[kept], labels[kept], classes).solve(_PENALTY)
            scale = _SHARPNESS / (each @ weight.T + bias).std().clamp(min=1e-6)
            members[number] = _with_second_head(member, scale * weight, scale * bias)
    return members


def _balanced(answers: Tensor, model: Predictor) -> Tensor:
    """Moves each class's share of the answers towards the range between an even share and the one that it trained with.

    A class that was rare in training may well be common here, and must not be pushed back.
    """
    trained = (torch.tensor(model.target.constant) * (1 - (model.settings.class_balance or 0))).softmax(0)
    even = 1 / len(trained)
    mix = answers.mean(0).clamp(trained.clamp(max=even), trained.clamp(min=even))
    for _ in range(_BALANCING_ROUNDS):
        answers = answers * (mix / answers.mean(0).clamp(min=1e-9)).sqrt()
        answers = answers / answers.sum(1, keepdim=True)
    return answers


def _with_second_head(member: NetworkPredictor, weight: Tensor, bias: Tensor) -> NetworkPredictor:
    net = copy.deepcopy(member.net, {id(member.net.backbone): member.net.backbone})
    trained = nn.Sequential(net.neck, net.head)
    net.neck, net.head = nn.Identity(), Head(_TwoHeads(trained, member.calibration["temperature"], weight, bias))
    changed = NetworkPredictor(member.modality, net, member.device)
    changed.calibration = member.calibration
    return changed
