"""How another device or wearer changes a recording. Each function maps a marked batch (N, T, C + 1) to another."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.models.temporal import joined, mean, split

Draw = Callable[..., Tensor]
"""From a shape to standard normal values, (N, *shape)."""


def independent(batch: Tensor) -> Draw:
    """Draws from torch's global generator."""
    return lambda *shape: torch.randn(len(batch), *shape, device=batch.device)


def gain(batch: Tensor, draw: Draw, size: float) -> Tensor:
    """Scales the movement about each channel's mean. The log of the factor has a common part and one by channel."""
    values, mask = split(batch)
    level = mean(values, mask)[..., None]
    return joined(level + (values - level) * (size * (draw(1, 1) + draw(values.shape[1], 1))).exp(), mask)


def offset(batch: Tensor, draw: Draw, size: float | Tensor) -> Tensor:
    values, mask = split(batch)
    return joined(values + size * draw(values.shape[1], 1), mask)


def noise(batch: Tensor, draw: Draw, share: float) -> Tensor:
    """White noise, as a share of each channel's standard deviation in that recording."""
    values, mask = split(batch)
    spread = mean((values - mean(values, mask)[..., None]).square(), mask).sqrt()[..., None]
    return joined(values + share * spread * draw(*values.shape[1:]), mask)


def rotation(batch: Tensor, draw: Draw, degrees: float, vectors: Sequence[Sequence[int]]) -> Tensor:
    """Turns all three-axis sensors together, by an angle whose root mean square is `degrees`."""
    if not vectors:
        return batch
    half = draw(3) * math.radians(degrees) / 3**0.5 / 2
    angle = half.norm(dim=1, keepdim=True)
    # A unit quaternion (w, u) takes v to v + 2 u x (u x v + w v).
    w, u = angle.cos()[:, None], (half * torch.sinc(angle / math.pi))[:, None]
    turned = batch.clone()
    for vector in vectors:
        v = batch[:, :, list(vector)]
        turned[:, :, list(vector)] = v + 2 * torch.linalg.cross(u, torch.linalg.cross(u, v) + w * v)
    return turned


def time_warp(batch: Tensor, draw: Draw, size: float) -> Tensor:
    """Plays each recording at a smoothly changing speed. It keeps its length, and runs backwards past its ends."""
    values, mask = split(batch)
    speed = (size * (draw(1, 1) + F.interpolate(draw(1, 4), values.shape[2], mode="linear"))).exp()
    last = (mask.sum(2, keepdim=True) - 1).clamp(min=0)
    time = speed.cumsum(2) - speed
    time = time + (last - time.gather(2, last.long())) / 2
    time = (last - (time.abs() % (2 * last).clamp(min=1) - last).abs()).clamp(min=0)
    before, after = (values.gather(2, rows.long().expand_as(values)) for rows in (time.floor(), time.ceil()))
    return joined(torch.lerp(before, after, time.frac()), mask)


def shake(batch: Tensor, vectors: Sequence[Sequence[int]], strength: float) -> Tensor:
    """All of the above, for channels of unit variance. Training uses a strength of 1."""
    draw = independent(batch)
    batch = rotation(time_warp(batch, draw, 0.1 * strength), draw, 15 * strength, vectors)
    return offset(noise(gain(batch, draw, 0.25 * strength), draw, 0.05 * strength), draw, 0.05 * strength)
