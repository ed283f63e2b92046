import copy
from collections.abc import Iterator
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn

from farshore.methods import Context, Head, Method, Needs, Update, register
from farshore.models.network import Criterion
from farshore.nn.classifier import Classifier
from farshore.nn.tensors import concat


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

    def imbalance(self, features: Tensor) -> Tensor:
        """The cross-entropy between a uniform distribution and the mean prediction, summed over both classifiers."""
        shares = torch.stack([layer(features).float().softmax(1).mean(0) for layer in (self.layer, self.second)])
        return -(shares + 1e-6).log().mean(1).sum()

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
        "saved as one layer. By default there is no class-balance term, and only the second update has labeled and "
        "unlabeled samples in one batch. Transfer-Learning-Library's version has the term and joint batches "
        "throughout: set mcd.balance=0.01 and mcd.joint=true for it."
    )

    class Options(Method.Options):
        repeats: int = Field(4, ge=1, le=100)
        """Updates of the features against the discrepancy, in each step."""
        weight: float = Field(1.0, ge=0)
        """The weight of the discrepancy."""
        balance: float = Field(0.0, ge=0)
        """The weight of the term that spreads the unlabeled samples evenly over the classes."""
        joint: bool = False
        """Pass labeled and unlabeled samples together in every update, so that BatchNorm always sees the same mix."""

    def head(self, run: Context) -> Head:
        return TwoClassifiers(run.net.width, run.net.classes)

    def updates(self, run: Context) -> Iterator[Update]:
        head, options = run.net.head, self.options
        assert isinstance(head, TwoClassifiers)
        batch, unlabeled = run.labeled.draw(), run.unlabeled.draw().x

        def joint_pass() -> tuple[Tensor, Tensor]:
            """The supervised loss with the class-balance term, and the unlabeled features."""
            out = run.supervised(replace(batch, also={}), unlabeled=unlabeled)
            features = out.also["unlabeled"].features
            return out.loss + options.balance * head.imbalance(features) if options.balance else out.loss, features

        yield Update(
            joint_pass()[0] if options.joint or options.balance else run.supervised(replace(batch, also={})).loss
        )

        loss, features = joint_pass()
        discrepancy = head.discrepancy(features)
        run.log("discrepancy", discrepancy)
        yield Update(loss - options.weight * discrepancy, list(head.parameters()))

        x = concat([batch.x, unlabeled]) if options.joint else unlabeled
        for _ in range(options.repeats if run.stage.train_backbone else 0):
            features = run.net.features(x)[-len(unlabeled) :]
            yield Update(options.weight * head.discrepancy(features), run.net.feature_parameters())
