"""Metrics, and the scores of a set of samples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    from farshore.targets.base import Calibration, Target

_BOOTSTRAP_DRAWS = 200
_BOOTSTRAP_VALUES = 50_000
"""Larger sets are resampled in part, and the interval is narrowed to match."""


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    meaning: str
    compute: Callable[[np.ndarray, np.ndarray], float] | None = None
    """From answers and the truth, both (N, K); None where the target's own `Scores` computes it."""
    higher_is_better: bool = True
    is_share: bool = True
    """Whether it lies between 0 and 1, and is shown in percent."""
    class_balance: float = 0.0
    """The default of that setting under this metric."""

    @property
    def key(self) -> str:
        """In a domain's details."""
        return self.name.replace("-", "_")

    @property
    def sign(self) -> int:
        """A score times this is higher for a better model."""
        return 1 if self.higher_is_better else -1

    def show(self, value: float | None, unit: str = "%") -> str:
        if value is None:
            return ""
        if self.is_share:
            return f"{100 * value:.1f}{unit}"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


class Scores:
    """Keeps every output and target, and computes metrics from them. Samples without a label are left out."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.calibration: Calibration = {}
        """Whose thresholds the decisions follow."""
        self.count, self.loss_sum = 0, 0.0
        self._answers: list[np.ndarray] = []
        self._truth: list[np.ndarray] = []

    def add(self, outputs: Any, targets: Any) -> None:
        known = self.target.has_value(targets := targets.cpu())
        outputs, targets = outputs.float().cpu()[known], targets[known]
        if len(targets):
            self.count += len(targets)
            self.loss_sum += self.target.loss(outputs, targets).item() * len(targets)
            self._keep(outputs, targets)

    def _keep(self, outputs: Any, targets: Any) -> None:
        self._answers.append(self.target.scored_answers(outputs.double(), self.calibration).numpy())
        self._truth.append(self.target.truth(targets).numpy())

    def merge(self, others: Sequence[Self]) -> Self:
        for other in others:
            self.count += other.count
            self.loss_sum += other.loss_sum
            self._answers += other._answers
            self._truth += other._truth
        return self

    @property
    def loss(self) -> float:
        return self.loss_sum / max(self.count, 1)

    def kept(self) -> tuple[np.ndarray, np.ndarray]:
        """The uncalibrated answers and the truth, both (N, K)."""
        empty = np.empty((0, len(self.target.names)))
        return np.concatenate([empty, *self._answers]), np.concatenate([empty, *self._truth])

    def score(self, metric: Metric | None = None) -> float:
        compute = (metric or self.target.metric).compute
        assert compute
        return compute(*self.kept()) if self.count else 0.0

    def details(self, calibration: Calibration, independent: float = 1.0) -> dict[str, Any]:
        """`majority` is the score of the constant answer. `independent` is as from `independent_share`."""
        import torch

        target, (answers, truth) = self.target, self.kept()
        assert target.metric.compute
        constant = target.answers(torch.tensor([target.constant], dtype=torch.float64), {}).numpy()
        return {
            "score": self.score(),
            "interval": self._bootstrap(independent),
            **{metric.key: self.score(metric) for metric in target.metrics},
            "majority": target.metric.compute(np.broadcast_to(constant, answers.shape), truth),
            **target.breakdown(answers, truth, calibration),
        }

    def _bootstrap(self, independent: float) -> list[float]:
        """The 95% interval of the score."""
        compute, (answers, truth) = self.target.metric.compute, self.kept()
        assert compute
        size = min(len(truth), max(_BOOTSTRAP_VALUES // truth.shape[1], 200))
        picks = np.random.default_rng(0).integers(len(truth), size=(_BOOTSTRAP_DRAWS, size))
        ends = np.quantile([compute(answers[rows], truth[rows]) for rows in picks], [0.025, 0.975])
        return self._widened(ends, size / len(truth) / independent)

    def _widened(self, ends: np.ndarray, variance: float) -> list[float]:
        """An interval for so many times the variance, around the score and within the metric's range."""
        metric, score = self.target.metric, self.score()
        least = -np.inf if metric.higher_is_better and not metric.is_share else 0.0
        low, high = (score + (ends - score) * variance**0.5).clip(least, 1 if metric.higher_is_better else np.inf)
        return [min(float(low), score), max(float(high), score)]


def independent_share(groups: np.ndarray) -> float:
    """The number of groups over that of the samples. Uneven groups count for less (Kish's effective sample size)."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() / np.square(sizes).sum()) if len(sizes) else 1.0


def auroc_by_column(answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """By the rank sum of the positive samples; NaN for a column whose samples are all alike."""
    from scipy.stats import rankdata

    positives = truth.sum(0)
    pairs = positives * (len(truth) - positives)
    wins = (rankdata(answers, axis=0) * truth).sum(0) - positives * (positives + 1) / 2
    return wins / np.where(pairs > 0, pairs, np.nan)


def macro_auroc(answers: np.ndarray, truth: np.ndarray) -> float:
    areas = auroc_by_column(answers, truth)
    return float(np.nanmean(areas)) if np.isfinite(areas).any() else 0.5


AUROC = Metric(
    "auroc",
    "AUROC",
    "AUROC is the chance that a sample with a label is ranked above one without it, averaged over the labels. "
    "Guessing scores 50%.",
    macro_auroc,
)
