from collections.abc import Callable, Iterator

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from farshore.methods import Batch, Context, Update, register
from farshore.methods.gud import GUD, AscentOptions, takes_pixels
from farshore.nn.fictitious import WassersteinAutoencoder

_THUMBNAIL = 32


class _SupervisedLoss(nn.Module):
    """`Context.supervised` as a module, so that it can be called with other weights."""

    def __init__(self, run: Context) -> None:
        super().__init__()
        self.net, self.run = run.net, run

    def forward(self, batch: Batch) -> Tensor:
        return self.run.supervised(batch).loss


@register
class MADA(GUD):
    """Makes fictitious domains that an autoencoder finds unfamiliar, and learns updates that also help on them."""

    name = "m-ada"
    when = "As gud, for shifts that are larger. A step costs two passes and a second derivative."
    citation = "Qiao et al. (2020), Learning to Learn Single Domain Generalization"
    departures = (
        "The ascent and its bounds are those of gud. The relaxation is the paper's reconstruction error, not the "
        "code's distance between reconstructions, and is relative to the input's mean square, so beta is 10 and "
        "not 2000; that value is not tuned. The autoencoder has an MMD penalty in place of a discriminator and is "
        "fitted to the samples that a round starts from: 32 px thumbnails of images, or single tokens, points or "
        "positions of a map."
    )

    class Options(AscentOptions):
        rounds: int = Field(3, ge=1, le=100)
        """How often a fictitious domain is made."""
        steps: int = Field(25, ge=1)
        """Of the ascent."""
        beta: float = Field(10.0, ge=0)
        """The reward for a sample that the autoencoder reconstructs badly."""
        eta: float = Field(1e-4, ge=0)
        """The learning rate of the inner step; 0 is joint training on real and fictitious samples."""

    def relaxation(self, starts: Tensor, run: Context) -> Callable[[Tensor], Tensor]:
        sets = _as_sets(starts, run)
        autoencoder = WassersteinAutoencoder(sets.shape[2]).to(run.device)
        autoencoder.fit(sets)
        return lambda x: self.options.beta * autoencoder(_as_sets(x, run))

    def updates(self, run: Context) -> Iterator[Update]:
        loss_of, batch = _SupervisedLoss(run), run.labeled.draw()
        if "made" not in self.state:
            yield Update(loss_of(batch))
            return
        with sdpa_kernel(SDPBackend.MATH):  # The fused kernels have no second derivative.
            source = loss_of(batch)
        weights = {name: weight for name, weight in loss_of.named_parameters() if weight.requires_grad}
        gradients = torch.autograd.grad(source, list(weights.values()), create_graph=True, allow_unused=True)
        stepped = {
            name: weight - self.options.eta * gradient
            for (name, weight), gradient in zip(weights.items(), gradients, strict=True)
            if gradient is not None
        }
        fictitious = torch.func.functional_call(loss_of, stepped, (self.fictitious(run.batch_size, run),))
        run.log("fictitious", fictitious)
        yield Update((source + fictitious) / 2)


def _as_sets(x: Tensor, run: Context) -> Tensor:
    """Any input as (N, vectors, width)."""
    if takes_pixels(run):
        x = F.interpolate(x, min(_THUMBNAIL, *x.shape[2:]), mode="bilinear").flatten(1)
    if x.ndim == 2:
        return x[:, None]
    return x if x.ndim == 3 else x.flatten(2).mT
