"""A linear classifier for vectors and for maps."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

IGNORE = -100
"""The target of a sample or pixel that counts in no loss and no score."""


class Classifier(nn.Linear):
    """Maps (N, D) to (N, K), and (N, D, h, w) to (N, K, h, w).

    With `dilations` it is DeepLab-V2's sum of dilated 3x3 convolutions. A row of `weight` then holds one
    class's kernels, flattened and joined.
    """

    def __init__(self, width: int, classes: int, dilations: Sequence[int] = ()) -> None:
        super().__init__(width * (9 * len(dilations) or 1), classes)
        self.width, self.classes, self.dilations = width, classes, tuple(dilations)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == 2:
            return F.linear(input, self.weight, self.bias)
        if not self.dilations:
            return F.conv2d(input, self.weight[:, :, None, None], self.bias)
        kernels = self.weight.view(self.classes, len(self.dilations), self.width, 3, 3).unbind(1)
        maps = [F.conv2d(input, k, padding=d, dilation=d) for k, d in zip(kernels, self.dilations, strict=True)]
        return torch.stack(maps).sum(0) + self.bias[:, None, None]


def cross_entropy(logits: Tensor, targets: Tensor, weight: Tensor | None = None, ignore: int = IGNORE) -> Tensor:
    """The mean over targets that are not ignored, or 0 if all are.

    Maps are resized to their targets first. Float targets are class probabilities, (N, K).
    `weight`, (K,), scales each target's term and should average 1 over the data.
    """
    if targets.is_floating_point():
        return F.cross_entropy(logits, targets, weight)
    if logits.ndim == 4 and logits.shape[2:] != targets.shape[1:]:
        logits = F.interpolate(logits, targets.shape[1:], mode="bilinear")
    total = F.cross_entropy(logits, targets, weight, ignore_index=ignore, reduction="sum")
    return total / (targets != ignore).sum().clamp(min=1)
