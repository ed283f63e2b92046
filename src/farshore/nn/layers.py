"""Small layers that networks are assembled from."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Standardize(nn.Module):
    """Centres features and brings them to unit size with fixed statistics."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, features: Tensor) -> None:
        unit = F.normalize(features, dim=1)
        self.mean.copy_(unit.mean(0))
        self.scale.copy_((unit - self.mean).square().mean().sqrt().clamp(min=1e-4))

    def forward(self, features: Tensor) -> Tensor:
        return (F.normalize(features, dim=1) - self.mean) / self.scale


class Adapter(nn.Module):
    """A residual two-layer network that starts as the identity: something to train over frozen features."""

    def __init__(self, width: int, hidden: int = 256) -> None:
        super().__init__()
        self.width, self.hidden = width, hidden
        self.down, self.up = nn.Linear(width, hidden), nn.Linear(hidden, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.up(F.gelu(self.down(features)))


class Branched(nn.Module):
    """A layer with one branch per training domain. A network that has such layers averages the branches' logits."""

    branches: int
    branch: int | Tensor = 0
    """The branch that the next call uses: one for the batch, or one per sample."""


class ScaleColumns(nn.Module):
    """Centres each feature and divides it by its spread, with fixed statistics.

    Features that are mostly zero, as counted words are, share one spread: scaling each would blow up the rare ones.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, features: Tensor) -> None:
        variance, mean = torch.var_mean(features, 0, correction=0)
        if features.count_nonzero() < 0.2 * features.numel():
            variance = variance.mean().expand_as(mean)
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(variance > 1e-12 * mean.square() + 1e-30, variance.sqrt(), 1))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale
