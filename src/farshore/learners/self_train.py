"""Self-training of the ridge head."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore.adapters import Declined
from farshore.adapters.geometry import Geometry
from farshore.adapters.self_training import PseudoLabels
from farshore.adapters.summary import FeatureSummary
from farshore.console import log
from farshore.learners.base import register
from farshore.learners.head import Features
from farshore.learners.ridge import Ridge, judged_rows
from farshore.methods.base import Needs
from farshore.nn import least_squares

_MOST_SUMMARIZED = 2000
_MOST_HARM = 0.1
"""Pseudo-labels are dropped if they cost more balanced accuracy than this on the labeled samples."""


@register
class SelfTrain(Ridge):
    """The ridge head, fitted again with pseudo-labels of each unlabeled domain.

    They are those of `--adapt auto`: a domain's scores are evened out and spread over its nearest neighbours, and the
    most confident samples of each class join the labeled ones. A domain that is mostly of one class is left alone.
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
        classes, some = len(bias), rows[:: len(rows) // _MOST_SUMMARIZED + 1]
        if (summary := FeatureSummary.of([data.x[some]], F.one_hot(fit.labels[some], classes), [1.0])) is None:
            return weight, bias
        geometry, all_features, all_labels, counts = Geometry(summary, classes, True), [data.x], [fit.labels], {}
        for domain, x in data.unlabeled():
            try:
                pseudo = PseudoLabels.of(geometry, x, x @ weight.T + bias, self.options.keep, self.options.neighbours)
                pseudo.check(classes)
            except Declined as reason:
                log.info("The unlabeled domain '%s' is left alone. %s", domain, reason)
                continue
            all_features.append(x[pseudo.confident])
            all_labels.append(pseudo.labels[pseudo.confident])
            counts[domain] = pseudo.labels.bincount(minlength=classes).tolist()
        if not counts:
            return weight, bias
        adapted = least_squares.Ridge(torch.cat(all_features), torch.cat(all_labels), classes)
        before, after = (
            shares @ (each.left_out(penalty, rows).argmax(1) == fit.labels[rows]).float() for each in (fit, adapted)
        )
        if before - after > _MOST_HARM:
            log.info("The pseudo-labels contradict the labeled samples, and are dropped.")
            return weight, bias
        data.record("pseudo-labels", counts=counts)
        return adapted.solve(penalty)
