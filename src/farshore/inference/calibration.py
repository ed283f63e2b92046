"""Temperature scaling (Guo et al., 2017), fitted on validation data."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """The temperature with the least cross-entropy on (N, K) logits.

    Targets are smoothed by 1 / (N + 2), as Platt does, so that a small validation set without an error does not
    make every confidence 1.
    """
    logits = logits.double()
    smoothing = 1 / (len(targets) + 2)
    wanted = F.one_hot(targets, logits.shape[1]) * (1 - smoothing) + smoothing / logits.shape[1]
    goal = (wanted * logits).sum()
    low, high = math.log(1e-4), math.log(1e2)
    for _ in range(30):  # The loss is convex in 1 / T, and is least where the expected logit equals the wanted one.
        middle = (low + high) / 2
        too_sharp = (torch.softmax(logits / math.exp(middle), 1) * logits).sum() > goal
        low, high = (middle, high) if too_sharp else (low, middle)
    return math.exp((low + high) / 2)
