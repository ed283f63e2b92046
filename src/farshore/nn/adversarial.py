"""Gradient reversal (Ganin et al., 2016) and the small networks that sit behind it."""

import math
from typing import Any

import torch
from torch import Tensor, nn


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, coefficient: float) -> Tensor:
        ctx.coefficient = coefficient
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -ctx.coefficient * gradient, None


def reverse_gradient(x: Tensor, coefficient: float) -> Tensor:
    """The identity, whose gradient is multiplied by `-coefficient`."""
    return _Reverse.apply(x, coefficient)


def reversal_ramp(progress: float) -> float:
    """Rises from 0 to nearly 1, so that an untrained adversary does no harm."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """A network with one hidden layer."""
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
