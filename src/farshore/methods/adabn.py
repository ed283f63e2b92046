import math

import torch
from pydantic import Field
from torch import nn

from farshore.errors import UsageError
from farshore.methods import Context, Method, Needs, register
from farshore.nn.tensors import concat


@register
class AdaBN(Method):
    """After each stage, BatchNorm's statistics are measured again on all domains, labeled or not, in equal shares."""

    name = "adabn"
    needs = Needs(domains="unlabeled", traits=frozenset({"one-label", "batchnorm"}), tunes=("last", "all"))
    when = "Unlabeled domains and a backbone with BatchNorm, alone or on top of another method. It takes seconds."
    citation = "Li et al. (2016), Revisiting Batch Normalization for Practical Domain Adaptation"
    departures = (
        "The paper measures the statistics on the test domain, as `--adapt adabn` does for a trained run. Here the "
        "training domains stand in for it."
    )

    class Options(Method.Options):
        batches: int = Field(16, ge=1, le=10_000)
        """How many batches the statistics are averaged over."""

    def build(self, run: Context) -> None:
        if not _norms(run):
            raise UsageError(
                "adabn updates BatchNorm layers, and the blocks that train have none. "
                "Choose a --backbone such as resnet18.a1_in1k."
            )

    @torch.no_grad()
    def on_stage_end(self, run: Context) -> None:
        pools, batches = [*run.labeled.domains, *run.unlabeled.domains], self.options.batches
        share = math.ceil(run.batch_size / len(pools))
        # Evenly spaced rows: a stage that leaves the backbone alone ends with the statistics that it began with.
        places = torch.arange(share * batches).view(share, batches).T
        momenta = {norm: norm.momentum for norm in _norms(run)}
        with run.evaluating():
            for number, place in enumerate(places, 1):
                for norm in momenta:
                    norm.train().momentum = 1 / number
                inputs = [pool.fetch(place * len(pool) // places.numel(), augment=False).x for pool in pools]
                run.net.backbone(concat(inputs))
            for norm, momentum in momenta.items():
                norm.eval().momentum = momentum


def _norms(run: Context) -> list[nn.BatchNorm1d | nn.BatchNorm2d]:
    frozen = set(run.net.backbone.frozen().modules())
    kinds = nn.BatchNorm1d, nn.BatchNorm2d
    return [each for each in run.net.backbone.modules() if isinstance(each, kinds) and each not in frozen]
