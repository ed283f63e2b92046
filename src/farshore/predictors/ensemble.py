"""A weighted mean of the answers of several models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.data.index import Index
from farshore.modalities.base import Modality
from farshore.nn.tensors import Samples
from farshore.predictors import stored
from farshore.predictors.base import Outputs, Predictor, register
from farshore.predictors.evidence import Evidence
from farshore.storage.folder import RunFolder

_CHUNK_VALUES = 4_000_000
_CHUNK_ROWS, _CHUNK_MASKS = 8192, 2
_CHUNK_IMAGES, _SLOW_CHUNK_ROWS = 128, 512
"""For pretrained backbones, so that progress shows. Texts and sounds need more, to be batched by their length."""


@register
class Ensemble(Predictor):
    """The members' weights sum to at most 1, and the constant answer has the rest. Its features are its lead's."""

    name = "ensemble"

    def __init__(self, members: Sequence[tuple[float, Predictor]]) -> None:
        self._members = sorted(members, key=lambda member: -member[0])
        super().__init__(self.lead.modality, self.lead.device)
        self.uses_cache = any(member.uses_cache for _, member in members)

    @property
    def members(self) -> Sequence[tuple[float, Predictor]]:
        return self._members

    def with_members(self, members: Sequence[Predictor]) -> "Ensemble":
        changed = Ensemble([(weight, member) for (weight, _), member in zip(self.members, members, strict=True)])
        changed.calibration = self.calibration
        return changed

    def blend(
        self, outputs: Sequence[Tensor], readable: Tensor | None = None, features: Sequence[Tensor] = ()
    ) -> Tensor:
        """The ensemble's outputs from its members'.

        `readable`, (N, members), is 0 where a member cannot read a sample. Its weight then goes to those that can.
        """
        weights = torch.tensor([weight for weight, _ in self.members], device=outputs[0].device)[None]
        total = float(sum(weight for weight, _ in self.members))
        if readable is not None:
            weights = weights * (readable + 1e-6)
            weights = weights * (total / weights.sum(1, keepdim=True))
        spread = (-1, 1, *[1] * (outputs[0].ndim - 2))
        answers: Any = sum(
            member.answers(each) * weights[:, number].reshape(spread)
            for number, ((_, member), each) in enumerate(zip(self.members, outputs, strict=True))
        )
        if total < 1 - 1e-6:
            constant = self.target.answers(outputs[0].new_tensor([self.target.constant]), {})
            answers = answers + (1 - total) * constant.reshape(1, -1, *spread[2:])
        return self.target.outputs_of(answers)

    def evidence_from(self, members: Sequence[Evidence]) -> Evidence:
        """From that of the members, of which networks have only the hold-out.

        Beyond it the others answer alone, provided that they have most of the weight.
        """
        longest, weights = max(members, key=len), [weight for weight, _ in self.members]
        complete = sum(weight for weight, each in zip(weights, members, strict=True) if len(each) == len(longest))
        rows = np.arange(len(longest) if 2 * complete >= sum(weights) else min(map(len, members)))
        outputs = [F.pad(each.outputs, (0, 0, 0, len(rows) - len(each)), value=torch.nan) for each in members]
        answered = torch.stack([~each.isnan().any(1) for each in outputs], 1)
        evidence = longest.take(rows)
        blended = self.blend(
            [each.nan_to_num() for each in outputs], (self.readable(evidence.samples) + 1e-3) * answered
        )
        return replace(evidence, outputs=blended, members=outputs, refitted=any(each.refitted for each in members))

    def batches(self, index: Index) -> Iterator[Outputs]:
        slow = _CHUNK_IMAGES if "pixels" in self.modality.traits else _SLOW_CHUNK_ROWS
        size = slow if self.uses_cache else min(_CHUNK_ROWS, _CHUNK_VALUES // len(self.classes))
        size = _CHUNK_MASKS if self.target.dense else size
        for start in range(0, len(index), size):
            chunk = index.take(slice(start, start + size))
            parts = [Outputs.in_order(list(member.batches(chunk))) for _, member in self.members]
            outputs: Samples
            if self.target.dense:
                images = zip(*(part.outputs for part in parts), strict=True)
                outputs = [self.blend([each[None] for each in image])[0] for image in images]
            else:
                outputs = self.blend([part.matrix for part in parts], self.readable(chunk))
            for part in parts:
                part.rows = part.rows + start
            yield Outputs(parts[0].rows, outputs, parts[0].features, parts)

    def save(self, folder: RunFolder, shared: Path | None) -> dict[str, Any]:
        """The lead lies at the top of the folder, where a single model would."""
        return {
            "members": [
                {"weight": weight, **stored.describe(member, folder.member(number), shared)}
                for number, (weight, member) in enumerate(self.members)
            ]
        }

    @classmethod
    def load(cls, folder: RunFolder, description: dict[str, Any], modality: Modality, device: torch.device) -> Self:
        return cls(
            [
                (each["weight"], stored.rebuild(folder.member(number), each, device, modality.module))
                for number, each in enumerate(description["members"])
            ]
        )
