"""What a model says of new inputs, and the files that hold it."""

import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from farshore.data.index import Index
from farshore.files import as_cell, atomic
from farshore.inference.model import Model


@dataclass(frozen=True)
class Predictions:
    """One entry per input, in input order."""

    inputs: list[str]
    labels: list[str | None]
    """None where the model abstained or the input was skipped."""
    confidences: np.ndarray
    """(N,), calibrated on validation data; NaN for a skipped input."""
    probabilities: np.ndarray
    """(N, K), in the order of `classes`."""
    classes: list[str]
    adapt: str | None = None
    """The test-time adaptation that these inputs were used for."""

    def __len__(self) -> int:
        return len(self.inputs)

    def to_csv(self, path: str | os.PathLike[str], *, probabilities: bool = False) -> None:
        """Write `input,label,confidence`, `p_<class>` for each class if asked, and `adapt` after adaptation."""
        note = {"adapt": self.adapt} if self.adapt else {}
        extra = [f"p_{name}" for name in self.classes] if probabilities else []
        numbers = np.column_stack([self.confidences, self.probabilities[:, : len(extra)]])
        with (
            atomic(Path(path)) as temporary,
            temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(["input", "label", "confidence", *extra, *note])
            for name, label, row in zip(self.inputs, self.labels, numbers, strict=True):
                cells = ["" if value != value else f"{value:.6f}" for value in row.tolist()]
                writer.writerow([as_cell(name), as_cell(label or ""), *cells, *note.values()])


def classify(model: Model, index: Index, readable: np.ndarray | None, abstain: float) -> Predictions:
    """`readable` marks the inputs to predict, if not all."""
    probabilities = np.full((len(index), len(model.classes)), np.nan, dtype=np.float32)
    places = np.arange(len(index)) if readable is None else np.flatnonzero(readable)
    for rows, logits in model.logits(index.take(places), "Predicting"):
        assert not isinstance(logits, list)
        probabilities[places[rows]] = (logits.float() / model.temperature).softmax(1).cpu().numpy()
    confidences = probabilities.max(1)
    choices = np.where(confidences >= abstain, probabilities.argmax(1), len(model.classes))
    names = [*model.classes, None]
    labels = [names[choice] for choice in choices.tolist()]
    return Predictions(index.meta["name"].tolist(), labels, confidences, probabilities, model.classes, model.adapted)


def segment(model: Model, index: Index, abstain: float) -> Iterator[tuple[int, np.ndarray]]:
    """Each input's position and its mask of class numbers, with 255 where the model abstains."""
    for rows, logits in model.logits(index, "Predicting"):
        for row, image in zip(rows.tolist(), logits, strict=True):
            confidence, mask = (image.float() / model.temperature).softmax(0).max(0)
            yield row, mask.masked_fill(confidence < abstain, 255).byte().cpu().numpy()
