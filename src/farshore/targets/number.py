"""One number for each sample, with a split-conformal interval (Lei et al., 2018)."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from farshore.console import log
from farshore.errors import UsageError, listing
from farshore.settings import Settings
from farshore.targets.base import Calibration, Labels, Note, Target, register
from farshore.targets.measuring import CappedError
from farshore.targets.scores import Metric

if TYPE_CHECKING:
    from torch import Tensor

COVERAGE = 0.9
_MANY_VALUES = 20
_STRATA = 10


def _mae(answers: np.ndarray, truth: np.ndarray) -> float:
    return float(np.abs(answers - truth).mean())


def _rmse(answers: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.square(answers - truth).mean()))


def _r2(answers: np.ndarray, truth: np.ndarray) -> float:
    return float(1 - np.square(answers - truth).mean() / truth.var()) if np.ptp(truth) else 0.0


MAE = Metric("mae", "MAE", "MAE is the mean size of an error, in the label's units.", _mae, False, False)
RMSE = Metric("rmse", "RMSE", "RMSE is the root of the mean squared error, in the label's units.", _rmse, False, False)
R2 = Metric("r2", "R²", "R² is the share of the labels' variance that is explained; 1 is perfect.", _r2, True, False)


def _values(labels: pd.Series) -> np.ndarray:
    return labels.mask(labels == "").astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


@register
class Number(Target):
    name = "number"
    metrics = (MAE, RMSE, R2)
    link = "identity"
    has_intervals = True
    example_labels = ("-1.5", "0", "2")
    output_meaning = "`value` in the label's units, and `low` and `high`, the ends of its 90% interval."

    centre: float
    scale: float
    span: float = 0.0
    """The range of the training labels. Runs before format 3 lack it, and six standard deviations stand in."""
    sign: int = 0
    """1 if no label was negative and -1 if none was positive: then no answer or bound is. Otherwise 0."""

    @classmethod
    def claims(cls, labels: Labels, settings: Settings) -> int:
        values = labels.numbers[labels.trained & (labels.text != "").to_numpy()]
        finite = values[np.isfinite(values)]
        measured = len(finite) >= 0.9 * len(values) and len(np.unique(finite)) > _MANY_VALUES and (finite % 1).any()
        return 2 * bool(measured or settings.metric in [metric.name for metric in cls.metrics])

    @classmethod
    def tidy(cls, labels: Labels, settings: Settings, known: Sequence[str] | None) -> tuple[pd.Series, list[Note]]:
        if settings.rename or (settings.classes and known is None):
            raise UsageError("--rename and --classes do not apply to numbers. Leave them out, or --target-type class.")
        finite, given = np.isfinite(labels.numbers), (labels.text != "").to_numpy()
        notes = []
        if (words := given & ~finite).any():
            what = f"{words.sum():,} labels are no numbers: {listing(map(repr, labels.text[words].unique()), 5)}."
            if (words & labels.trained).sum() > (finite & labels.trained).sum():
                raise UsageError(f"{what} Name a column of numbers with --label-column, or use --target-type class.")
            notes.append((f"{what} Those samples count as unlabeled.", "Write them as numbers, or leave them empty."))
        text = pd.Series(labels.numbers, index=labels.text.index).astype("str").str.removesuffix(".0")
        return text.where(finite, ""), notes

    @classmethod
    def strata(cls, labels: pd.Series) -> pd.Series:
        values = _values(labels)
        count = int(np.clip(len(values) // 30, 1, _STRATA))
        edges = np.quantile(values, np.arange(1, count) / count)
        return pd.Series(np.searchsorted(edges, values), index=labels.index)

    @classmethod
    def names_in(cls, labels: pd.Series) -> list[str]:
        return ["value"]

    @classmethod
    def describe(cls, labels: pd.Series) -> str:
        if not len(values := _values(labels[labels != ""])):
            return "no numbers"
        return f"numbers from {values.min():g} to {values.max():g}, with a median of {np.median(values):g}"

    def fit(self, labels: pd.Series) -> None:
        values = _values(labels)
        if not np.ptp(values):
            raise UsageError(f"Every label is {values[0]:g}, so there is nothing to learn. Check --label-column.")
        self.centre = float(np.median(values) if self.absolute_error else values.mean())
        self.scale, self.span, self.constant = float(values.std()), float(np.ptp(values)), [0.0]
        self.sign = int(values.min() >= 0) - int(values.max() <= 0)

    def extended(self, labels: pd.Series, new: Sequence[str]) -> Self:
        target = super().extended(labels, new)
        target.sign = self.sign * bool((self.sign * _values(labels) >= 0).all())
        return target

    def encode(self, labels: pd.Series) -> Tensor:
        import torch

        return torch.from_numpy((_values(labels) - self.centre) / self.scale).float()[:, None]

    def truth(self, targets: Tensor) -> Tensor:
        return self.answers(targets, {"sign": 0})  # A new domain's labels may have either.

    @property
    def absolute_error(self) -> bool:
        return self.metric.name == MAE.name

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        from torch.nn import functional as F

        outputs = outputs.float()
        return F.smooth_l1_loss(outputs, targets, beta=0.1) if self.absolute_error else F.mse_loss(outputs, targets)

    def breakdown(self, answers: np.ndarray, targets: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        errors = answers - targets
        return {"bias": float(errors.mean()), "coverage": float(np.mean(abs(errors) <= calibration.get("radius", 0)))}

    def sequential_test(self) -> CappedError | None:
        power = {MAE.name: 1, RMSE.name: 2}.get(self.metric.name)
        return CappedError(self.span or 6 * self.scale, power) if power else None

    def calibrate(self, outputs: Tensor, targets: Tensor) -> Calibration:
        errors = np.sort((self.answers(outputs, {}) - self.truth(targets)).abs().flatten().numpy())
        if (rank := math.ceil((len(errors) + 1) * COVERAGE)) > len(errors):
            log.warning("%d validation samples are too few for a 90%% interval, which will be too narrow.", len(errors))
        return {"radius": float(errors[min(rank, len(errors)) - 1]), "sign": self.sign}

    def answers(self, outputs: Tensor, calibration: Calibration) -> Tensor:
        values, sign = outputs.double() * self.scale + self.centre, calibration.get("sign", self.sign)
        return (values + sign * values.abs()) / 2 if sign else values

    def _with_interval(self, values: Any, calibration: Calibration) -> dict[str, Any]:
        """For arrays and tensors alike. The interval stops at 0 where the answers do."""
        ends = [values - calibration["radius"], values + calibration["radius"]]
        if self.sign:
            ends = [end - end * ((self.sign * end < 0) & (self.sign * values >= 0)) for end in ends]
        return {"value": values, "low": ends[0], "high": ends[1]}

    def outputs_of(self, answers: Tensor) -> Tensor:
        return ((answers - self.centre) / self.scale).float()

    def columns(self, answers: np.ndarray, calibration: Calibration, abstain: float) -> dict[str, Any]:
        return self._with_interval(answers[:, 0], calibration)

    def exported(self, outputs: Tensor, calibration: Calibration) -> dict[str, Tensor]:
        return self._with_interval(self.answers(outputs, calibration)[:, 0], calibration)

    @staticmethod
    def answer(output: np.ndarray, metadata: dict) -> dict:
        value, calibration = float(output), json.loads(metadata["calibration"])
        radius, sign = calibration["radius"], calibration.get("sign", 0)
        low, high = (0.0 if sign * end < 0 <= sign * value else end for end in (value - radius, value + radius))
        return {"value": value, "low": low, "high": high}
