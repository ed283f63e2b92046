"""One class for each pixel. The data type reads the masks and finds their classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from farshore.errors import UsageError
from farshore.settings import Settings
from farshore.targets.base import Labels, Note, register
from farshore.targets.classes import Classes
from farshore.targets.scores import Metric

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
