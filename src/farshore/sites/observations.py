"""What a model makes of some samples, in one form for every kind of target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.data.index import Index
from farshore.predictors import Outputs, Predictor
from farshore.targets import Target

LARGEST = 6e4
"""Features are cut off here, so that 16 bits hold them and their squares stay finite in 32."""


@dataclass
class Observations:
    features: list[Tensor]
    """(N, D) for each of the model's members."""
    answers: Tensor
    """(N, K): probabilities, or numbers in the label's units. For masks, each class's share of the pixels."""
    confidence: Tensor
    """(N,): the model's own chance of being right; 0 for numbers."""
    disagreement: Tensor
    """(N,): the weighted mean of the members' `errors`, were the model's answer the truth. A member that cannot
    read a sample has no say."""
    errors: Tensor
    """(N,), as `Target.errors` gives them; NaN without a label."""

    def __len__(self) -> int:
        return len(self.answers)

    def take(self, rows: Any) -> "Observations":
        parts = (self.answers, self.confidence, self.disagreement, self.errors)
        return Observations([each[rows] for each in self.features], *(each[rows] for each in parts))

    @classmethod
    def joined(cls, parts: Sequence["Observations"]) -> "Observations":
        features = [torch.cat(each) for each in zip(*(part.features for part in parts), strict=True)]
        others = (name for name in vars(parts[0]) if name != "features")
        return cls(features, *(torch.cat([getattr(part, name) for part in parts]) for name in others))


def is_numeric(target: Target) -> bool:
    return target.link == "identity"


def of_outputs(
    model: Predictor, batch: Outputs, encoded: Tensor | None = None, readable: Tensor | None = None
) -> Observations:
    """For outputs that are one tensor. `encoded` are the samples' targets, and `readable` is `Predictor.readable`."""
    target, parts = model.target, batch.members or [batch]
    answers = model.answers(batch.matrix.cpu())
    decided, disagreement = target.decisions(answers), torch.zeros(len(answers), dtype=torch.float64)
    for number, ((weight, member), part) in enumerate(zip(model.members, batch.members, strict=False)):
        own = member.answers(part.matrix.cpu())
        if (unknown := answers.shape[1] - own.shape[1]) > 0:  # An update has added classes or tags.
            own = F.pad(own, (0, unknown))
        disagreement += (weight if readable is None else weight * readable[:, number]) * target.errors(own, decided)
    wrong = (
        disagreement * torch.nan
        if encoded is None
        else target.errors(answers, target.true_decisions(encoded), model.calibration)
    )
    features = [part.features.nan_to_num().clamp(-LARGEST, LARGEST) for part in parts]
    return Observations(features, target.pooled(answers), target.confidence(answers), disagreement, wrong)


def _one_image(batch: Outputs, place: int) -> Outputs:
    members = [_one_image(member, place) for member in batch.members]
    return Outputs(batch.rows[place : place + 1], batch.outputs[place][None], batch.features[[place]], members)


def observe(model: Predictor, index: Index, title: str, labeled: bool = False) -> Observations:
    """In the order of `index`. Its labels are read only if `labeled`."""
    parts, order = [], []
    for batch in model.stream(index, title):
        targets: Any = model.modality.targets(index.take(batch.rows)) if labeled else None
        order.append(batch.rows)
        if not model.target.dense:
            readable = model.readable(index.take(batch.rows)) if batch.members else None
            parts.append(of_outputs(model, batch, targets, readable))
            continue
        for place in range(len(batch.rows)):
            parts.append(of_outputs(model, _one_image(batch, place), targets[place][None] if labeled else None))
    return Observations.joined(parts).take(torch.from_numpy(np.argsort(np.concatenate(order))))


def random_rows(total: int, most: int) -> np.ndarray:
    """All positions, or a fixed random choice of them, in order."""
    return np.sort(np.random.default_rng(0).choice(total, most, replace=False)) if total > most else np.arange(total)
