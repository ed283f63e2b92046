import copy
from collections.abc import Iterator
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn

from farshore.methods import Context, Head, Method, Needs, Update, register
from farshore.models.network import Criterion
from farshore.nn.classifier import Classifier


class TwoClassifiers(Head):
    layer: Classifier

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(Classifier(width, classes))
        self.second = Classifier(width, classes)

    def forward(self, features: Tensor) -> Tensor:
        return (self.layer(features) + self.second(features)) / 2

    def loss(self, features: Tensor, criterion: Criterion) -> Tensor:
        return criterion(self.layer(features)) + criterion(self.second(features))

    def discrepancy(self, features: Tensor) -> Tensor:
        return (self.layer(features).float().softmax(1) - self.second(features).float().softmax(1)).abs().mean()

    def classifier(self) -> nn.Module:
        mean = copy.deepcopy(self.layer)
        with torch.no_grad():
            mean.weight.lerp_(self.second.weight, 0.5)
            mean.bias.lerp_(self.second.bias, 0.5)
        return mean


@register
class MCD(Method):
    """Two classifiers learn to disagree on unlabeled samples, and the features learn to make them agree."""

    name = "mcd"
    needs = Needs(domains="unlabeled")
    when = "Unlabeled domains whose samples lie near the class boundaries. A step costs about six plain ones."
    citation = "Saito et al. (2018), Maximum Classifier Discrepancy for Unsupervised Domain Adaptation"
    departures = (
        "The unlabeled domains are pooled as the target. The two classifiers are linear, so that their mean is "
        "saved as one layer."
    )

    class Options(Method.Options):
        repeats: int = Field(4, ge=1, le=100)
        """Updates of the features against the discrepancy, in each step."""
        weight: float = Field(1.0, ge=0)
        """The weight of the discrepancy."""

    def head(self, run: Context) -> Head:
        return TwoClassifiers(run.net.width, run.net.classes)

    def updates(self, run: Context) -> Iterator[Update]:
        head, weight = run.net.head, self.options.weight
        assert isinstance(head, TwoClassifiers)
        batch, unlabeled = run.labeled.draw(), run.unlabeled.draw().x
        yield Update(run.supervised(replace(batch, also={})).loss)

        out = run.supervised(batch, unlabeled=unlabeled)
        discrepancy = head.discrepancy(out.also["unlabeled"].features)
        run.log("discrepancy", discrepancy)
        yield Update(out.loss - weight * discrepancy, list(head.parameters()))

        for _ in range(self.options.repeats if run.stage.train_backbone else 0):
            yield Update(weight * head.discrepancy(run.net.features(unlabeled)), run.net.feature_parameters())
