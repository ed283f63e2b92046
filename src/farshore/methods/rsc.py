import math

import torch
from pydantic import Field
from torch import Tensor

from farshore.methods import Batch, Context, Method, register


@register
class RSC(Method):
    """Mutes the features that the classifier leans on most, so that it has to learn from the others too."""

    name = "rsc"
    when = "Any classification data in which a few dominant cues may not carry over to other domains."
    citation = "Huang et al. (2020), Self-Challenging Improves Cross-Domain Generalization"
    departures = (
        "This is DomainBed's form: it mutes coordinates of the pooled features, where the original also mutes "
        "positions of the last map. It waits until the head that predicts is being trained."
    )

    class Options(Method.Options):
        features: float = Field(1 / 3, ge=0, lt=1)
        """The share of a sample's features to mute: those with the largest gradient of its true class's logit."""
        samples: float = Field(1 / 3, ge=0, le=1)
        """The share of the batch to mute them in: the samples whose true class loses most probability by it."""

    def features(self, features: Tensor, batch: Batch, run: Context) -> Tensor:
        if not run.net.head.ready:
            return features
        probe, labels = features.detach().requires_grad_(), batch.labels[:, None]
        logits = run.net.head(probe)
        (gradient,) = torch.autograd.grad(logits.gather(1, labels).sum(), probe)
        muted = _largest(gradient, self.options.features)
        fall = logits.softmax(1) - run.net.head(probe.masked_fill(muted, 0)).softmax(1)
        challenged = _largest(fall.detach().gather(1, labels)[:, 0], self.options.samples)
        return features.masked_fill(muted & challenged[:, None], 0)


def _largest(values: Tensor, share: float) -> Tensor:
    """Marks that share of the last axis, rounded up."""
    places = values.topk(math.ceil(share * values.shape[-1] - 1e-9)).indices
    return torch.zeros_like(values, dtype=torch.bool).scatter_(-1, places, True)
