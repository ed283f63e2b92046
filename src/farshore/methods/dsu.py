from pydantic import Field

from farshore.methods import Context, Method, register
from farshore.methods._style import OTHER_DATA, StyleMethod
from farshore.nn.feature_statistics import UncertainStyle


@register
class DSU(StyleMethod):
    """Redraws the mean and spread of each feature map, as widely as they vary in the batch."""

    name = "dsu"
    when = "Domains differ in style, and unseen ones may lie outside the styles of the labeled data."
    citation = "Li et al. (2022), Uncertainty Modeling for Out-of-Distribution Generalization"
    departures = (
        "A layer follows every block; the authors have a sixth inside a ResNet's stem, after its convolution. "
        f"Under --tune last there are two, before and after the last block. {OTHER_DATA}"
    )

    class Options(Method.Options):
        p: float = Field(0.5, ge=0, le=1)
        """Each layer's chance of firing in a step."""

    def edit(self, run: Context) -> None:
        self.insert(run, run.net.backbone.sites(), lambda layout: UncertainStyle(self.options.p, layout))
