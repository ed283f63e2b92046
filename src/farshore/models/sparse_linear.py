"""A linear layer that trains faster on a CPU when nearly all of its inputs are zero, as word counts are."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_FEWEST_INPUTS = 1000
_MOST_DENSITY = 0.05


class _Product(torch.autograd.Function):
    """`sparse @ dense`. Unlike `embedding_bag` alone it has a second derivative, which meta-learning needs."""

    @staticmethod
    def forward(ctx: Any, sparse: Tensor, dense: Tensor) -> Tensor:
        ctx.save_for_backward(sparse)
        rows, columns = sparse.nonzero().T.contiguous()
        starts = torch.searchsorted(rows, torch.arange(len(sparse)))
        return F.embedding_bag(columns, dense.detach(), starts, mode="sum", per_sample_weights=sparse[rows, columns])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _Product.apply(ctx.saved_tensors[0].T, gradient.contiguous())


class SparseLinear(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight.data = self.weight.data.T.contiguous().T  # Each input's weights lie together in memory.

    def forward(self, x: Tensor) -> Tensor:
        wide = self.training and x.is_cpu and not x.requires_grad and self.in_features >= _FEWEST_INPUTS
        if wide and x.count_nonzero() <= _MOST_DENSITY * x.numel():
            return _Product.apply(x, self.weight.T) + self.bias
        return super().forward(x)
