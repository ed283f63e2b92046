"""Moving tensors, and batching samples of any length. Padding is zero: a token id of 0, or a vector of zeros."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

Samples = Tensor | list[Tensor]
"""Stacked where all samples have one shape, otherwise a list."""


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to the device, on CUDA without waiting. MPS would read a temporary after it is freed, so there it waits."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def stack(samples: Samples) -> Tensor:
    """One batch, with each sample padded along its first axis to the longest."""
    return samples if isinstance(samples, Tensor) else pad_sequence(samples, batch_first=True)


def concat(batches: Sequence[Tensor]) -> Tensor:
    """Join batches, padding their second axis to the longest."""
    if len(batches) == 1:
        return batches[0]
    longest = max(batch.shape[1] for batch in batches)
    return torch.cat(
        [
            batch
            if batch.shape[1] == longest
            else F.pad(batch, (0, 0) * (batch.ndim - 2) + (0, longest - batch.shape[1]))
            for batch in batches
        ]
    )


def token_mask(tokens: Tensor) -> Tensor:
    """Which of (N, L, C) tokens are real, as (N, L, 1)."""
    return (tokens != 0).any(-1, keepdim=True)
