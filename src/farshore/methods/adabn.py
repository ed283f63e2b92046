import math

import torch
from pydantic import Field

from farshore.methods import Context, Method, Needs, register
from farshore.methods._batchnorm import trained_norms
from farshore.nn.batch_statistics import new_statistics
from farshore.nn.tensors import concat


@register
class AdaBN(Method):
    """After each stage, BatchNorm's statistics are measured again on all domains, labeled or not, in equal shares."""

    name = "adabn"
    needs = Needs(
        domains="unlabeled", traits=frozenset({"one-label", "batchnorm"}), tunes=("last", "all"), classes=False
    )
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
        self._norms = list(trained_norms(run, "adabn updates").values())

    @torch.no_grad()
    def on_stage_end(self, run: Context) -> None:
        pools, batches = [*run.labeled.domains, *run.unlabeled.domains], self.options.batches
        share = math.ceil(run.batch_size / len(pools))
        # The rows are evenly spaced, not random, so that an unchanged backbone gets the same statistics again.
        places = torch.arange(share * batches).view(share, batches).T
        with run.evaluating(), new_statistics(self._norms):
            for place in places:
                inputs = [pool.fetch(place * len(pool) // places.numel(), augment=False).x for pool in pools]
                run.net.backbone(concat(inputs))
