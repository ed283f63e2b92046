from collections.abc import Iterator

from pydantic import Field
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from farshore.methods import Context, Method, register
from farshore.methods._style import OTHER_DATA, StyleMethod
from farshore.nn.feature_statistics import PermutedAdaIN
from farshore.nn.layers import Branched


@register
class PAdaIN(StyleMethod):
    """Now and then, swaps the mean and spread of a layer's feature maps between the samples of a batch."""

    name = "padain"
    when = "A convolutional network leans on texture and global appearance rather than shape, and the run is long."
    citation = (
        "Nuriel et al. (2021), Permuted AdaIN: Reducing the Bias Towards Global Statistics in Image Classification"
    )
    departures = (
        "The layers stand before each BatchNorm that trains, and so after the convolutions of a ResNet; a "
        f"backbone without BatchNorm gets one after each block. {OTHER_DATA}"
    )

    class Options(Method.Options):
        p: float = Field(0.01, ge=0, le=1)
        """Each layer's chance of firing in a step."""

    def build(self, run: Context) -> None:
        """After every method's `edit`, which may replace the normalization layers."""
        for norm in list(_batch_norms(run.net.backbone)):
            self.layers.append(PermutedAdaIN(self.options.p))
            run.net.insert_before(norm, self.layers[-1])
        if not self.layers:
            self.insert(run, run.net.backbone.sites(), lambda layout: PermutedAdaIN(self.options.p, layout))


def _batch_norms(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if not isinstance(child, _BatchNorm | Branched):
            yield from _batch_norms(child)
        elif any(parameter.requires_grad for parameter in child.parameters()):
            yield child
