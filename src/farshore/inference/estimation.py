"""Accuracy without labels, by the difference of confidences (Guillory et al., 2021).

Accuracy is taken to fall from its value on validation data by as much as the mean calibrated confidence does.
"""

from typing import Any

from farshore.inference.evaluation import Evaluation
from farshore.inference.shift import shift


def reference(validation: Evaluation, temperature: float) -> dict[str, Any]:
    """What a run keeps of its validation data: means, and no sample."""
    return {
        "accuracy": validation.tally.score("accuracy"),
        "confidence": _confidence(validation, temperature),
        "features": validation.features.describe(len(validation.index)),
    }


def estimate(reference: dict[str, Any], domain: Evaluation, temperature: float) -> dict[str, Any]:
    """For segmentation the accuracy is that of pixels."""
    accuracy = reference["accuracy"] - reference["confidence"] + _confidence(domain, temperature)
    return {
        "estimated_accuracy": min(max(accuracy, 0.0), 1.0),
        "shift": shift(reference["features"], domain.features.describe(len(domain.index))),
        "samples": len(domain.index),
    }


def _confidence(samples: Evaluation, temperature: float) -> float:
    """Over all pixels, labeled or not, as a domain without masks cannot leave any out."""
    return float((samples.logits.double() / temperature).softmax(1).amax(1).mean())
