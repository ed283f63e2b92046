"""Linear classifiers in closed form, and pseudo-labels from them."""

import torch
from torch import Tensor
from torch.nn import functional as F

_CHUNK = 2048


class Ridge:
    """Ridge regression from features (N, D) to one-hot labels, in which every class weighs the same.

    A penalty is a multiple of the features' mean variance, so it means the same at any scale and any N.
    """

    def __init__(self, features: Tensor, labels: Tensor, classes: int) -> None:
        self.counts = labels.bincount(minlength=classes)
        self.labels, self.share = labels, 1 / (self.counts[labels] * self.counts.count_nonzero())
        self.mean, self.offset = self.share @ features, (self.counts > 0) / self.counts.count_nonzero()
        centred = features - self.mean
        weighted = centred * self.share[:, None]
        variances, self.axes = torch.linalg.eigh((centred.T @ weighted).double())
        self.variances, self.axes = variances.clamp(min=0).float(), self.axes.float()
        self.turned = centred @ self.axes
        self.cross = self.axes.T @ features.new_zeros(classes, features.shape[1]).index_add_(0, labels, weighted).T

    def _inverse(self, penalty: float) -> Tensor:
        return 1 / (self.variances + penalty * self.variances.mean() + 1e-12)

    def solve(self, penalty: float) -> tuple[Tensor, Tensor]:
        """The weights (K, D) and the biases (K,)."""
        weight = (self.axes @ (self._inverse(penalty)[:, None] * self.cross)).T
        return weight, self.offset - weight @ self.mean

    def left_out(self, penalty: float) -> Tensor:
        """Each sample's scores (N, K) under the fit that lacks it, without fitting again."""
        inverse = self._inverse(penalty)
        fitted = self.turned @ (inverse[:, None] * self.cross) + self.offset
        leverage = (self.share * (1 + self.turned.square() @ inverse)).clamp(max=1 - 1e-4)[:, None]
        return (fitted - leverage * F.one_hot(self.labels, len(self.counts))) / (1 - leverage)


def spread(probabilities: Tensor, features: Tensor, neighbours: int, weight: float) -> Tensor:
    """Label spreading (Zhou et al., 2003) of (N, K) over each sample's nearest neighbours by centred cosine."""
    unit = F.normalize(features - features.mean(0), dim=1)
    count = min(neighbours, len(unit) // (2 * probabilities.shape[1])) + 1  # Fewer than a class is likely to have.
    nearest = torch.cat([(chunk @ unit.T).topk(count).indices for chunk in unit.split(_CHUNK)])
    result = probabilities
    for _ in range(10):
        result = (1 - weight) * probabilities + weight * F.embedding_bag(nearest, result, mode="mean")
    return result


def recentre(scores: Tensor, source_confidence: Tensor) -> Tensor:
    """Remove a domain's mean from its scores (N, K), as far as the domain has lost confidence.

    A skewed mix of classes moves the mean too, but leaves the scores as confident as the source's, so it stays.
    """
    scores = scores - scores.mean(1, keepdim=True)
    lost = 1 - confidence(scores) / source_confidence.clamp(min=1e-12)
    return scores - (3 * lost).clamp(0, 1) * scores.mean(0)


def confidence(scores: Tensor) -> Tensor:
    """How far the best class stands above the mean of all, on average."""
    return (scores.amax(1) - scores.mean(1)).mean()


def most_confident(probabilities: Tensor, share: float) -> Tensor:
    """Which samples are in the most confident `share` of their predicted class."""
    best, labels = probabilities.max(1)
    chosen = torch.zeros_like(labels, dtype=torch.bool)
    for label in labels.unique():
        chosen |= (labels == label) & (best >= best[labels == label].quantile(1 - share))
    return chosen
