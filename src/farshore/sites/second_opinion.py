"""What a linear model of a domain's summary makes of other samples."""

from collections.abc import Callable

import torch
from torch import Tensor

from farshore.adapters.summary import FeatureSummary

_PENALTY, _ROUNDS = 0.5, 5


def linear_model(summary: FeatureSummary, balanced: bool) -> Callable[[Tensor], Tensor]:
    """Ridge regression from joined features to the summary's labels. If `balanced`, each class weighs the same."""
    shares = summary.shares
    if balanced:
        shares = shares / (summary.labels @ (shares @ summary.labels)).clamp(min=1e-9)
        shares = shares / shares.sum()
    mean, offset, roots = shares @ summary.centres, shares @ summary.labels, shares[:, None].sqrt()
    rows = torch.cat([(summary.centres - mean) * roots, (summary.axes * summary.variances.sqrt()).T]).double()
    values = torch.cat([(summary.labels - offset) * roots, torch.zeros(len(summary.variances), len(offset))]).double()
    scaled = rows / (summary.rest + _PENALTY * summary.variance.mean() + 1e-12)
    weight = (scaled.T @ torch.linalg.solve(scaled @ rows.T + torch.eye(len(rows)), values)).float()
    return lambda x: (x - mean) @ weight + offset


def common_move(summary: FeatureSummary, x: Tensor) -> Tensor:
    """(D,): how far all samples lie from their nearest clusters. Another mix of the clusters is no such move."""
    move = torch.zeros(x.shape[1])
    for _ in range(_ROUNDS):
        move = (x - summary.centres[summary.nearest(x - move)]).mean(0)
    return move
