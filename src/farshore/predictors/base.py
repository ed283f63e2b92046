"""The interface of a trained model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from farshore.console import progress
from farshore.data.index import Index
from farshore.modalities.base import Modality
from farshore.nn.tensors import Samples
from farshore.plugins import Registry
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.targets import Scores, Target
from farshore.targets.base import Calibration


@dataclass
class Outputs:
    """What a model makes of some samples."""

    rows: np.ndarray
    """Their positions in the index."""
    outputs: Samples
    """Uncalibrated, (N, K); for masks a list of (K, H, W)."""
    features: Tensor
    """(N, D) on the CPU: the model's view of each sample, in which distances mean something."""
    members: Sequence["Outputs"] = ()
    """Of an ensemble's members, for the same rows."""

    @classmethod
    def in_order(cls, batches: Sequence["Outputs"]) -> "Outputs":
        """One batch on the CPU, sorted by row."""
        rows = np.concatenate([batch.rows for batch in batches])
        order = np.argsort(rows, kind="stable")
        outputs: Samples
        if isinstance(batches[0].outputs, list):
            listed = [each.float().cpu() for batch in batches for each in batch.outputs]
            outputs = [listed[place] for place in order]
        else:
            outputs = torch.cat([batch.matrix.float().cpu() for batch in batches])[order]
        members = [cls.in_order(each) for each in zip(*(batch.members for batch in batches), strict=True)]
        return cls(rows[order], outputs, torch.cat([batch.features for batch in batches])[order], members)

    def take(self, rows: np.ndarray) -> "Outputs":
        """Those at these positions. Not for masks."""
        members = [each.take(rows) for each in self.members]
        return Outputs(np.arange(len(rows)), self.matrix[rows], self.features[rows], members)

    @property
    def member_features(self) -> list[Tensor]:
        return [each.features for each in self.members or [self]]

    @property
    def matrix(self) -> Tensor:
        assert isinstance(self.outputs, Tensor), "masks have no matrix of outputs"
        return self.outputs


class Predictor(ABC):
    """Gives outputs and features for samples, and is stored without pickle."""

    name: ClassVar[str]
    uses_cache = False
    """Whether it reads the feature cache, and so gains from an index that has content hashes."""

    def __init__(self, modality: Modality, device: torch.device) -> None:
        self.modality, self.device = modality, device
        self.calibration: Calibration = {}
        self.adapted: str | None = None
        """The test-time adaptation that made this copy."""

    @property
    def target(self) -> Target:
        return self.modality.target

    @property
    def classes(self) -> list[str]:
        return self.target.names

    @property
    def settings(self) -> Settings:
        return self.modality.settings

    @property
    def columns(self) -> list[str]:
        """Those of a table that it reads; none for other data."""
        read = (each.name for _, member in self.members for each in getattr(member.modality, "columns", ()))
        return list(dict.fromkeys(read))

    @property
    def members(self) -> Sequence[tuple[float, "Predictor"]]:
        """The models inside it with their weights, the largest first. A single model is its own member."""
        return [(1.0, self)]

    @property
    def lead(self) -> "Predictor":
        return self.members[0][1]

    def with_members(self, members: Sequence["Predictor"]) -> "Predictor":
        """A shallow copy with others in place of `members`."""
        (only,) = members
        return copy.copy(only)

    def blend(
        self, outputs: Sequence[Tensor], readable: Tensor | None = None, features: Sequence[Tensor] = ()
    ) -> Tensor:
        """Its outputs from its members' outputs and features."""
        return outputs[0]

    @abstractmethod
    def batches(self, index: Index) -> Iterator[Outputs]:
        """Every sample once, in any order. A sample's outputs do not depend on the others."""

    @abstractmethod
    def save(self, folder: RunFolder, shared: Path | None) -> dict[str, Any]:
        """Write its files, and return what else `load` needs, as JSON. Runs of a study may share files in `shared`."""

    @classmethod
    @abstractmethod
    def load(cls, folder: RunFolder, description: dict[str, Any], modality: Modality, device: torch.device) -> Self:
        """Undo `save`. `modality` has its target, and has yet to `restore` its preprocessing."""

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        """From samples that it has not learned from."""
        self.calibration = self.target.calibrate(outputs, targets)

    def exportable(self) -> nn.Module | None:
        """A module from the data type's model input to outputs, which ONNX can hold; None if there is none.

        If it gives a pair of outputs and features, a run that was updated from it can be exported too.
        """
        return None

    def readable(self, index: Index) -> Tensor:
        """(N, members): 1 where a member can read a sample, and else 0."""
        return torch.from_numpy(np.stack([member.modality.readable(index) for _, member in self.members], 1)).float()

    def warnings(self, index: Index) -> list[str]:
        """The lead's, but not about samples that it leaves to another member."""
        found = self.modality.warnings(index)
        if not found or len(self.members) == 1:
            return found
        readable = self.readable(index).bool()
        own = (readable[:, 0] | ~readable.any(1)).numpy()
        return found if own.all() else self.modality.warnings(index.take(own)) if own.any() else []

    def stream(self, index: Index, title: str) -> Iterator[Outputs]:
        """`batches`, with a progress bar."""
        with progress(title, len(index)) as advance:
            for batch in self.batches(index):
                yield batch
                advance(len(batch.rows))

    def read(self, index: Index, title: str = "Predicting") -> Outputs:
        """All samples at once, in order."""
        return Outputs.in_order(list(self.stream(index, title)))

    def answers(self, outputs: Tensor) -> Tensor:
        """Calibrated probabilities, or numbers in the label's units."""
        return self.target.answers(outputs.float(), self.calibration)

    def scores(self) -> Scores:
        """Empty, to `add` its outputs to. They follow its thresholds."""
        scores = self.target.scores()
        scores.calibration = self.calibration
        return scores


PREDICTORS: Registry[Predictor] = Registry("predictor", "farshore.predictors")
register = PREDICTORS.register
