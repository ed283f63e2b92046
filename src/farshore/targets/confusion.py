"""The scores of classes, for samples or for pixels, from a sparse confusion matrix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from farshore.targets.scores import Metric, Scores

if TYPE_CHECKING:
    from torch import Tensor

    from farshore.targets.base import Calibration, Target

_DRAWS = 1000
_DENSE_CLASSES = 256


class ConfusionMatrix(Scores):
    """Holds only the cells that occur, so memory does not grow with the square of the classes."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.classes = len(target.names)
        self._cells: Counter[int] = Counter()
        self.images: list[np.ndarray] = []
        """For masks, each image's hits and unions by class."""

    def add(self, outputs: Any, targets: Any) -> None:
        if not isinstance(outputs, list) and outputs.ndim == 2:
            self._count(outputs, targets)
            if self.target.metric.compute:
                known = (targets := targets.cpu()) >= 0
                self._keep(outputs.cpu()[known], targets[known])
            return
        for image, mask in zip(outputs, targets, strict=True):
            hits, truth, predicted = _margins(self._count(image[None], mask[None]), self.classes)
            self.images.append(np.stack([hits, truth + predicted - hits]))

    def _count(self, logits: Tensor, targets: Tensor) -> np.ndarray:
        from torch.nn import functional as F

        targets = targets.to(logits.device).long()
        self.loss_sum += F.cross_entropy(logits.float(), targets, reduction="sum").item()
        if "min_recall" in self.calibration:
            decided = self.target.decisions(self.target.answers(logits.float(), self.calibration), self.calibration)
        else:
            decided = logits.max(1).indices
        pairs = (targets * self.classes + decided)[targets >= 0].cpu().numpy()
        if self.classes <= _DENSE_CLASSES:
            counts = np.bincount(pairs)
            codes, counts = counts.nonzero()[0], counts[counts > 0]
        else:
            codes, counts = np.unique(pairs, return_counts=True)
        self.count += len(pairs)
        self._cells.update(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
        return np.stack([*np.divmod(codes, self.classes), counts])

    def merge(self, others: Sequence[Self]) -> Self:
        for other in others:
            self._cells.update(other._cells)
            self.images += other.images
        return super().merge(others)

    def cells(self) -> np.ndarray:
        """Three rows: the true class, the predicted class and the count."""
        codes, counts = np.array(sorted(self._cells.items()), np.int64).reshape(-1, 2).T
        return np.stack([*np.divmod(codes, self.classes), counts])

    def margins(self) -> np.ndarray:
        """Three rows with a column for each class: its hits, its true count and how often it was predicted."""
        return _margins(self.cells(), self.classes)

    def score(self, metric: Metric | None = None) -> float:
        metric = metric or self.target.metric
        return super().score(metric) if metric.compute else _score(self.margins(), metric.name)

    def details(self, calibration: Calibration, independent: float = 1.0) -> dict[str, Any]:
        """`majority` is the score of always answering the commonest class of these samples."""
        metric, names = self.target.metric, self.target.names
        hits, truth, predicted = margins = self.margins()
        commonest = np.arange(self.classes) == truth.argmax()
        constant = np.stack([truth * commonest, truth, truth.sum() * commonest])
        details = {
            "score": self.score(),
            "interval": self._bootstrap(independent) if metric.compute else self._interval(independent),
            "accuracy": _score(margins, "accuracy"),
            "balanced_accuracy": _score(margins, "balanced-accuracy"),
            "majority": 0.5 if metric.compute else _score(constant, metric.name),
            "recall": {name: float(hit / n) for name, hit, n in zip(names, hits, truth, strict=True) if n},
        }
        if self.images:
            unions = truth + predicted - hits
            details["iou"] = {name: float(hit / n) for name, hit, n in zip(names, hits, unions, strict=True) if n}
        return details

    def _interval(self, independent: float) -> list[float]:
        """95%: Wilson's for accuracy, Jeffreys draws by class for balanced accuracy, otherwise a bootstrap."""
        from scipy.stats import binomtest

        metric, generator = self.target.metric.name, np.random.default_rng(0)
        count = max(round(self.count * independent), 1)
        if metric == "accuracy":
            ends = binomtest(round(self.score() * count), count).proportion_ci(method="wilson")
            return self._widened(np.array(ends), 1)
        if self.images:
            n = len(self.images)
            picks = generator.multinomial(max(round(n * independent), min(n, 2)), np.full(n, 1 / n), _DRAWS)
            draws = [_mean_ratio(*totals) for totals in np.tensordot(picks, np.stack(self.images), 1)]
        elif metric == "balanced-accuracy":
            hits, truth, _ = self.margins() * independent
            hits, truth = hits[truth > 0], truth[truth > 0]
            draws = generator.beta(hits + 0.5, truth - hits + 0.5, (_DRAWS, len(hits))).mean(1).tolist()
        else:
            *places, counts = self.cells()
            resampled = (generator.multinomial(count, counts / self.count) for _ in range(_DRAWS))
            draws = [_score(_margins(np.stack([*places, each]), self.classes), metric) for each in resampled]
        return self._widened(np.quantile(draws, [0.025, 0.975]), 1)


def _margins(cells: np.ndarray, classes: int) -> np.ndarray:
    true, predicted, counts = cells
    sums = [(true, counts * (true == predicted)), (true, counts), (predicted, counts)]
    return np.stack([np.bincount(places, weights, classes) for places, weights in sums])


def _mean_ratio(hits: np.ndarray, totals: np.ndarray) -> float:
    """Over the classes that occur."""
    return float(np.mean(hits[totals > 0] / totals[totals > 0])) if totals.any() else 0.0


def _score(margins: np.ndarray, metric: str) -> float:
    hits, truth, predicted = margins
    if metric == "accuracy":
        return float(hits.sum() / max(truth.sum(), 1))
    totals = {"balanced-accuracy": truth, "f1": (truth + predicted) / 2, "miou": truth + predicted - hits}
    return _mean_ratio(hits, totals[metric])
