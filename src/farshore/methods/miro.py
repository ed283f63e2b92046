import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.methods import Context, Forward, Method, Needs, register
from farshore.methods.base import Frozen
from farshore.models.backbone import Layout
from farshore.models.network import Network
from farshore.nn.tensors import token_mask

_FIRST_VARIANCE = 0.1
_LEAST_VARIANCE = 1e-5


@register
class MIRO(Method):
    """Keeps each block's output informative about what the pretrained backbone would have given."""

    name = "miro"
    needs = Needs(traits=frozenset({"one-label", "pretrained"}), tunes=("last", "all"), classes=False)
    when = "Tuning a strong pretrained backbone that plain training would make forget."
    citation = "Cha et al. (2022), Domain Generalization by Mutual-Information Regularization with Pre-trained Models"
    departures = "It acts on the blocks that train, whatever the architecture. BatchNorm is not frozen."
    lr_scale = 10.0

    class Options(Method.Options):
        weight: float = Field(0.1, ge=0)
        """Lambda, the weight of the regularizer; try 0.01 to 1."""

    def build(self, run: Context) -> None:
        backbone = run.net.backbone
        self.oracle = Frozen(run.net)
        for number in range(backbone.cut):
            self._pretrained.backbone.blocks[number] = nn.Identity()
        start = math.log(math.expm1(_FIRST_VARIANCE - _LEAST_VARIANCE))
        blocks = [backbone.block(number) for number in range(backbone.cut, len(backbone.blocks))]
        self.layouts = [block.layout for block in blocks]
        self.variances = nn.ParameterList(torch.full((block.width,), start) for block in blocks)

    @property
    def _pretrained(self) -> Network:
        assert isinstance(self.oracle.module, Network)
        return self.oracle.module

    def extra_loss(self, out: Forward, run: Context) -> Tensor | None:
        if not run.stage.train_backbone:  # With no error to explain, the variances would collapse.
            return None
        with torch.no_grad():
            targets = self._pretrained.backbone.maps(out.batch.x)
        blocks = zip(out.encoded.maps, targets, self.variances, self.layouts, strict=True)
        penalty = torch.stack([_negative_log_likelihood(*block) for block in blocks]).sum()
        run.log("miro", penalty)
        return self.options.weight * penalty


def _negative_log_likelihood(output: Tensor, target: Tensor, raw_variance: Tensor, layout: Layout) -> Tensor:
    """Of `target` under a Gaussian centred on `output`, with a variance per channel; averaged."""
    if layout == "tokens":
        real = token_mask(target)
        error = ((output[:, : target.shape[1]].float() - target).square() * real).sum((0, 1)) / real.sum().clamp(min=1)
    else:
        error = (output.float() - target).square().mean([0, *range(2, output.ndim)])
    variance = F.softplus(raw_variance) + _LEAST_VARIANCE
    return (error / variance + variance.log()).mean() / 2
