"""Accuracy without labels, by the difference of confidences (Guillory et al., 2021).

Accuracy is taken to fall from its value on validation data by as much as the mean calibrated confidence does.
"""

import math
from typing import Any

import torch
from torch import Tensor

from farshore.inference.evaluation import Evaluation
from farshore.inference.shift import shift


def reference(validation: Evaluation, temperature: float) -> dict[str, Any]:
    """What a run keeps of its validation data: means, and no sample."""
    return {
        "accuracy": validation.tally.score("accuracy"),
        "confidence": _confidence(validation, temperature),
        "answers": _answers(validation).tolist(),
        "features": validation.features.describe(len(validation.index)),
    }


def estimate(reference: dict[str, Any], domain: Evaluation, temperature: float) -> dict[str, Any]:
    """For segmentation the accuracy is that of pixels."""
    accuracy = reference["accuracy"] - reference["confidence"] + _confidence(domain, temperature)
    return {
        "estimated_accuracy": min(max(accuracy, 0.0), 1.0),
        "shift": shift(reference["features"], domain.features.describe(len(domain.index))),
        "answer_shift": _answer_shift(reference, domain),
        "samples": len(domain.index),
    }


def _answers(samples: Evaluation) -> Tensor:
    """How often each class is predicted."""
    return samples.logits.argmax(1).bincount(minlength=samples.logits.shape[1])


def _answer_shift(reference: dict[str, Any], domain: Evaluation) -> float:
    """The total variation distance between the shares of predicted classes, less what sampling explains.

    It shows a model that confidently gives most samples one class, which confidences cannot.
    """
    counts = torch.stack([torch.tensor(reference["answers"]), _answers(domain)]).double()
    sizes, pooled = counts.sum(1), counts.sum(0) / counts.sum()
    chance = (2 / math.pi * pooled * (1 - pooled) * (1 / sizes).sum()).sqrt()
    return max(float(((counts / sizes[:, None]).diff(dim=0).abs() - chance).sum()) / 2, 0.0)


def _confidence(samples: Evaluation, temperature: float) -> float:
    """Over all pixels, labeled or not, as a domain without masks cannot leave any out."""
    return float((samples.logits.double() / temperature).softmax(1).amax(1).mean())
