"""Losses that ask for the same answer on several views of a sample."""

import math

import torch
from torch import Tensor


def jensen_shannon(logits: Tensor) -> Tensor:
    """The mean KL divergence of each view's softmax from their mean. `logits` are (views, N, K, *positions)."""
    each = logits.float().log_softmax(2)
    mixture = each.logsumexp(0) - math.log(len(each))
    return (each.exp() * (each - mixture)).sum(2).mean()


def attention_consistency(maps: Tensor, labels: Tensor, negatives: int = 3) -> Tensor:
    """Cugu et al. (2022), on class activation maps (views, N, K, positions) whose first view is the clean one.

    The true class should look at the same places in every view, and the likeliest wrong classes nowhere.
    """
    maps, rows = maps.float(), torch.arange(len(labels), device=maps.device)
    scores = maps[0].detach().mean(2).scatter(1, labels[:, None], -math.inf)
    wrong = scores.topk(min(negatives, maps.shape[2] - 1)).indices
    flatness = -maps[:, rows[:, None], wrong].log_softmax(3).mean(3).sum(2).mean()
    return jensen_shannon(maps[:, rows, labels]) + flatness
