from pydantic import Field
from torch import Tensor

from farshore.methods import Batch, Context, Forward, Method, Needs, register
from farshore.methods._views import add_views, disagreement
from farshore.nn.image_ops import augmix


@register
class AugMix(Method):
    """Asks for the same prediction on an image and on two blends of randomly augmented copies of it."""

    name = "augmix"
    needs = Needs(traits=frozenset({"pixels", "one-label"}), tunes=("all",))
    when = "Images will meet noise, blur or other damage, and three passes a step are affordable."
    citation = "Hendrycks et al. (2020), AugMix: A Simple Data Processing Method to Improve Robustness and Uncertainty"
    departures = "The two views start from the batch's own crop and flip."

    class Options(Method.Options):
        consistency: float = Field(12.0, gt=0)
        """The weight of the Jensen-Shannon divergence between the three predictions."""
        severity: float = Field(3.0, ge=0.1, lt=10)
        """The greatest strength of an operation, out of 10."""
        width: int = Field(3, ge=1, le=16)
        """The chains of operations in a blend."""

    def view(self, batch: Batch, run: Context) -> Batch:
        if run.net.head.ready:
            add_views(batch, self.name, (augmix(batch.x, self.options.severity, self.options.width) for _ in range(2)))
        return batch

    def extra_loss(self, out: Forward, run: Context) -> Tensor | None:
        divergence = disagreement(out, self.name, run)
        return None if divergence is None else self.options.consistency * divergence
