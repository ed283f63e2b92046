"""Any model, with a correction for one site on top."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.modalities.base import Modality
from farshore.nn import portable
from farshore.nn.site_correction import SiteCorrection
from farshore.predictors import stored
from farshore.predictors.base import Outputs, Predictor, register
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tensors, save_tensors
from farshore.targets import Target


@register
class CorrectedPredictor(Predictor):
    """It has the members and the features of `base`, and needs nothing else of it but its answers."""

    name = "corrected"

    def __init__(self, base: Predictor, correction: SiteCorrection, target: Target | None = None) -> None:
        """`target` may have more names than the base's, at the end."""
        super().__init__(copy.copy(base.modality), base.device)
        self.modality.target = target or base.target
        self.base, self.correction, self.uses_cache = base, correction, base.uses_cache
        self.calibration = {key: 1.0 if key == "temperature" else value for key, value in base.calibration.items()}

    @property
    def members(self) -> Sequence[tuple[float, Predictor]]:
        return self.base.members

    @property
    def columns(self) -> list[str]:
        return self.base.columns

    def warnings(self, index: Index) -> list[str]:
        return self.base.warnings(index)

    def with_members(self, members: Sequence[Predictor]) -> "CorrectedPredictor":
        changed = copy.copy(self)
        changed.base = self.base.with_members(members)
        return changed

    def correct(self, outputs: Tensor, features: Sequence[Tensor]) -> Tensor:
        """Its outputs from the base's, and the members' features."""
        return self.correct_answers(self.base.answers(outputs), features)

    def correct_answers(self, answers: Tensor, features: Sequence[Tensor]) -> Tensor:
        answers = as_matrix(self.target, answers)
        if added := len(self.classes) - len(self.base.classes):
            answers = F.pad(answers, (0, added))
        corrected = self.correction(answers, torch.cat(list(features), 1))
        return corrected if self.target.link == "identity" else self.target.outputs_of(corrected)

    def blend(
        self, outputs: Sequence[Tensor], readable: Tensor | None = None, features: Sequence[Tensor] = ()
    ) -> Tensor:
        if len(features) < len(outputs):
            raise UsageError("This run's update reads features that its model cannot export. Use `farshore serve`.")
        return self.correct(self.base.blend(outputs, readable, features), features)

    def batches(self, index: Index) -> Iterator[Outputs]:
        for batch in self.base.batches(index):
            yield replace(batch, outputs=self.correct(batch.matrix.cpu(), batch.member_features))

    def save(self, folder: RunFolder, shared: Path | None) -> dict[str, Any]:
        """The base lies where it would lie alone."""
        base = stored.describe(self.base, folder, shared)
        number = base.get("number", 0) + 1
        save_tensors(_file(folder, number), self.correction.state_dict())
        return {"base": base, "number": number, "correction": portable.describe(self.correction)}

    @classmethod
    def load(cls, folder: RunFolder, description: dict[str, Any], modality: Modality, device: torch.device) -> Self:
        correction: Any = portable.rebuild(description["correction"])
        correction.load_state_dict(load_tensors(_file(folder, description["number"])))
        return cls(stored.rebuild(folder, description["base"], device, modality.module), correction, modality.target)


def as_matrix(target: Target, answers: Tensor) -> Tensor:
    """Answers on the scale of `Target.as_matrix`."""
    return target.outputs_of(answers) if target.link == "identity" else answers.float()


def _file(folder: RunFolder, number: int) -> Path:
    return folder.preprocess / f"correction-{number}.safetensors"
