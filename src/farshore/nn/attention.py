"""Attention for frozen transformers in bfloat16 on a CPU, where PyTorch's fused kernel is slow."""

from collections.abc import Sequence

import torch
from torch import Tensor

_FEW_TOKENS = 600
"""Up to here, one sample's attention weights about fit in the processor's cache."""


def plain_is_faster(queries: Tensor) -> bool:
    frozen = queries.is_cpu and queries.dtype == torch.bfloat16 and not queries.requires_grad
    return frozen and queries.shape[2] <= _FEW_TOKENS


def plain_attention(queries: Tensor, keys: Tensor, values: Tensor, lengths: Sequence[int] | None = None) -> Tensor:
    """From (N, heads, L, D) to (N, L, heads, D), a sample at a time. Tokens past a sample's length are left at 0."""
    queries = queries * queries.shape[3] ** -0.5
    results = values.new_zeros(values.transpose(1, 2).shape)
    for row, length in enumerate(lengths or [keys.shape[2]] * len(keys)):
        q, k, v = (each[row, :, :length] for each in (queries, keys, values))
        results[row, :length] = ((q @ k.mT).softmax(2) @ v).transpose(0, 1)
    return results
