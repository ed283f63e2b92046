"""Scores of a model on samples that have labels."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farshore.console import log
from farshore.data.index import Index
from farshore.data.validation import units, with_time_groups
from farshore.errors import UsageError, listing
from farshore.inference.shift import Moments
from farshore.predictors import Predictor
from farshore.predictors.evidence import Evidence
from farshore.targets import Metric, Scores, Target
from farshore.targets.confusion import ConfusionMatrix
from farshore.targets.scores import independent_share

_KEPT_PIXELS, _KEPT_OUTPUTS = 200_000, 20_000_000


@dataclass
class Evaluation:
    samples: int
    scores: Scores
    """Of all samples."""
    index: Index
    """The samples whose outputs are kept: all, or an evenly spread part where those would take much memory."""
    outputs: Tensor
    """(N, K) in the order of `index`, uncalibrated; for masks, those of some evenly spread pixels."""
    targets: Tensor
    """Beside `outputs`, as `Target.encode` gives them."""
    features: Moments
    independent: float = 1.0
    """The number of groups as a share of the samples. Intervals count only these."""
    members: list[Tensor] = field(default_factory=list)
    """Like `outputs`, for an ensemble's members; none for masks."""

    def details(self, model: Predictor) -> dict[str, Any]:
        """`scored` is the share of the samples whose class the model knows."""
        scored = 1.0 if model.target.dense else self.scores.count / self.samples
        return self.scores.details(model.calibration, self.independent) | {"samples": self.samples, "scored": scored}


def evaluate(model: Predictor, index: Index, title: str, warn: bool = True) -> Evaluation:
    scores, features, order, kept_outputs, kept_targets = model.scores(), Moments(), [], [], []
    dense, kept_members = model.target.dense, []
    step = 1 if dense else math.ceil(len(index) * len(model.classes) / _KEPT_OUTPUTS)
    for batch in model.stream(index, title):
        targets = model.modality.targets(index.take(batch.rows))
        scores.add(batch.outputs, targets)
        features.add(batch.features)
        if isinstance(targets, Tensor) and not dense:
            kept = batch.rows % step == 0
            order.append(batch.rows[kept])
            kept_outputs.append(batch.matrix.float().cpu()[kept])
            kept_targets.append(targets[kept])
            kept_members.append([member.matrix[kept] for member in batch.members])
            continue
        for image, mask in zip(batch.outputs, targets, strict=True):
            count = max(_KEPT_PIXELS // len(index), 1)
            pixels = torch.linspace(0, mask.numel() - 1, count, dtype=torch.float64).long()
            kept_outputs.append(image.flatten(1).T[pixels].float().cpu())
            kept_targets.append(mask.flatten()[pixels].long())
    back = slice(None) if dense else torch.from_numpy(np.argsort(np.concatenate(order)))
    if warn:
        _warn_of_unpredicted(scores, title)
    outputs, truth = torch.cat(kept_outputs)[back], torch.cat(kept_targets)[back]
    members = [torch.cat(each)[back] for each in zip(*kept_members, strict=True)]
    some = index.take(slice(None, None, step))
    return Evaluation(len(index), scores, some, outputs, truth, features, _independent(index), members)


def _independent(index: Index) -> float:
    groups, names = pd.factorize(index.meta["group"].mask(index.meta["group"] == ""))
    return independent_share(np.where(groups < 0, len(names) + np.arange(len(groups)), groups))


def validate(model: Predictor, hold_out: Index, evidence: Evidence | None) -> tuple[Evidence, Evaluation]:
    """A model's evidence, and its scores. A learner that has left none is judged on the hold-out."""
    if evidence is not None:
        scores, features = model.scores(), Moments()
        scores.add(evidence.outputs, evidence.targets)
        _warn_of_unpredicted(scores, "Validating")
        for batch in model.lead.stream(samples := evidence.samples, "Validating"):
            features.add(batch.features)
        found = Evaluation(len(samples), scores, samples, evidence.outputs, evidence.targets, features)
        return evidence, replace(found, independent=_independent(samples))
    found = evaluate(model, hold_out, "Validating")
    groups = units(with_time_groups(found.index)).repeat(len(found.outputs) // len(found.index))
    members = [] if model.target.dense else found.members or [found.outputs]
    return Evidence(found.index, found.outputs, found.targets, groups, np.zeros_like(groups), members), found


def _warn_of_unpredicted(scores: Scores, title: str) -> None:
    if not isinstance(scores, ConfusionMatrix) or "min_recall" in scores.calibration:
        return
    _, truth, predicted = scores.margins()
    names, advice = np.array(scores.target.names, object), "Train longer, or --set class_balance=1."
    if np.count_nonzero(predicted) == 1 < np.count_nonzero(truth):
        log.warning("%s: only one class, '%s', is ever predicted. %s", title, names[predicted.argmax()], advice)
    elif len(never := names[(predicted == 0) & (truth >= 5)]):
        log.warning("%s: these classes occur, and are never predicted: %s.", title, listing(never))


def check_scorable(target: Target, index: Index) -> None:
    """Warn of classes or tags that the model does not know, and refuse a domain that has no other class."""
    for domain, labels in index.meta.groupby("domain", sort=False)["label"]:
        known, strange = target.scorable(labels), listing(target.unknown_names(labels))
        if not known.any():
            raise UsageError(
                f"The test domain '{domain}' has none of the model's classes ({listing(target.names)}), only "
                f"{strange}. Join classes with --rename OLD=NEW, or choose other domains with --test."
            )
        if strange:
            log.warning("Scoring %.1f%% of '%s': no labeled domain has %s.", 100 * known.mean(), domain, strange)


def describe_metric(metric: Metric, target_type: str) -> dict[str, Any]:
    """The keys that every JSON with scores has."""
    return {"metric": metric.name, "higher_is_better": metric.higher_is_better, "target_type": target_type}


def summarize(evaluations: dict[str, Evaluation], model: Predictor) -> dict[str, Any]:
    """The JSON of test domains."""
    details = {domain: each.details(model) for domain, each in evaluations.items()}
    scores = {domain: each["score"] for domain, each in details.items()}
    mean = sum(scores.values()) / len(scores) if scores else None
    results = {"test": scores, "test_mean": mean, "test_details": details}
    thresholds = {key: model.calibration[key] for key in model.calibration.keys() & {"min_recall"}}
    return describe_metric(model.target.metric, model.target.name) | results | thresholds
