"""What a model says of new inputs, and the files that hold it."""

import csv
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import UsageError, listing
from farshore.files import as_cell, atomic
from farshore.predictors import Outputs, Predictor
from farshore.targets.multilabel import NO_TAG

_MOST_ANSWERS = 50_000_000
_SAMPLE_COLUMNS = ("start",)
"""Of `Index.meta`: where in its input a sample lies."""


@dataclass(frozen=True)
class Predictions:
    """One entry per input, in input order. One that was skipped has `None` or NaN."""

    inputs: list[str]
    columns: dict[str, Any]
    """As in the CSV file, by name: `label` and `confidence`, or `value`, `low` and `high`."""
    answers: np.ndarray = field(repr=False)
    """(N, K), in the order of `classes`."""
    classes: list[str]
    adapt: str | None = None
    """The test-time adaptation that these inputs were used for."""

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def labels(self) -> list[Any]:
        """A class, or a list of tags; None where the model abstained."""
        return self._column("label")

    @property
    def confidences(self) -> np.ndarray:
        """(N,), calibrated on validation data."""
        return self._column("confidence")

    @property
    def probabilities(self) -> np.ndarray:
        """(N, K), in the order of `classes`."""
        self._column("confidence")
        if self.answers.shape[1] < len(self.classes):
            raise AttributeError("So many probabilities are not kept beside a file. Predict with probabilities=True.")
        return self.answers

    @property
    def sets(self) -> list[tuple[str, ...] | None]:
        """With `coverage`: the classes that cannot be ruled out."""
        return self._column("set")

    @property
    def values(self) -> np.ndarray:
        return self._column("value")

    @property
    def low(self) -> np.ndarray:
        """With `high`, a 90% interval, or one of the `coverage` asked for, for data like the validation data."""
        return self._column("low")

    @property
    def high(self) -> np.ndarray:
        return self._column("high")

    def _column(self, name: str) -> Any:
        if name not in self.columns:
            raise AttributeError(f"These predictions have no {name}. They have: {', '.join(self.columns)}.")
        return self.columns[name]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each input's columns as plain values, with `None` in place of NaN."""
        columns = [each.tolist() if isinstance(each, np.ndarray) else each for each in self.columns.values()]
        for cells in zip(*columns, strict=True):
            yield {name: None if cell != cell else cell for name, cell in zip(self.columns, cells, strict=True)}

    def to_csv(self, path: str | os.PathLike[str], *, probabilities: bool = False) -> None:
        """Write `input` and the columns, `p_<class>` for each class if asked, and `adapt` after adaptation."""
        note = {"adapt": self.adapt} if self.adapt else {}
        columns = dict(self.columns)
        if probabilities:
            columns |= {f"p_{name}": each for name, each in zip(self.classes, self.probabilities.T, strict=True)}
        with (
            atomic(Path(path)) as temporary,
            temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(["input", *columns, *note])
            for cells in zip(self.inputs, *columns.values(), strict=True):
                writer.writerow([*map(as_text, cells), *note.values()])


def as_text(cell: Any) -> str:
    """A prediction's cell. 32-bit numbers are probabilities, and 64-bit ones are in a label's units."""
    if isinstance(cell, tuple):
        return as_cell(";".join(cell))
    if isinstance(cell, list):
        return as_cell(";".join(cell) or NO_TAG)
    if cell is None or cell != cell:
        return ""
    return (
        f"{cell:.6f}"
        if isinstance(cell, np.float32)
        else f"{cell:.10g}"
        if isinstance(cell, float)
        else as_cell(str(cell))
    )


def predict(
    model: Predictor,
    index: Index,
    readable: np.ndarray | None = None,
    abstain: float = 0.0,
    on_batch: Callable[[Outputs], None] = lambda batch: None,
) -> Predictions:
    """`readable` marks the inputs to predict, if not all. `on_batch` sees the model's outputs and features."""
    places = np.arange(len(index)) if readable is None else np.flatnonzero(readable)
    answers = None
    for batch in model.stream(index if readable is None else index.take(places), "Predicting"):
        on_batch(batch)
        found = model.answers(batch.matrix.cpu()).numpy()
        if answers is None:
            answers = np.full((len(index), len(model.classes)), np.nan, found.dtype)
        answers[places[batch.rows]] = found
    assert answers is not None, "callers refuse an empty index"
    if len(failed := places[~np.isfinite(answers[places]).all(1)]):
        if len(failed) == len(places):
            raise UsageError(_no_number(index, failed))
        log.warning("%s Their rows are empty.", _no_number(index, failed))
        answers[failed] = np.nan
    columns = model.target.columns(answers, model.calibration, abstain)
    columns |= {name: index.meta[name].tolist() for name in _SAMPLE_COLUMNS if name in index.meta}
    return Predictions(index.meta["name"].tolist(), columns, answers, model.classes, model.adapted)


def predict_columns(model: Predictor, index: Index, readable: np.ndarray | None, abstain: float) -> Predictions:
    """`predict`, a part at a time. Every class's probability is kept only if all of them take little memory."""
    readable = np.ones(len(index), bool) if readable is None else readable
    size = _MOST_ANSWERS // len(model.classes)
    if not (cuts := np.flatnonzero(readable)[size::size].tolist()):
        return predict(model, index, readable, abstain)
    parts = [
        predict(model, index.take(slice(start, end)), readable[start:end], abstain).columns
        for start, end in pairwise([0, *cuts, len(index)])
    ]
    columns = {
        name: np.concatenate([part[name] for part in parts])
        if isinstance(first, np.ndarray)
        else [cell for part in parts for cell in part[name]]
        for name, first in parts[0].items()
    }
    return Predictions(index.meta["name"].tolist(), columns, np.empty((len(index), 0)), model.classes, model.adapted)


def segment(model: Predictor, index: Index, abstain: float) -> Iterator[tuple[int, np.ndarray]]:
    """Each input's position and its mask of class numbers, with 255 where the model abstains."""
    for batch in model.stream(index, "Predicting"):
        for row, image in zip(batch.rows.tolist(), batch.outputs, strict=True):
            confidence, mask = model.answers(image[None])[0].max(0)
            if confidence.isnan().any():
                raise UsageError(_no_number(index, np.array([row])))
            yield row, mask.masked_fill(confidence < abstain, 255).byte().cpu().numpy()


def _no_number(index: Index, rows: np.ndarray) -> str:
    names = listing(index.meta["name"].iloc[rows], 3)
    return f"The model's output is no number for {names}. Check those inputs for extreme values."
