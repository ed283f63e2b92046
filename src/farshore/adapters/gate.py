"""Tells a site's samples from those of the domains that a model already serves."""

from collections.abc import Sequence

import torch
from torch import Tensor

from farshore.adapters.summary import FeatureSummary, capped

_SAMPLES, _PENALTY = 300, 0.1
_MISS_COST = 4
"""The gate would rather take this many other samples for the site's than miss one of the site's."""


def fit_gate(x: Tensor, domains: Sequence[FeatureSummary]) -> tuple[Tensor, Tensor]:
    """The weights (D,) and the bias of a logit: ridge regression to 1 for `x` and to 0 for the domains.

    Where the two cannot be told apart, it is open for all samples.
    """
    site = capped(x[-_SAMPLES:])
    others = torch.cat([domain.simulate(_SAMPLES // len(domains))[0] for domain in domains])
    mean, is_site = (site.mean(0) + others.mean(0)) / 2, torch.arange(len(site) + len(others)) < len(site)
    centred, signs = torch.cat([site, others]) - mean, is_site.double() - 0.5
    kernel, noise = (centred @ centred.T).double(), torch.where(is_site, len(site), len(others))
    inverse = torch.linalg.inv(
        kernel + torch.diag(noise * _PENALTY * kernel.diagonal().mean() / len(x.T) ** 0.5 + 1e-9)
    )
    dual = inverse @ signs
    left_out = (signs - dual / inverse.diagonal()).float()
    new, old = left_out[is_site], left_out[~is_site]
    blur = (old.std() + new.std()) / 4 + 1e-3
    cuts = torch.linspace(float(left_out.min() - 6 * blur), float(new.max()), 100)[:, None]
    missed, taken = torch.special.ndtr((cuts - new) / blur).mean(1), torch.special.ndtr((old - cuts) / blur).mean(1)
    cut, weight = cuts[(_MISS_COST * missed + taken).argmin(), 0], dual.float() @ centred
    return 3 / blur * weight, -3 / blur * (cut + weight @ mean)
