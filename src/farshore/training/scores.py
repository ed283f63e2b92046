"""Every score of a set of samples, from one confusion matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.nn.tensors import Samples

_DRAWS = 1000


class Tally:
    """Counts predictions, of samples or of pixels. Negative targets are left out."""

    def __init__(self, classes: int) -> None:
        self.confusion = np.zeros((classes, classes), dtype=np.int64)
        """Rows are true classes."""
        self.loss_sum = 0.0
        self.images: list[np.ndarray] = []
        """For segmentation, each image's hits and unions by class."""

    def add(self, logits: Samples, targets: Samples) -> None:
        if isinstance(logits, Tensor) and logits.ndim == 2:
            assert isinstance(targets, Tensor)
            self._count(logits, targets)
            return
        for image, mask in zip(logits, targets, strict=True):
            self.images.append(np.stack(_hits_and_unions(self._count(image[None], mask[None]))))

    def _count(self, logits: Tensor, targets: Tensor) -> np.ndarray:
        classes, targets = len(self.confusion), targets.to(logits.device).long()
        self.loss_sum += F.cross_entropy(logits.float(), targets, reduction="sum").item()
        pairs = (targets * classes + logits.max(1).indices)[targets >= 0]
        confusion = torch.bincount(pairs, minlength=classes**2).view(classes, classes).cpu().numpy()
        self.confusion += confusion
        return confusion

    @classmethod
    def joined(cls, parts: Sequence["Tally"]) -> "Tally":
        whole = cls(len(parts[0].confusion))
        for part in parts:
            whole.confusion += part.confusion
            whole.loss_sum += part.loss_sum
            whole.images += part.images
        return whole

    @property
    def count(self) -> int:
        return int(self.confusion.sum())

    @property
    def loss(self) -> float:
        return self.loss_sum / max(self.count, 1)

    def score(self, metric: str) -> float:
        return _score(self.confusion, metric)

    def details(self, metric: str, classes: Sequence[str]) -> dict[str, Any]:
        """`majority` is the score of always answering the commonest class of these samples."""
        truth = self.confusion.sum(1)
        hits, unions = _hits_and_unions(self.confusion)
        constant = np.zeros_like(self.confusion)
        constant[:, truth.argmax()] = truth
        details = {
            "score": self.score(metric),
            "interval": self._interval(metric),
            "accuracy": self.score("accuracy"),
            "balanced_accuracy": self.score("balanced-accuracy"),
            "majority": _score(constant, metric),
            "recall": {name: float(hit / n) for name, hit, n in zip(classes, hits, truth, strict=True) if n},
        }
        if self.images:
            details["iou"] = {name: float(hit / n) for name, hit, n in zip(classes, hits, unions, strict=True) if n}
        return details

    def _interval(self, metric: str) -> list[float]:
        """95%: Wilson's for accuracy, Jeffreys draws by class for balanced accuracy, a bootstrap of images for mIoU."""
        score, generator = self.score(metric), np.random.default_rng(0)
        if metric == "accuracy":
            spread = 1.96**2 / max(self.count, 1)
            half = math.sqrt(spread * score * (1 - score) + spread**2 / 4)
            low, high = ((score + spread / 2 + side * half) / (1 + spread) for side in (-1, 1))
        else:
            if metric == "miou":
                n = len(self.images)
                picks = generator.multinomial(n, np.full(n, 1 / n), _DRAWS)
                draws = [_mean_ratio(*totals) for totals in np.tensordot(picks, np.stack(self.images), 1)]
            else:
                truth = self.confusion.sum(1)
                hits, truth = self.confusion.diagonal()[truth > 0], truth[truth > 0]
                draws = generator.beta(hits + 0.5, truth - hits + 0.5, (_DRAWS, len(hits))).mean(1).tolist()
            low, high = np.quantile(draws, [0.025, 0.975]).tolist()
        return [max(min(low, score), 0.0), min(max(high, score), 1.0)]


def _hits_and_unions(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return confusion.diagonal(), confusion.sum(0) + confusion.sum(1) - confusion.diagonal()


def _mean_ratio(hits: np.ndarray, totals: np.ndarray) -> float:
    """Over the classes that occur."""
    return float(np.mean(hits[totals > 0] / totals[totals > 0])) if totals.any() else 0.0


def _score(confusion: np.ndarray, metric: str) -> float:
    if metric == "accuracy":
        return float(confusion.trace() / max(confusion.sum(), 1))
    hits, unions = _hits_and_unions(confusion)
    return _mean_ratio(hits, unions if metric == "miou" else confusion.sum(1))
