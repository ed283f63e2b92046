"""The interface of a target: all that depends on what a label is."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from farshore.errors import UsageError, unknown
from farshore.plugins import Registry
from farshore.settings import Settings
from farshore.targets.measuring import SequentialTest
from farshore.targets.scores import Metric, Scores

if TYPE_CHECKING:
    from torch import Tensor

    from farshore.nn.tensors import Samples

NEVER = -30.0
"""The logit of a class or a tag that a model does not know."""
Calibration = dict[str, Any]
Note = tuple[str, str]
"""What users should hear about their labels, and what to do about it."""


@dataclass(frozen=True)
class Labels:
    """The labels of a data set, as they were read."""

    text: pd.Series
    """`""` where a sample has none."""
    numbers: np.ndarray
    """The same as numbers, or NaN."""
    trained: np.ndarray
    """Which of them may be trained on. Only these decide anything."""
    lists: bool = False
    """Whether the cells were lists, which are now joined by `;`."""
    masks: bool = False


class Target(ABC):
    """Reads labels, and turns a model's outputs into a loss, scores and answers.

    A model's *outputs* are (N, K), one for each of `names`: logits, or scaled numbers. Its *answers* are what users
    get: calibrated probabilities, or numbers in the label's units.
    """

    name: ClassVar[str]
    metrics: ClassVar[tuple[Metric, ...]]
    """The first is the default."""
    link: ClassVar[Literal["softmax", "sigmoid", "identity"]]
    """What turns outputs into the scale of `as_matrix`. Learners choose their objective by it."""
    has_classes: ClassVar[bool] = False
    """Whether each sample or pixel is of exactly one class."""
    dense: ClassVar[bool] = False
    """Whether pixels are labeled, not samples."""
    has_intervals: ClassVar[bool] = False
    """Whether calibration gives intervals, which need more samples than a temperature does."""
    has_thresholds: ClassVar[bool] = False
    """Whether a label can be given from a probability of its own, for `--min-recall`."""
    example_labels: ClassVar[tuple[str, str, str]]
    """Three labels in the form that `tidy` gives, for `farshore.testing.check_target`."""
    output_meaning: ClassVar[str]
    """Of `exported`, for the graph's metadata."""

    def __init__(self, metric: str | None = None) -> None:
        self.metric = self.check_metric(metric)
        self.names: list[str] = []
        self.constant: list[float] = []
        """The outputs of the best model that ignores its input."""

    @classmethod
    def check_metric(cls, name: str | None) -> Metric:
        known = {metric.name: metric for metric in cls.metrics}
        if name and name not in known:
            find_metric(name)
            raise UsageError(f"--metric {name} does not suit the target type {cls.name}. Use {' or '.join(known)}.")
        return known[name] if name else cls.metrics[0]

    # Reading labels.

    @classmethod
    def claims(cls, labels: Labels, settings: Settings) -> int:
        """How sure it is that these labels are of its kind. The highest claim wins, and 0 is none."""
        return 0

    @classmethod
    def tidy(cls, labels: Labels, settings: Settings, known: Sequence[str] | None) -> tuple[pd.Series, list[Note]]:
        """Each label in the one form that `encode` reads. `known` are a finished run's `names`."""
        return labels.text, []

    @classmethod
    def strata(cls, labels: pd.Series) -> pd.Series:
        """Validation takes the same share of each of these groups."""
        return labels

    @classmethod
    @abstractmethod
    def names_in(cls, labels: pd.Series) -> list[str]:
        """What a model of these labels has outputs for."""

    @classmethod
    @abstractmethod
    def describe(cls, labels: pd.Series) -> str:
        """One line for `farshore check`."""

    @abstractmethod
    def fit(self, labels: pd.Series) -> None:
        """Learn what `encode` needs beside `names`, and `constant`. Refuse labels from which nothing can be learned."""

    def state(self) -> dict[str, Any]:
        """What `restore` needs: by default every attribute, which JSON must be able to hold."""
        return {name: value for name, value in vars(self).items() if name != "metric"}

    def restore(self, state: dict[str, Any]) -> Self:
        vars(self).update(state)
        return self

    def scorable(self, labels: pd.Series) -> np.ndarray:
        """Which labels the model could have got right."""
        return (labels != "").to_numpy()

    def unknown_names(self, labels: pd.Series) -> list[str]:
        """What these labels hold that the model has no output for."""
        return list(labels[~self.scorable(labels) & (labels != "")].unique())

    def extended(self, labels: pd.Series, new: Sequence[str]) -> Self:
        """A copy that suits a site's labels too, with these of their `unknown_names` added at the end."""
        target = copy.copy(self)
        target.names, target.constant = [*self.names, *new], [*self.constant, *[NEVER] * len(new)]
        return target

    # Training.

    @property
    def absolute_error(self) -> bool:
        """Whether learners should fit medians, not means."""
        return False

    @abstractmethod
    def encode(self, labels: pd.Series) -> Tensor:
        """The targets of the loss: class numbers with `IGNORE`, or floats (N, K) with NaN, where there is no label."""

    def has_value(self, targets: Tensor) -> Tensor:
        """Which rows of `encode`'s result hold a label."""
        return ~targets.isnan().any(1)

    def as_matrix(self, targets: Tensor) -> Tensor:
        """(N, K) floats, for learners that fit by least squares."""
        return targets

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean over a batch."""

    def loss_weights(self, targets: Iterable[Samples], power: float) -> Tensor | None:
        """(K,), to make up for rare labels as far as `class_balance` asks."""
        return None

    # Scores and answers.

    def scores(self) -> Scores:
        """Empty, to `add` batches to."""
        return Scores(self)

    def score(self, outputs: Tensor, targets: Tensor) -> float:
        scores = self.scores()
        scores.add(outputs, targets)
        return scores.score()

    def scored_answers(self, outputs: Tensor, calibration: Calibration) -> Tensor:
        """What metrics are computed from: uncalibrated answers."""
        return self.answers(outputs, {})

    def breakdown(self, answers: np.ndarray, targets: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        """More keys for a domain's details."""
        return {}

    def sequential_test(self) -> SequentialTest | None:
        """What measures `metric` at a site from a few labels, with a guarantee. Without one, it is approximate."""
        return None

    def recalls(self, site: pd.DataFrame, drawn: int) -> dict[str, dict[str, Any]]:
        """Each class's recall with its interval, from the labels of a site as `targets.measuring` describes it."""
        return {}

    def truth(self, targets: Tensor) -> Tensor:
        """Targets on the scale of answers."""
        return targets

    @abstractmethod
    def calibrate(self, outputs: Tensor, targets: Tensor) -> Calibration:
        """From samples that the model was not trained on."""

    @abstractmethod
    def answers(self, outputs: Tensor, calibration: Calibration) -> Tensor:
        """An empty `calibration` changes nothing."""

    @abstractmethod
    def outputs_of(self, answers: Tensor) -> Tensor:
        """Undo `answers`. An ensemble averages answers, and is calibrated again."""

    def decisions(self, answers: Tensor, calibration: Calibration | None = None) -> Tensor:
        """What a user acts on. By default that follows from `link`: class numbers, tags as 0 and 1, or numbers.

        With a `calibration`, a label that reaches its threshold is given too; of several classes, the first listed.
        """
        if self.link == "identity":
            return answers
        decided = answers.argmax(1) if self.link == "softmax" else answers > 0.5
        for name, rule in reversed((calibration or {}).get("min_recall", {}).items()):
            reached = answers[:, (number := self.names.index(name))] >= rule["threshold"]
            if self.link == "softmax":
                decided = decided.masked_fill(reached, number)
            else:
                decided = decided | (reached[:, None] & decided.new_tensor([each == name for each in self.names]))
        return decided if self.link == "softmax" else decided.float()

    def recall_scores(self, answers: np.ndarray, name: str, calibration: Calibration) -> np.ndarray:
        """(N,): the highest threshold at which `decisions` gives each sample this label; -1 if an earlier one wins."""
        scores = answers[:, self.names.index(name)]
        for other, rule in calibration.get("min_recall", {}).items() if self.link == "softmax" else ():
            scores = np.where(answers[:, self.names.index(other)] >= rule["threshold"], -1, scores)
        return scores

    def nonconformity(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """(N,): how far `within` must reach to hold the truth: an error's size, or minus the least true probability.

        For classes that gives the smallest sets on average (Sadinle et al., 2019).
        """
        if self.link == "identity":
            return np.abs(answers - truth).max(1)
        return -np.where(truth > 0, answers, 1).min(1)

    def within(self, calibration: Calibration, bound: float) -> Calibration:
        """One under which `columns` gives all answers whose `nonconformity` is at most `bound`."""
        return calibration | ({"radius": bound} if self.link == "identity" else {"least_in_set": -bound})

    def set_column(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        """For `columns`, after `within`: the labels that cannot be ruled out, the likeliest first."""
        if "least_in_set" not in calibration:
            return {}
        sets = []
        for row in answers:
            kept = np.flatnonzero(row >= calibration["least_in_set"])
            names = tuple(self.names[number] for number in kept[np.argsort(-row[kept], kind="stable")])
            sets.append(None if np.isnan(row[0]) else names)
        return {"set": sets}

    def true_decisions(self, targets: Tensor) -> Tensor:
        """From what `encode` gives."""
        return targets.long() if self.link == "softmax" else self.truth(targets)

    def errors(self, answers: Tensor, truth: Tensor, calibration: Calibration | None = None) -> Tensor:
        """(N,): 1 for a wrong class or any wrong tag, a mask's share of wrong pixels, or the size of a number's error.

        `truth` has the form of `decisions`.
        """
        decided = self.decisions(answers, calibration)
        if self.link != "softmax":
            return (decided - truth).abs().amax(1).double()
        wrong, known = (decided != truth).reshape(len(truth), -1), (truth >= 0).reshape(len(truth), -1)
        return (wrong & known).sum(1).double() / known.sum(1)

    def confidence(self, answers: Tensor) -> Tensor:
        """(N,): the chance that the answers give each sample's decision; 0 for numbers, which have none."""
        if self.link == "softmax":
            return answers.amax(1).reshape(len(answers), -1).mean(1)
        return answers.maximum(1 - answers).prod(1) if self.link == "sigmoid" else answers.new_zeros(len(answers))

    def pooled(self, answers: Tensor) -> Tensor:
        """(N, K), where answers hold more than that for each sample."""
        return answers

    def mix(self, answers: Tensor) -> Tensor:
        """(K,), from `pooled` answers: how often each class or tag is decided on, or the mean number."""
        return self.as_matrix(self.decisions(answers)).double().mean(0)

    @abstractmethod
    def columns(self, answers: np.ndarray, calibration: Calibration, abstain: float) -> dict[str, Any]:
        """What `predict` writes, in order. A row of NaN is an input that was skipped."""

    def exported(self, outputs: Tensor, calibration: Calibration) -> dict[str, Tensor]:
        """The outputs of an ONNX graph, by name."""
        exported = {"probabilities": (answers := self.answers(outputs, calibration))}
        if "min_recall" in calibration:
            decided = self.decisions(answers, calibration)
            if self.link == "softmax":
                decided = (decided[:, None] == decided.new_tensor(range(len(self.names)))).float()
            exported["decisions"] = decided
        return exported

    @staticmethod
    @abstractmethod
    def answer(output: np.ndarray, metadata: dict) -> dict:
        """One row of a graph's first output, in words. Its source is copied into the export's example script."""


TARGETS: Registry[Target] = Registry("target type", "farshore.targets")
register, available, find = TARGETS.register, TARGETS.available, TARGETS.find


def detect(labels: Labels, settings: Settings) -> type[Target]:
    kind = max(available().values(), key=lambda each: each.claims(labels, settings))
    if settings.target_type is None:
        return kind
    if (given := find(settings.target_type)).dense != kind.dense:
        have = "masks" if kind.dense else "no masks"
        raise UsageError(f"--target-type {given.name} does not suit this data, which has {have}. Leave it out.")
    return given


def find_metric(name: str) -> Metric:
    known = {metric.name: metric for kind in available().values() for metric in kind.metrics}
    if name not in known:
        raise unknown("metric", name, known)
    return known[name]
