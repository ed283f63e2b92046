import math

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore.methods import Batch, Context, Forward, Method, Needs, register
from farshore.methods._views import add_views, disagreement
from farshore.nn.tensors import send


@register
class RandConv(Method):
    """Passes each batch through a fresh random filter, which changes colour and texture and keeps shapes."""

    name = "randconv"
    needs = Needs(traits=frozenset({"pixels"}), tunes=("all",))
    when = (
        "Shape decides the class, and colour and texture change between domains. It slows the fit to the labels: "
        "after a hundred steps it was far behind erm."
    )
    citation = "Xu et al. (2021), Robust and Generalizable Visual Representation Learning via Random Convolutions"
    departures = (
        "The filter acts on the image less mid-grey, not on the normalized image. As in the authors' code, the "
        "consistency loss is the mean of the three divergences, where the paper has their sum."
    )

    class Options(Method.Options):
        p: float = Field(1.0, gt=0, le=1)
        """The chance that a batch is filtered; the paper uses 0.5 without `mix`."""
        mix: bool = True
        """Blend the filtered image with the original, in a uniformly drawn proportion."""
        consistency: float = Field(10.0, ge=0)
        """The weight of the divergence between three views' predictions; 0 saves two passes a step."""

    def view(self, batch: Batch, run: Context) -> Batch:
        if self.options.consistency and run.net.head.ready:
            add_views(batch, self.name, (self.filtered(batch.x) for _ in range(2)))
        batch.x = self.filtered(batch.x)
        return batch

    def extra_loss(self, out: Forward, run: Context) -> Tensor | None:
        divergence = disagreement(out, self.name, run)
        return None if divergence is None else self.options.consistency * divergence

    def filtered(self, x: Tensor) -> Tensor:
        if torch.rand(()) >= self.options.p:
            return x
        size = 2 * int(torch.randint(4, ())) + 1
        weight = send(torch.randn(3, 3, size, size) / math.sqrt(3 * size**2), x.device)
        result = F.conv2d(x - 0.5, weight, padding=size // 2).to(x.dtype) + 0.5
        return x.lerp(result, float(torch.rand(()))) if self.options.mix else result
