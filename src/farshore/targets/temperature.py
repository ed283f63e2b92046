"""Temperature scaling (Guo et al., 2017)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def fit_temperature(logits: Tensor, truth: Tensor, activation: Callable[[Tensor], Tensor]) -> float:
    """The temperature with the least cross-entropy of `activation(logits)`, (N, K), against a `truth` of 0 and 1.

    The truth is smoothed by 1 / (N + 2), as Platt does, so that a small validation set without an error does not
    make every confidence 1.
    """
    logits = logits.double()
    smoothing = 1 / (len(truth) + 2)
    goal = ((truth.double() * (1 - smoothing) + smoothing * activation(0 * logits[:1])) * logits).sum()
    low, high = math.log(1e-4), math.log(1e2)
    for _ in range(30):  # The loss is convex in 1 / T, and is least where the expected logit equals the wanted one.
        middle = (low + high) / 2
        too_sharp = (activation(logits / math.exp(middle)) * logits).sum() > goal
        low, high = (middle, high) if too_sharp else (low, middle)
    return math.exp((low + high) / 2)
