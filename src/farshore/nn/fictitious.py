"""Fictitious samples: inputs moved to where a model finds them hard."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.nn.tensors import token_mask

_FIT_BATCH, _FIT_EPOCHS, _FIT_STEPS = 64, 20, 500


def ascend(x: Tensor, objective: Callable[[Tensor], Tensor], steps: int, size: float, unit: bool = False) -> Tensor:
    """Move each sample up its own `objective`, (N,).

    A step is `size` times as long as a typical sample. One that would lower the objective is not taken, and
    that sample's next is shorter. Padding stays zero; with `unit`, values stay in [0, 1].
    """
    shape = (-1,) + (1,) * (x.ndim - 1)
    movable = token_mask(x) if x.ndim == 3 else 1

    def probe(inputs: Tensor) -> tuple[Tensor, Tensor]:
        inputs = inputs.detach().requires_grad_()
        values = objective(inputs)
        (gradient,) = torch.autograd.grad(values.sum(), inputs)
        direction = F.normalize((gradient.nan_to_num(0, 0, 0) * movable).flatten(1), eps=1e-20)
        return values.detach().view(shape), direction.view(x.shape)

    x = x.detach().float()
    best, direction = probe(x)
    length = (size * x.norm() / math.sqrt(len(x))).expand_as(best)
    for _ in range(steps):
        trial = x + length * direction
        trial = trial.clamp(0, 1) if unit else trial
        value, onward = probe(trial)
        better = value > best
        x, best, direction = trial.where(better, x), value.where(better, best), onward.where(better, direction)
        length = length.where(better, length / 4)
    return x


class WassersteinAutoencoder(nn.Module):
    """Tolstikhin et al. (2018), in the MMD form, for samples that are sets of vectors: (N, M, width).

    All-zero vectors are padding. Errors are relative to the mean square of the data that it was fitted to.
    """

    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden, code = max(16, min(400, 2_000_000 // width)), max(1, min(20, width // 2))
        self.encoder = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, code))
        self.decoder = nn.Sequential(nn.Linear(code, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.register_buffer("scale", torch.ones(()))

    def forward(self, sets: Tensor) -> Tensor:
        """Each sample's reconstruction error, (N,)."""
        real, sets = token_mask(sets)[..., 0], sets / self.scale
        errors = (self.decoder(self.encoder(sets)) - sets).square().mean(2)
        return (errors * real).sum(1) / real.sum(1).clamp(min=1)

    def fit(self, sets: Tensor) -> None:
        """`sets` may stay on the CPU."""
        vectors, device = sets[token_mask(sets)[..., 0]], self.scale.device
        if not len(vectors):
            return
        self.scale.copy_(vectors.norm() / math.sqrt(vectors.numel()))
        optimizer = torch.optim.Adam(self.parameters(), lr=1e-3)
        with torch.enable_grad(), torch.autocast(device.type, enabled=False):
            for _ in range(min(_FIT_STEPS, _FIT_EPOCHS * math.ceil(len(sets) / _FIT_BATCH))):
                batch = vectors[torch.randint(len(vectors), (_FIT_BATCH,))].to(device) / self.scale
                codes = self.encoder(batch)
                optimizer.zero_grad()
                (F.mse_loss(self.decoder(codes), batch) + _discrepancy(codes, torch.randn_like(codes))).backward()
                optimizer.step()


def _discrepancy(codes: Tensor, prior: Tensor) -> Tensor:
    """The squared MMD under an inverse multiquadratic kernel."""
    reach = 2 * codes.shape[1]

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        return (reach / (reach + (a[:, None] - b).square().sum(2))).mean()

    return kernel(codes, codes) + kernel(prior, prior) - 2 * kernel(codes, prior)
