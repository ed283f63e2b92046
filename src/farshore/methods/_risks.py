"""What the methods that compare the losses of several labeled domains share."""

from collections.abc import Callable
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from farshore.methods import Context, Forward, Method, Needs, Options, Stage
from farshore.nn.tensors import send

NEEDS = Needs(domains="several-labeled", traits=frozenset(), classes=False)


class PenaltyOptions(Options):
    warmup: float = Field(0.1, ge=0, lt=1)
    """The first share of training, in which the penalty's weight is at most 1. No checkpoint is kept from it."""


class PenaltyMethod(Method):
    """Adds a penalty to the mean of the domains' losses. Its options have a `weight` and a `warmup`."""

    needs = NEEDS

    def stages(self, stages: list[Stage], run: Context) -> list[Stage]:
        # Validation data shares the training domains' shortcuts, so it would prefer the weights of the warm-up.
        return [replace(stage, best_after=self.options.warmup) for stage in stages]

    def penalized(self, risk: Tensor, penalty: Tensor, out: Forward, run: Context) -> Tensor:
        """The whole loss is divided by a weight above 1, so that gradients do not jump when the warm-up ends."""
        weight = min(self.options.weight, 1.0) if run.progress < self.options.warmup else self.options.weight
        return (risk + weight * penalty + sum(out.extra_losses)) / max(weight, 1.0)


def domain_rows(out: Forward) -> list[Tensor]:
    """The batch's rows of each labeled domain, on the CPU. `Pool.draw` gives every domain at least two."""
    domain = out.batch.domain
    return list(domain.argsort(stable=True).split(domain.bincount().tolist()))


def loss_on(rows: Tensor, logits: Tensor, out: Forward, run: Context) -> Tensor:
    """The supervised loss of some rows of the batch, from the logits of all of them."""
    batch, rows = out.batch, send(rows, logits.device)
    part = replace(batch, y=batch.labels[rows], mix=batch.mix and (batch.mix[0][rows], batch.mix[1]))
    return run.criterion(part)(logits[rows])


def through_head(criterion: Callable[[Tensor], Tensor], out: Forward, run: Context) -> Tensor:
    """A function of logits in 32 bits, summed over the head's classifiers as its supervised loss is."""
    assert out.head_input is not None
    return run.net.head.loss(out.head_input, lambda logits: criterion(logits.float()))


def domain_risks(out: Forward, run: Context) -> Tensor:
    """Each labeled domain's supervised loss, (domains,)."""
    groups = domain_rows(out)
    return through_head(lambda logits: torch.stack([loss_on(rows, logits, out, run) for rows in groups]), out, run)
