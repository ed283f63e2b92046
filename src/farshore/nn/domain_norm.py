"""Seo et al. (2020), "Learning to Optimize Domain Specific Normalization for Domain Generalization"."""

import torch
from torch import Tensor, nn

from farshore.nn.layers import Branched


class DomainNorm(Branched):
    """Normalizes (N, C, *positions) by a learned mix of batch and instance statistics, with a branch per domain.

    The instance statistics of (N, C) are over its channels. If `branch` names fewer samples than there are, the
    rest are taken as further views of the same samples.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self, width: int, branches: int, eps: float = 1e-5, momentum: float = 0.1, activation: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.width, self.branches, self.eps, self.momentum = width, branches, eps, momentum
        self.activation = nn.Identity() if activation is None else activation
        self.weight = nn.Parameter(torch.ones(branches, width))
        self.bias = nn.Parameter(torch.zeros(branches, width))
        self.mean_mix = nn.Parameter(torch.zeros(branches))
        """The logit of the batch mean's share; `var_mix` likewise."""
        self.var_mix = nn.Parameter(torch.zeros(branches))
        self.register_buffer("running_mean", torch.zeros(branches, width))
        self.register_buffer("running_var", torch.ones(branches, width))

    def forward(self, x: Tensor) -> Tensor:
        branch = self.branch
        if isinstance(branch, Tensor):
            branch = branch[torch.arange(len(x), device=x.device) % len(branch)]
        flat = x.ndim == 2
        positions = [1] if flat else list(range(2, x.ndim))
        own_var, own_mean = torch.var_mean(x.float(), positions, correction=0, keepdim=flat)
        means, variances = self.running_mean, self.running_var
        if self.training:
            per_channel = (x.float(), torch.zeros_like(own_var)) if flat else (own_mean, own_var)
            means, variances = self._batch_statistics(*per_channel, branch, x[0, 0].numel())
        mean = own_mean + self.mean_mix[:, None][branch].sigmoid() * (means[branch] - own_mean)
        var = own_var + self.var_mix[:, None][branch].sigmoid() * (variances[branch] - own_var)
        scale = self.weight[branch] * (var + self.eps).rsqrt()
        shift = self.bias[branch] - mean * scale
        across = (..., *[None] * (x.ndim - 2))
        return self.activation((x * scale[across] + shift[across]).to(x.dtype))

    def _batch_statistics(self, mean: Tensor, var: Tensor, branch: int | Tensor, size: int) -> tuple[Tensor, Tensor]:
        """Each branch's statistics, (branches, C), from those of samples with `size` positions.

        A branch with fewer than two values in the batch keeps its running statistics, and uses them.
        """
        member = (torch.arange(self.branches, device=mean.device)[:, None] == branch).expand(-1, len(mean))[..., None]
        count = member.sum(1)
        share = member / count.clamp(min=1)[:, None]
        means = (share * mean).sum(1)
        variances = (share * (var + (mean - means[:, None]).square())).sum(1)
        values = count * size
        enough = values > 1
        with torch.no_grad():
            rate = self.momentum * enough
            self.running_mean.add_(rate * (means - self.running_mean))
            self.running_var.add_(rate * (variances * values / (values - 1).clamp(min=1) - self.running_var))
        return means.where(enough, self.running_mean), variances.where(enough, self.running_var)
