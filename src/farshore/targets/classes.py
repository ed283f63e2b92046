"""One class for each sample."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from farshore.errors import UsageError, listing
from farshore.settings import Settings
from farshore.targets import measuring
from farshore.targets.base import Calibration, Labels, Note, Target, register
from farshore.targets.confusion import ConfusionMatrix
from farshore.targets.scores import AUROC, Metric
from farshore.targets.temperature import fit_temperature

if TYPE_CHECKING:
    from torch import Tensor

    from farshore.nn.tensors import Samples

_MANY_NUMBERS = 50
ACCURACY = Metric("accuracy", "accuracy", "Accuracy is the share of samples that get the right class.")
BALANCED_ACCURACY = Metric(
    "balanced-accuracy",
    "balanced accuracy",
    "Balanced accuracy is the share of right answers within each class, averaged over the classes.",
    class_balance=1.0,
)
F1 = Metric("f1", "F1", "F1 is the harmonic mean of precision and recall, averaged over the labels.", class_balance=0.5)


@register
class Classes(Target):
    name = "class"
    metrics: ClassVar[tuple[Metric, ...]] = (ACCURACY, BALANCED_ACCURACY, AUROC, F1)
    link = "softmax"
    has_classes = True
    has_thresholds = True
    example_labels = ("ant", "bee", "cow")
    output_meaning = "Calibrated probabilities; axis 1 is in the order of `classes`."

    @classmethod
    def claims(cls, labels: Labels, settings: Settings) -> int:
        return 1

    @classmethod
    def tidy(cls, labels: Labels, settings: Settings, known: Sequence[str] | None) -> tuple[pd.Series, list[Note]]:
        """Only hints: `data.labels` joins the spellings of classes."""
        notes, given = [], labels.trained & (labels.text != "").to_numpy()
        if settings.target_type is None:
            names = labels.text[given].drop_duplicates()
            if len(names) > _MANY_NUMBERS and np.isfinite(labels.numbers[given]).all():
                what = f"The labels are {len(names):,} different numbers, and each is taken for a class."
                notes.append((what, "If they measure something, add --target-type number."))
            if len(joined := names[names.str.contains(";")]):
                what = f"Labels such as '{joined.iloc[0]}' are each taken for one class."
                notes.append((what, "If `;` parts several tags, add --target-type multilabel."))
        return labels.text, notes

    @classmethod
    def names_in(cls, labels: pd.Series) -> list[str]:
        return sorted(set(labels.unique()) - {""})

    @classmethod
    def describe(cls, labels: pd.Series) -> str:
        shares = labels[labels != ""].value_counts(normalize=True)
        return f"{len(shares):,} classes: {listing(f'{name} {share:.0%}' for name, share in shares.items())}"

    def fit(self, labels: pd.Series) -> None:
        if len(self.names) < 2:
            raise UsageError(f"Training needs at least two classes, and the labels show only {self.names}.")
        counts = labels.value_counts().reindex(self.names, fill_value=0).to_numpy() + 0.5
        self.constant = ((1 - self.metric.class_balance) * np.log(counts / counts.sum())).tolist()

    def scorable(self, labels: pd.Series) -> np.ndarray:
        return labels.isin(self.names).to_numpy()

    def encode(self, labels: pd.Series) -> Tensor:
        import torch

        from farshore.nn.classifier import IGNORE

        codes = pd.Index(self.names).get_indexer(labels)
        return torch.from_numpy(np.where(codes < 0, IGNORE, codes).astype(np.int64))

    def has_value(self, targets: Tensor) -> Tensor:
        return targets >= 0

    def as_matrix(self, targets: Tensor) -> Tensor:
        return targets[:0].float().new_zeros(len(targets), len(self.names)).scatter_(1, targets[:, None], 1)

    def truth(self, targets: Tensor) -> Tensor:
        return self.as_matrix(targets)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        from farshore.nn.classifier import cross_entropy

        return cross_entropy(outputs, targets, weights)

    def loss_weights(self, targets: Iterable[Samples], power: float) -> Tensor:
        """Each class's count to minus `power`, scaled to average 1 over the data."""
        parts = (each for batch in targets for each in (batch if isinstance(batch, list) else [batch]))
        counts: Any = sum(each[each >= 0].long().bincount(minlength=len(self.names)) for each in parts)
        weights = counts.clamp(min=1) ** -power
        return weights * counts.sum() / (weights * counts).sum()

    def scores(self) -> ConfusionMatrix:
        return ConfusionMatrix(self)

    def sequential_test(self) -> measuring.SequentialTest | None:
        tests = {ACCURACY.name: measuring.Accuracy(), BALANCED_ACCURACY.name: measuring.BalancedAccuracy(self.names)}
        return tests.get(self.metric.name)

    def recalls(self, site: pd.DataFrame, drawn: int) -> dict[str, dict[str, Any]]:
        return measuring.recalls(site, drawn)

    def calibrate(self, outputs: Tensor, targets: Tensor) -> Calibration:
        return {"temperature": fit_temperature(outputs, self.as_matrix(targets), lambda logits: logits.softmax(1))}

    def answers(self, outputs: Tensor, calibration: Calibration) -> Tensor:
        return (outputs / calibration.get("temperature", 1.0)).softmax(1)

    def outputs_of(self, answers: Tensor) -> Tensor:
        return answers.clamp(min=1e-30).log()

    def columns(self, answers: np.ndarray, calibration: Calibration, abstain: float) -> dict[str, Any]:
        import torch

        choices = self.decisions(torch.from_numpy(answers), calibration).numpy()
        confidences, names = answers[np.arange(len(answers)), choices], [*self.names, None]
        labels = [names[choice] for choice in np.where(confidences >= abstain, choices, len(self.names)).tolist()]
        return {"label": labels, "confidence": confidences} | self.set_column(answers, calibration)

    @staticmethod
    def answer(output: np.ndarray, metadata: dict) -> dict:
        classes, rules = json.loads(metadata["classes"]), json.loads(metadata["calibration"]).get("min_recall", {})
        reached = [name for name, rule in rules.items() if output[classes.index(name)] >= rule["threshold"]]
        choice = classes.index(reached[0]) if reached else output.argmax()
        return {"label": classes[choice], "confidence": float(output[choice])}
