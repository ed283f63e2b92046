"""Self-training of the ridge head."""

import torch
from pydantic import Field
from torch import Tensor

from farshore.learners.base import register
from farshore.learners.head import Features
from farshore.learners.ridge import Ridge
from farshore.methods.base import Needs
from farshore.nn import least_squares

_SHARPNESS = 3.0


@register
class SelfTrain(Ridge):
    """The ridge head, fitted again with pseudo-labels of each unlabeled domain.

    A domain's scores are centred as far as it has lost confidence, and spread over its nearest neighbours; the
    most confident samples of each class then join the labeled ones. It does not assume equal classes.
    """

    name = "self-train"
    needs = Needs(domains="unlabeled")
    when = "Frozen pretrained features and unlabeled domains. It takes a few seconds."
    citation = "farshore's own; the spreading is from Zhou et al. (2003), Learning with Local and Global Consistency"
    departures = "It uses at most 10,000 samples of a domain."

    class Options(Ridge.Options):
        keep: float = Field(0.7, gt=0, le=1)
        """The share of each class's pseudo-labels that is trained on."""
        neighbours: int = Field(10, ge=0)
        """How many neighbours a sample's scores are spread over."""

    def solve(self, fit: least_squares.Ridge, penalty: float, data: Features) -> tuple[Tensor, Tensor]:
        weight, bias = fit.solve(penalty)
        confidence = least_squares.confidence(fit.left_out(penalty))
        all_features, all_labels, counts = [data.x], [fit.labels], {}
        for domain, found in data.unlabeled():
            scores = least_squares.recentre(found @ weight.T + bias, confidence)
            probabilities = (_SHARPNESS * scores / scores.std().clamp(min=1e-12)).softmax(1)
            probabilities = least_squares.spread(probabilities, found, self.options.neighbours, 0.5)
            labels, kept = probabilities.argmax(1), least_squares.most_confident(probabilities, self.options.keep)
            all_features.append(found[kept])
            all_labels.append(labels[kept])
            counts[domain] = labels.bincount(minlength=len(bias)).tolist()
        data.record("pseudo-labels", counts=counts)
        return least_squares.Ridge(torch.cat(all_features), torch.cat(all_labels), len(bias)).solve(penalty)
