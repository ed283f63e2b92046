"""What the methods that average weights share."""

import torch

from farshore.methods.base import Weights


def snapshot(weights: Weights) -> Weights:
    return {name: value.detach().clone() for name, value in weights.items()}


def blend(average: Weights | None, weights: Weights, share: float) -> Weights:
    """Move `average` a share of the way to `weights`, in place and on their device; without one, copy them.

    Buffers such as BatchNorm's statistics are averaged too. Those that hold integers follow `weights`.
    """
    if not average:
        return snapshot(weights)
    floats = []
    for name, value in weights.items():
        if value.is_floating_point():
            average[name] = average[name].to(value.device)
            floats.append(name)
        else:
            average[name] = value.clone()
    torch._foreach_lerp_([average[name] for name in floats], [weights[name].detach() for name in floats], share)
    return average
