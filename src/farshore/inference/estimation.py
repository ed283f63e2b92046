"""The averages that every run keeps of its validation data, and how far another domain lies from them."""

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


def shifts(reference: dict[str, Any], domain: Evaluation) -> dict[str, Any]:
    """Of the features and, where there are classes, of the answers."""
    found = {"shift": shift(reference["features"], domain.features.describe(domain.samples)), "samples": domain.samples}
    if "answers" in reference:
        found["answer_shift"] = answer_shift(torch.tensor(reference["answers"]), _answers(domain))
    return found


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
