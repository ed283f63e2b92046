from pydantic import Field
from torch import Tensor

from farshore.methods import Batch, Context, Forward, Method, Needs, register
from farshore.methods._alignment import with_unlabeled
from farshore.nn.divergence import mmd


@register
class DAN(Method):
    """Draws labeled and unlabeled features together by their maximum mean discrepancy."""

    name = "dan"
    needs = Needs(domains="unlabeled", classes=False)
    when = "Unlabeled domains with a similar mix of classes, and no wish to train an adversary."
    citation = "Long et al. (2015), Learning Transferable Features with Deep Adaptation Networks"
    departures = (
        "The unlabeled domains are pooled as the target. One layer is aligned, the head's input, by the quadratic "
        "estimate over five equally weighted Gaussian kernels; the paper aligns three and learns the weights."
    )

    class Options(Method.Options):
        weight: float = Field(1.0, ge=0)
        """The weight of the discrepancy."""

    def view(self, batch: Batch, run: Context) -> Batch:
        return with_unlabeled(batch, run)

    def extra_loss(self, out: Forward, run: Context) -> Tensor:
        discrepancy = mmd([out.encoded.features, out.also["unlabeled"].features])
        run.log("mmd", discrepancy)
        return self.options.weight * discrepancy
