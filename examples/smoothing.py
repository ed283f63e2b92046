from pydantic import Field
from torch import Tensor

from farshore.methods import Context, Forward, Method, register


@register
class Smoothing(Method):
    """Pulls predictions towards the uniform distribution, as label smoothing does."""

    name = "smoothing"
    when = "Labels are noisy, or the model is too sure of itself."
    citation = "Szegedy et al. (2016), Rethinking the Inception Architecture for Computer Vision"

    class Options(Method.Options):
        weight: float = Field(0.1, ge=0)
        """How hard it pulls."""

    def extra_loss(self, out: Forward, run: Context) -> Tensor:
        logits = run.net.head(out.encoded.features)
        loss = -logits.log_softmax(1).mean()
        run.log("smoothing", loss)
        return self.options.weight * loss
