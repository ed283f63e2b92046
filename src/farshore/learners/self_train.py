"""Self-training of the ridge head."""

import torch
from pydantic import Field
from torch import Tensor

from farshore.console import log
from farshore.learners.base import register
from farshore.learners.head import Features
from farshore.learners.ridge import Ridge, judged_rows
from farshore.methods.base import Needs
from farshore.nn import least_squares
from farshore.nn.class_mix import dominant_class

_SHARPNESS = 3.0
_MOST_HARM = 0.1
"""Pseudo-labels are dropped if they cost more balanced accuracy than this on the labeled samples."""


@register
class SelfTrain(Ridge):
    """The ridge head, fitted again with pseudo-labels of each unlabeled domain.

    A domain's scores are centred as far as it has lost confidence, and spread over its nearest neighbours; the
    most confident samples of each class then join the labeled ones. A domain that is mostly of one
    class is left alone.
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
        rows, shares = judged_rows(fit)
        left_out, classes = fit.left_out(penalty, rows), len(bias)
        all_features, all_labels, counts = [data.x], [fit.labels], {}
        for domain, found in data.unlabeled():
            scores = found @ weight.T + bias
            if (top := dominant_class(scores, left_out, fit.labels[rows])) is not None:
                log.info(
                    "The unlabeled domain '%s' is left alone: it seems mostly '%s'.", domain, data.target.names[top]
                )
                continue
            scores = least_squares.recentre(scores, least_squares.confidence(left_out))
            probabilities = (_SHARPNESS * scores / scores.std().clamp(min=1e-12)).softmax(1)
            probabilities = least_squares.spread(probabilities, found, self.options.neighbours, 0.5)
            labels, kept = probabilities.argmax(1), least_squares.most_confident(probabilities, self.options.keep)
            all_features.append(found[kept])
            all_labels.append(labels[kept])
            counts[domain] = labels.bincount(minlength=classes).tolist()
        if not counts:
            return weight, bias
        adapted = least_squares.Ridge(torch.cat(all_features), torch.cat(all_labels), classes)
        before, after = (
            shares @ (each.argmax(1) == fit.labels[rows]).float()
            for each in (left_out, adapted.left_out(penalty, rows))
        )
        if before - after > _MOST_HARM:
            log.info("The pseudo-labels contradict the labeled samples, and are dropped.")
            return weight, bias
        data.record("pseudo-labels", counts=counts)
        return adapted.solve(penalty)
