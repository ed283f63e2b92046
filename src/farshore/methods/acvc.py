import torch
from pydantic import Field
from torch import Tensor

from farshore.errors import UsageError
from farshore.methods import Batch, Context, Forward, Method, Needs, register
from farshore.methods._views import add_views, encoded_views
from farshore.models.backbone import Readout
from farshore.models.network import Encoded, Network
from farshore.nn.consistency import attention_consistency
from farshore.nn.corruptions import corrupt

_NO_MAPS = (
    "acvc compares class activation maps, and this backbone gives no features per position. "
    "Choose another --backbone, or train on the corruptions alone with --set acvc.attention=0."
)


@register
class ACVC(Method):
    """Also trains on a corrupted copy of each image, and asks the network to look at the same places in both."""

    name = "acvc"
    needs = Needs(traits=frozenset({"pixels", "one-label"}), tunes=("all",))
    when = "One labeled domain of images, and unseen ones that look very different, such as drawings after photos."
    citation = "Cugu et al. (2022), Attention Consistency on Visual Corruptions for Single-Source Domain Generalization"
    departures = (
        "All 22 corruptions have the authors' strengths, with lengths scaled from 224 px to the image. Frost is "
        "drawn, not cut from photographs; fog is summed octaves of noise, not diamond-square; water drops are "
        "shaded more simply; glass blur moves all pixels at once; zoom blur always averages 16 zooms. A "
        "transformer's maps come from its patch tokens, and a neck is applied at each position."
    )

    class Options(Method.Options):
        attention: float = Field(0.06, ge=0)
        """The weight of the attention loss; 0 trains on the corruptions alone, the paper's VC."""

    def edit(self, run: Context) -> None:
        if self.options.attention and type(run.net.backbone.readout).positions is Readout.positions:
            raise UsageError(_NO_MAPS)

    def view(self, batch: Batch, run: Context) -> Batch:
        add_views(batch, self.name, [corrupt(batch.x)])
        return batch

    def extra_loss(self, out: Forward, run: Context) -> Tensor:
        (corrupted,) = encoded_views(out, self.name)
        loss = run.net.head.loss(corrupted.features, run.criterion(out.batch))
        if not (self.options.attention and run.net.head.ready):
            return loss
        maps = torch.stack([_activation_maps(each, run.net) for each in (out.encoded, corrupted)])
        attention = attention_consistency(maps, out.batch.labels)
        run.log("attention", attention)
        return loss + self.options.attention * attention


def _activation_maps(encoded: Encoded, net: Network) -> Tensor:
    """Each class's logit at each position, (N, K, positions)."""
    positions = net.backbone.readout.positions(encoded.maps[-1])
    if positions is None:
        raise UsageError(_NO_MAPS)
    logits = net.head(net.neck(positions.flatten(2).mT.flatten(0, 1)))
    return logits.unflatten(0, (len(positions), -1)).mT
