"""What a model makes of some samples, in one form for every kind of target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farshore.data.index import Index
from farshore.nn.site_correction import bounded
from farshore.predictors import Outputs, Predictor


@dataclass
class ModelOutputs:
    features: list[Tensor]
    """(N, D) for each of the model's members."""
    answers: Tensor
    """(N, K): probabilities, or numbers in the label's units. For masks, each class's share of the pixels."""
    confidence: Tensor
    """(N,): the model's own chance of being right; 0 for numbers."""
    errors: Tensor
    """(N,), as `Target.errors` gives them; NaN without a label."""

    def __len__(self) -> int:
        return len(self.answers)

    def take(self, rows: Any) -> "ModelOutputs":
        parts = (self.answers, self.confidence, self.errors)
        return ModelOutputs([each[rows] for each in self.features], *(each[rows] for each in parts))

    @classmethod
    def joined(cls, parts: Sequence["ModelOutputs"]) -> "ModelOutputs":
        features = [torch.cat(each) for each in zip(*(part.features for part in parts), strict=True)]
        others = (name for name in vars(parts[0]) if name != "features")
        return cls(features, *(torch.cat([getattr(part, name) for part in parts]) for name in others))


def of_outputs(model: Predictor, batch: Outputs, encoded: Tensor | None = None) -> ModelOutputs:
    """For outputs that are one tensor. `encoded` are the samples' targets."""
    target, answers = model.target, model.answers(batch.matrix.cpu())
    errors = torch.full((len(answers),), torch.nan, dtype=torch.float64)
    if encoded is not None:
        errors = target.errors(answers, target.true_decisions(encoded), model.calibration)
    features = [bounded(each) for each in batch.member_features]
    return ModelOutputs(features, target.pooled(answers), target.confidence(answers), errors)


def _one_image(batch: Outputs, place: int) -> Outputs:
    members = [_one_image(member, place) for member in batch.members]
    return Outputs(batch.rows[place : place + 1], batch.outputs[place][None], batch.features[[place]], members)


def observe(model: Predictor, index: Index, title: str, labeled: bool = False) -> ModelOutputs:
    """In the order of `index`. Its labels are read only if `labeled`."""
    parts, order = [], []
    for batch in model.stream(index, title):
        targets: Any = model.modality.targets(index.take(batch.rows)) if labeled else None
        order.append(batch.rows)
        if not model.target.dense:
            parts.append(of_outputs(model, batch, targets))
            continue
        for place in range(len(batch.rows)):
            parts.append(of_outputs(model, _one_image(batch, place), targets[place][None] if labeled else None))
    return ModelOutputs.joined(parts).take(torch.from_numpy(np.argsort(np.concatenate(order))))
