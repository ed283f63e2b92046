import math

import torch
from pydantic import Field
from torch import nn

from farshore.errors import UsageError
from farshore.methods import Batch, Context, Method, Needs, register
from farshore.methods._batchnorm import ADVICE, trained_norms
from farshore.nn.domain_norm import DomainNorm
from farshore.nn.portable import NotPortableError, describe
from farshore.nn.tensors import send


@register
class DSON(Method):
    """Gives each domain its own mix of batch and instance normalization, and averages their predictions."""

    name = "dson"
    needs = Needs(
        domains="several-labeled", traits=frozenset({"one-label", "batchnorm"}), tunes=("last", "all"), classes=False
    )
    when = "Several labeled domains that differ in style. Prediction costs one pass per domain."
    citation = "Seo et al. (2020), Learning to Optimize Domain Specific Normalization for Domain Generalization"
    departures = (
        "All domains share one forward pass, and every branch starts from the backbone's own statistics. A layer "
        "whose input has no positions takes its instance statistics over the channels."
    )

    class Options(Method.Options):
        mix: float = Field(0.5, gt=0, lt=1)
        """The share of batch statistics at the start; the rest are instance statistics."""

    def clash(self, other: Method) -> str | None:
        if other.needs.domains == "unlabeled":
            return "dson has no branch for unlabeled samples"
        if other.fills("edit") and other.fills("updates"):
            return "dson must know each sample's domain, and the objective makes passes that do not tell it"
        return None

    def edit(self, run: Context) -> None:
        if len(run.unlabeled) and any(method.needs.domains == "unlabeled-or-several" for method in run.methods):
            raise UsageError("dson has no branch for unlabeled samples. Leave out --unlabeled, or dson.")
        for path, norm in trained_norms(run, "dson replaces").items():
            run.net.replace(path, self._convert(norm, len(run.labeled.domains)))

    @torch.no_grad()
    def _convert(self, norm: nn.BatchNorm1d | nn.BatchNorm2d, domains: int) -> DomainNorm:
        # timm folds the activation into some of its BatchNorm layers.
        layer = DomainNorm(norm.num_features, domains, norm.eps, norm.momentum or 0.1, getattr(norm, "act", None))
        try:
            describe(layer)
        except NotPortableError as error:
            raise UsageError(f"dson cannot save this backbone's BatchNorm layers: {error}. {ADVICE}") from None
        for name in ("weight", "bias", "running_mean", "running_var"):
            if (value := getattr(norm, name)) is not None:
                getattr(layer, name).copy_(value)
        for mix in (layer.mean_mix, layer.var_mix):
            mix.fill_(math.log(self.options.mix / (1 - self.options.mix)))
        return layer

    def view(self, batch: Batch, run: Context) -> Batch:
        domain = send(batch.domain, run.device)
        for layer in run.net.branched():
            layer.branch = domain
        return batch

    def on_step_end(self, run: Context) -> None:
        for layer in run.net.branched():
            layer.branch = 0
