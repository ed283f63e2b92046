"""A head that answers with less conviction for samples unlike those that it learned from."""

import torch
from torch import Tensor, nn

_MOST_AXES, _SAMPLES_AN_AXIS = 32, 10
_SHRINKAGE = 0.02
_RAMP = (0.9, 0.97)
"""Among familiar samples, the quantiles of the distance at which the fallback starts and is complete."""


class FallBack(nn.Module):
    """Multiplies a head's outputs by 1 for familiar features, down to `1 - share` for unfamiliar ones.

    The distance is Mahalanobis's along the main axes, and Euclid's for what they leave.
    """

    mean: Tensor
    directions: Tensor
    precisions: Tensor
    ramp: Tensor

    def __init__(self, head: nn.Module, width: int, axes: int, share: float) -> None:
        super().__init__()
        self.head, self.width, self.axes, self.share = head, width, axes, share
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("directions", torch.zeros(width, axes))
        self.register_buffer("precisions", torch.ones(axes + 1))
        self.register_buffer("ramp", torch.zeros(2))

    @classmethod
    def around(cls, head: nn.Module, features: Tensor, share: float) -> "FallBack":
        """Two thirds of the familiar `features`, (N, D), give the moments, and the others the usual distances."""
        measured = torch.arange(len(features)) % 3 == 2
        known, width = features[~measured], features.shape[1]
        layer = cls(head, width, max(min(_MOST_AXES, len(known) // _SAMPLES_AN_AXIS, width), 1), share)
        layer.mean = known.mean(0)
        lengths = (known - layer.mean).norm(dim=1, keepdim=True).clamp(min=1e-9)
        centred = (known - layer.mean) * (lengths.quantile(0.9) / lengths).clamp(max=1)  # No outlier becomes an axis.
        layer.directions = torch.svd_lowrank(centred, layer.axes)[2].contiguous()
        along, total = (centred @ layer.directions).square().mean(0), centred.square().mean(0).sum()
        rest = (total - along.sum()).clamp(min=0) / max(width - layer.axes, 1)
        layer.precisions = 1 / (torch.cat([along, rest[None]]) + _SHRINKAGE * total / width + 1e-12)
        layer.ramp = layer.distance(features[measured] if measured.any() else known).quantile(torch.tensor(_RAMP))
        return layer

    def distance(self, features: Tensor) -> Tensor:
        centred = features - self.mean
        along = (centred @ self.directions).square()
        rest = (centred.square().sum(1, keepdim=True) - along.sum(1, keepdim=True)).clamp(min=0)
        return (torch.cat([along, rest], 1) @ self.precisions).sqrt()

    def trust(self, features: Tensor) -> Tensor:
        """(N, 1)."""
        start, end = self.ramp.unbind()
        return (
            1
            - self.share * ((self.distance(features) - start) / (0.01 * end + end - start + 1e-9)).clamp(0, 1)[:, None]
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.head(features) * self.trust(features)
