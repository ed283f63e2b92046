"""What the methods that average weights share."""

import torch

from farshore.methods.base import Weights


def snapshot(weights: Weights) -> Weights:
    return {name: value.detach().clone() for name, value in weights.items()}


def match_layout(weights: Weights, live: Weights) -> Weights:
    """`weights` on the device and in the memory layout of `live`. A checkpoint loses both."""
    return {
        name: value
        if (value.device, value.stride()) == (live[name].device, live[name].stride())
        else torch.empty_like(live[name]).copy_(value)
        for name, value in weights.items()
    }


def blend(average: Weights | None, weights: Weights, share: float) -> Weights:
    """`average`, which may be overwritten, moved a share of the way to `weights`; without one, a copy of them.

    Buffers such as BatchNorm's statistics are averaged too. Those that hold integers follow `weights`.
    """
    if not average:
        return snapshot(weights)
    average = match_layout(average, weights)
    floats = [name for name, value in weights.items() if value.is_floating_point()]
    torch._foreach_lerp_([average[name] for name in floats], [weights[name] for name in floats], share)
    return average | {name: value.clone() for name, value in weights.items() if not value.is_floating_point()}
