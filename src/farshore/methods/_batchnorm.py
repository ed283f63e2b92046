"""What the methods that act on BatchNorm layers share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from farshore.errors import UsageError
from farshore.methods import Context
from farshore.methods.context import Pool
from farshore.nn.batch_statistics import new_statistics

ADVICE = "Choose a --backbone such as resnet18.a1_in1k."
_STATISTICS_BATCHES = 16
Norms = dict[str, nn.BatchNorm1d | nn.BatchNorm2d]


def trained_norms(run: Context, action: str) -> Norms:
    """The BatchNorm layers that train, by their path in the network. `action` begins the error if there are none."""
    if not (norms := _norms(run)):
        raise UsageError(f"{action} BatchNorm layers, and the blocks that train have none. {ADVICE}")
    return norms


@contextmanager
def statistics_of(pool: Pool, run: Context) -> Iterator[None]:
    """For a while, the BatchNorm layers that train hold the statistics of this pool's samples."""
    norms = list(_norms(run).values())
    saved = [(buffer, buffer.clone()) for norm in norms for buffer in norm.buffers()]
    size = min(run.batch_size, len(pool))
    batches = min(len(pool) // size, _STATISTICS_BATCHES) if norms and size > 1 else 0
    with run.evaluating(), torch.no_grad(), new_statistics(norms):
        for rows in torch.randperm(len(pool))[: batches * size].view(batches, size):
            run.net.backbone(pool.fetch(rows, augment=False).x)
    yield
    for buffer, value in saved:
        buffer.copy_(value)


def _norms(run: Context) -> Norms:
    frozen = set(run.net.backbone.frozen().modules())
    return {
        path: module
        for path, module in run.net.backbone.named_modules(prefix="backbone")
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) and module not in frozen
    }
