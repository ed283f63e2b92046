"""Layers that change the style of a feature map in training: its statistics per sample and channel."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from farshore.nn.tensors import send, token_mask

Layout = Literal["channels", "tokens", "flat"]
_EPS = 1e-6


class StyleLayer(nn.Module):
    """Fires with chance `p` in each training call, on batches of more than one sample.

    `layout` is `channels` for (N, C, *positions), `tokens` for (N, L, C) with all-zero rows as padding, and
    `flat` for (N, D). A vector, or a map with one position, counts as one channel with D positions.
    """

    def __init__(self, p: float, layout: Layout = "channels") -> None:
        super().__init__()
        self.p, self.layout = p, layout
        self.fired = False

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or len(x) < 2 or torch.rand(()) >= self.p:
            return x
        self.fired = True
        values = x.float()
        if self.layout == "tokens":
            real = token_mask(x)
            result = self.restyle(values.mT, real.mT).mT * real
        else:
            maps = values.flatten(2) if math.prod(x.shape[2:]) > 1 else values.reshape(len(x), 1, -1)
            result = self.restyle(maps, None).reshape(x.shape)
        return result.to(x.dtype)

    def restyle(self, x: Tensor, real: Tensor | None) -> Tensor:
        """`x` is (N, C, P); `real`, (N, 1, P), marks the positions that count."""
        raise NotImplementedError


class PermutedAdaIN(StyleLayer):
    """Nuriel et al. (2021): each sample takes the statistics of another, which gets no gradient from it."""

    def restyle(self, x: Tensor, real: Tensor | None) -> Tensor:
        mean, std = _statistics(x, real, 1e-5)
        donor = _partners(x)
        return (x - mean) * (std.detach()[donor] / std) + mean.detach()[donor]


class MixedStyle(StyleLayer):
    """Zhou et al. (2021): a blend of a sample's statistics and another's, with no gradient through either."""

    def __init__(self, p: float, layout: Layout = "channels", alpha: float = 0.1) -> None:
        super().__init__(p, layout)
        self.alpha = alpha

    def shares(self, x: Tensor) -> Tensor:
        """1 - lambda: how much each sample takes from its partner, (N, 1, 1)."""
        shares = torch.distributions.Beta(self.alpha, self.alpha).sample((len(x), 1, 1))
        return send(shares, x.device)

    def restyle(self, x: Tensor, real: Tensor | None) -> Tensor:
        mean, std = _statistics(x.detach(), real)
        partner, share = _partners(x), self.shares(x)
        return (x - mean) * (std.lerp(std[partner], share) / std) + mean.lerp(mean[partner], share)


class UncertainStyle(StyleLayer):
    """Li et al. (2022): statistics drawn round a sample's own, with the spread that they have in the batch."""

    def restyle(self, x: Tensor, real: Tensor | None) -> Tensor:
        mean, std = _statistics(x, real)
        new_mean, new_std = (each + torch.randn_like(each) * (each.var(0) + _EPS).sqrt() for each in (mean, std))
        return (x - mean) * (new_std / std) + new_mean


class MixedDistribution(MixedStyle):
    """Zhang et al. (2022): each value moves towards the partner's value of equal rank in that channel."""

    def restyle(self, x: Tensor, real: Tensor | None) -> Tensor:
        partner, share = _partners(x), self.shares(x)
        ordered, order = (x if real is None else x.masked_fill(~real, math.inf)).sort(stable=True)
        theirs = ordered[partner]
        if real is not None:
            # Sequences differ in length, so ranks are matched as quantiles.
            lengths = real.sum(2, keepdim=True)
            quantiles = (torch.arange(x.shape[2], device=x.device) + 0.5) / lengths.clamp(min=1)
            ranks = (quantiles * lengths[partner]).long().minimum(lengths[partner] - 1).clamp(min=0)
            theirs = theirs.gather(2, ranks.expand_as(x)).nan_to_num(posinf=0)
        return x + share * (torch.zeros_like(theirs).scatter(2, order, theirs) - x.detach())


def _statistics(x: Tensor, real: Tensor | None, eps: float = _EPS) -> tuple[Tensor, Tensor]:
    """The mean and the standard deviation over positions, (N, C, 1) each."""

    def average(values: Tensor) -> Tensor:
        if real is None:
            return values.mean(2, keepdim=True)
        return (values * real).sum(2, keepdim=True) / real.sum(2, keepdim=True).clamp(min=1)

    mean = average(x)
    return mean, (average((x - mean).square()) + eps).sqrt()


def _partners(x: Tensor) -> Tensor:
    return send(torch.randperm(len(x)), x.device)
