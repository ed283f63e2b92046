import torch
from pydantic import Field
from torch import Tensor

from farshore.methods import Batch, Context, Method, Needs, register
from farshore.methods._views import VIEW
from farshore.nn.tensors import send


@register
class Mixup(Method):
    """Trains on blends of two samples, with their labels blended in the same proportion."""

    name = "mixup"
    needs = Needs(classes=False)
    when = "Any data with one label for each sample, where the model is overconfident or labels are few or noisy."
    citation = "Zhang et al. (2018), mixup: Beyond Empirical Risk Minimization"
    departures = (
        "Where a blend of inputs is no input (tokens, point clouds, a frozen backbone's cache), the features "
        "are blended in front of the head."
    )

    class Options(Method.Options):
        alpha: float = Field(0.2, gt=0)
        """A batch's proportion is drawn from Beta(alpha, alpha); larger values blend more."""

    def view(self, batch: Batch, run: Context) -> Batch:
        if _mixes_inputs(run):
            partner, share = self._pair(batch)
            batch.x = batch.x.lerp(batch.x[partner], share)
            batch.also |= {name: x.lerp(x[partner], share) for name, x in batch.also.items() if name.startswith(VIEW)}
        return batch

    def features(self, features: Tensor, batch: Batch, run: Context) -> Tensor:
        if _mixes_inputs(run):
            return features
        partner, share = self._pair(batch)
        return features.lerp(features[partner], share)

    def _pair(self, batch: Batch) -> tuple[Tensor, float]:
        """Draw partners and mix the targets. A row keeps the larger share, so its label and domain still fit it."""
        share = float(torch.distributions.Beta(self.options.alpha, self.options.alpha).sample())
        partner = send(torch.randperm(len(batch.x)), batch.x.device)
        batch.mix = batch.labels[partner], min(share, 1 - share)
        return partner, batch.mix[1]


def _mixes_inputs(run: Context) -> bool:
    return "mixable" in run.traits and run.net.backbone.tune == "all"
