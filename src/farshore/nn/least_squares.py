"""Linear models in closed form, and pseudo-labels from them."""

import torch
from torch import Tensor
from torch.nn import functional as F

_CHUNK = 2048


def principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors (D, R) of `rows.T @ rows`, by way of the smaller Gram matrix."""
    if len(rows) >= rows.shape[1]:
        variances, axes = torch.linalg.eigh(sum((part.T @ part for part in map(Tensor.double, rows.split(_CHUNK))), 0))
        return variances.clamp(min=0).float(), axes.float()
    variances, left = torch.linalg.eigh(rows.double() @ rows.double().T)
    kept = variances > 1e-12 * variances[-1]
    return variances[kept].float(), (rows.double().T @ (left[:, kept] / variances[kept].sqrt())).float()


class LeastSquares:
    """Ridge regression from features (N, D) to values (N, K), which may be sparse.

    `share`, (N,), weighs the samples and sums to 1.
    A penalty is a multiple of the features' mean variance, so it means the same at any scale and any N.
    """

    def __init__(self, features: Tensor, values: Tensor, share: Tensor | None = None) -> None:
        self.values = values
        self.share = torch.full((len(features),), 1 / len(features)) if share is None else share
        self.mean, self.offset = self.share @ features, (values.t() @ self.share[:, None])[:, 0]
        centred = features - self.mean
        self.variances, self.axes = principal_axes(centred * self.share[:, None].sqrt())
        self.turned = centred @ self.axes
        self.cross = (values.t() @ (self.turned * self.share[:, None])).T

    def _inverse(self, penalty: float) -> Tensor:
        return 1 / (self.variances + penalty * self.variances.sum() / len(self.mean) + 1e-12)

    def solve(self, penalty: float) -> tuple[Tensor, Tensor]:
        """The weights (K, D) and the biases (K,)."""
        weight = (self.axes @ (self._inverse(penalty)[:, None] * self.cross)).T
        return weight, self.offset - weight @ self.mean

    def left_out(self, penalty: float, rows: Tensor | None = None) -> Tensor:
        """Each sample's outputs (N, K), or those of some `rows`, under the fit that lacks it, without fitting again."""
        rows = torch.arange(len(self.share)) if rows is None else rows
        inverse, turned = self._inverse(penalty), self.turned[rows]
        fitted = turned @ (inverse[:, None] * self.cross) + self.offset
        leverage = (self.share[rows] * (1 + turned.square() @ inverse)).clamp(max=1 - 1e-4)[:, None]
        return fitted.addcmul_(self.values.index_select(0, rows).to_dense(), leverage, value=-1).div_(1 - leverage)


class Ridge(LeastSquares):
    """To one-hot labels, with every class weighing the same."""

    def __init__(self, features: Tensor, labels: Tensor, classes: int) -> None:
        self.labels, self.counts = labels, labels.bincount(minlength=classes)
        places, ones = torch.stack([torch.arange(len(labels)), labels]), features.new_ones(len(labels))
        one_hot = torch.sparse_coo_tensor(places, ones, (len(labels), classes), check_invariants=True)
        super().__init__(features, one_hot, 1 / (self.counts[labels] * self.counts.count_nonzero()))


class Discriminant:
    """Linear discriminant analysis of equally common classes, with a covariance shrunk towards the identity."""

    def __init__(self, features: Tensor, labels: Tensor, classes: int) -> None:
        self.counts = labels.bincount(minlength=classes)
        sums = features.new_zeros(classes, features.shape[1]).index_add_(0, labels, features)
        self.means = sums / self.counts.clamp(min=1)[:, None]
        self.variances, self.axes = principal_axes((features - self.means[labels]) / len(labels) ** 0.5)

    def solve(self, shrinkage: float) -> tuple[Tensor, Tensor]:
        """The weights (K, D) and the biases (K,). A class without a sample is never predicted."""
        floor = shrinkage * (self.variances.sum() / self.means.shape[1]).clamp(min=1e-6)
        along = 1 / ((1 - shrinkage) * self.variances + floor) - 1 / floor
        weight = self.means / floor + (self.means @ self.axes * along) @ self.axes.T
        bias = -(weight * self.means).sum(1) / 2
        return weight, torch.where(self.counts > 0, bias, bias.min() - 30)


def nearest_neighbours(features: Tensor, count: int) -> Tensor:
    """(N, 1 + count): each sample's own position, and those of its nearest neighbours by centred cosine."""
    unit = F.normalize(features - features.mean(0), dim=1)
    return torch.cat([(chunk @ unit.T).topk(1 + count).indices for chunk in unit.split(_CHUNK)])


def spread(probabilities: Tensor, nearest: Tensor, weight: float) -> Tensor:
    """Label spreading (Zhou et al., 2003) of (N, K) over `nearest_neighbours`."""
    result = probabilities
    for _ in range(10):
        result = (1 - weight) * probabilities + weight * F.embedding_bag(nearest, result, mode="mean")
    return result


def most_confident(probabilities: Tensor, share: float) -> Tensor:
    """Which samples are in the most confident `share` of their predicted class."""
    best, labels = probabilities.max(1)
    chosen = torch.zeros_like(labels, dtype=torch.bool)
    for label in labels.unique():
        chosen |= (labels == label) & (best >= best[labels == label].quantile(1 - share))
    return chosen
