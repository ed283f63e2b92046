"""What the averages of a run's validation data say of a domain without labels.

Accuracy is taken to fall by as much as the mean calibrated confidence does (Guillory et al., 2021). Where a run keeps
samples, the audit's estimate replaces that one.
"""

import math
from typing import Any

import torch
from torch import Tensor

from farshore.inference.evaluation import Evaluation
from farshore.inference.shift import shift
from farshore.predictors import Predictor
from farshore.targets.classes import ACCURACY


def reference(validation: Evaluation, model: Predictor) -> dict[str, Any]:
    """What a run keeps of its validation data: means, and no sample."""
    kept: dict[str, Any] = {"features": validation.features.describe(validation.samples)}
    if model.target.has_classes:
        kept["accuracy"] = validation.scores.score(ACCURACY)
        kept |= {"confidence": _confidence(validation, model), "answers": _answers(validation).tolist()}
    return kept


def estimate(reference: dict[str, Any], domain: Evaluation, model: Predictor) -> dict[str, Any]:
    """For segmentation the accuracy is that of pixels."""
    found = {"shift": shift(reference["features"], domain.features.describe(domain.samples)), "samples": domain.samples}
    if not model.target.has_classes:
        return found
    accuracy = reference["accuracy"] - reference["confidence"] + _confidence(domain, model)
    return found | {
        "estimated_accuracy": min(max(accuracy, 0.0), 1.0),
        "answer_shift": answer_shift(torch.tensor(reference["answers"]), _answers(domain)),
    }


def _answers(samples: Evaluation) -> Tensor:
    """How often each class is predicted."""
    return samples.outputs.argmax(1).bincount(minlength=samples.outputs.shape[1])


def answer_shift(usual: Tensor, found: Tensor) -> float:
    """The total variation distance between two counts of predicted classes, less what sampling explains.

    It shows a model that confidently gives most samples one class, which confidences cannot.
    """
    counts = torch.stack([usual.double(), found.double()])
    sizes, pooled = counts.sum(1), counts.sum(0) / counts.sum()
    chance = (2 / math.pi * pooled * (1 - pooled) * (1 / sizes).sum()).sqrt()
    return max(float(((counts / sizes[:, None]).diff(dim=0).abs() - chance).sum()) / 2, 0.0)


def _confidence(samples: Evaluation, model: Predictor) -> float:
    """Over all pixels, labeled or not, as a domain without masks cannot leave any out."""
    return float(model.answers(samples.outputs).double().amax(1).mean())
