"""Scores of a model on samples that have labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import UsageError, listing
from farshore.inference.model import Model
from farshore.inference.shift import Moments, watching
from farshore.modalities.base import Modality
from farshore.training.scores import Tally

_KEPT_PIXELS = 200_000


@dataclass
class Evaluation:
    index: Index
    tally: Tally
    logits: Tensor
    """(N, K) in the order of `index`, uncalibrated; for segmentation, those of some evenly spread pixels."""
    targets: Tensor
    """Beside `logits`; negative for a class that the model does not know."""
    features: Moments

    def details(self, metric: str, classes: list[str]) -> dict[str, Any]:
        """`scored` is the share of the samples whose class the model knows."""
        scored = 1.0 if self.tally.images else self.tally.count / len(self.index)
        return self.tally.details(metric, classes) | {"samples": len(self.index), "scored": scored}


def evaluate(model: Model, index: Index, title: str) -> Evaluation:
    tally, order, kept_logits, kept_targets = Tally(len(model.classes)), [], [], []
    with watching(model.net) as features:
        for rows, logits in model.logits(index, title):
            targets = model.modality.targets(index.take(rows))
            tally.add(logits, targets)
            order.append(rows)
            if isinstance(logits, Tensor) and isinstance(targets, Tensor) and not model.dense:
                kept_logits.append(logits.float().cpu())
                kept_targets.append(targets)
                continue
            for image, mask in zip(logits, targets, strict=True):
                count = max(_KEPT_PIXELS // len(index), 1)
                pixels = torch.linspace(0, mask.numel() - 1, count, dtype=torch.float64).long()
                kept_logits.append(image.flatten(1).T[pixels].float().cpu())
                kept_targets.append(mask.flatten()[pixels].long())
    back = slice(None) if model.dense else torch.from_numpy(np.argsort(np.concatenate(order)))
    if np.count_nonzero(tally.confusion.sum(0)) == 1 < np.count_nonzero(tally.confusion.sum(1)):
        only = model.classes[tally.confusion.sum(0).argmax()]
        log.warning("%s: only one class, '%s', is ever predicted. Train longer, or --set class_balance=1.", title, only)
    return Evaluation(index, tally, torch.cat(kept_logits)[back], torch.cat(kept_targets)[back], features)


def check_scorable(modality: Modality, index: Index) -> None:
    """Warn of classes that the model does not know, and refuse a domain that has no other."""
    if "one-label" not in modality.traits:
        return
    for domain, labels in index.meta.groupby("domain", sort=False)["label"]:
        known = labels.isin(modality.classes)
        strange = listing(labels[~known].unique())
        if not known.any():
            raise UsageError(
                f"The test domain '{domain}' has none of the model's classes ({listing(modality.classes)}), only "
                f"{strange}. Join classes with --rename OLD=NEW, or choose other domains with --test."
            )
        if not known.all():
            log.warning("Scoring %.1f%% of '%s': no labeled domain has %s.", 100 * known.mean(), domain, strange)


def summarize(evaluations: dict[str, Evaluation], metric: str, classes: list[str]) -> dict[str, Any]:
    """The JSON of test domains."""
    details = {domain: each.details(metric, classes) for domain, each in evaluations.items()}
    scores = {domain: each["score"] for domain, each in details.items()}
    mean = sum(scores.values()) / len(scores) if scores else None
    return {"metric": metric, "test": scores, "test_mean": mean, "test_details": details}
