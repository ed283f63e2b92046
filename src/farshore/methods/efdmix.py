from pydantic import Field

from farshore.methods import Context, Method, register
from farshore.methods._style import OTHER_DATA, StyleMethod, early_blocks
from farshore.nn.feature_statistics import MixedDistribution


@register
class EFDMix(StyleMethod):
    """Blends the whole distribution of each early feature map with another sample's, by matching sorted values."""

    name = "efdmix"
    when = "As mixstyle, where mean and spread capture too little of a style; sorting makes it slower."
    citation = (
        "Zhang et al. (2022), Exact Feature Distribution Matching for Arbitrary Style Transfer and "
        "Domain Generalization"
    )
    departures = (
        "Partners and places are those of mixstyle. Sequences of different lengths are matched by quantile. "
        f"{OTHER_DATA}"
    )

    class Options(Method.Options):
        p: float = Field(0.5, ge=0, le=1)
        """Each layer's chance of firing in a step."""
        alpha: float = Field(0.1, gt=0)
        """A sample's own share of the blend is drawn from Beta(alpha, alpha)."""

    def edit(self, run: Context) -> None:
        p, alpha = self.options.p, self.options.alpha
        self.insert(run, early_blocks(run), lambda layout: MixedDistribution(p, layout, alpha))
