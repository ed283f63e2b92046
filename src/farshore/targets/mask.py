"""One class for each pixel. The data type reads the masks and finds their classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from farshore.errors import UsageError
from farshore.settings import Settings
from farshore.targets.base import Labels, Note, register
from farshore.targets.classes import Classes
from farshore.targets.scores import Metric

if TYPE_CHECKING:
    from torch import Tensor

MIOU = Metric(
    "miou",
    "mIoU",
    "mIoU is the overlap of the predicted and the true pixels of each class, averaged over the classes.",
)


@register
class Mask(Classes):
    name = "mask"
    metrics = (MIOU,)
    dense = True
    has_thresholds = False

    @classmethod
    def claims(cls, labels: Labels, settings: Settings) -> int:
        return 10 * labels.masks

    @classmethod
    def tidy(cls, labels: Labels, settings: Settings, known: Sequence[str] | None) -> tuple[pd.Series, list[Note]]:
        if settings.rename or settings.classes:
            raise UsageError("--rename and --classes do not apply to masks. Edit classes.txt or the masks instead.")
        return labels.text, []

    @classmethod
    def describe(cls, labels: pd.Series) -> str:
        return f"{(labels != '').sum():,} masks"

    def scorable(self, labels: pd.Series) -> np.ndarray:
        return (labels != "").to_numpy()

    def recalls(self, site: pd.DataFrame, drawn: int) -> dict[str, dict[str, Any]]:
        return {}

    def pooled(self, answers: Tensor) -> Tensor:
        """Each class's share of the pixels."""
        pixels = self.decisions(answers).flatten(1)
        counts = answers.new_zeros(answers.shape[:2]).scatter_add_(1, pixels, answers.new_ones(()).expand(pixels.shape))
        return counts / pixels.shape[1]

    def mix(self, answers: Tensor) -> Tensor:
        return answers.double().mean(0)
