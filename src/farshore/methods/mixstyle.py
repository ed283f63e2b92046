from pydantic import Field

from farshore.methods import Context, Method, register
from farshore.methods._style import OTHER_DATA, StyleMethod, early_blocks
from farshore.nn.feature_statistics import MixedStyle


@register
class MixStyle(StyleMethod):
    """Blends the mean and spread of each sample's early feature maps with another sample's."""

    name = "mixstyle"
    when = (
        "Domains differ in style, such as colour, texture or lighting, and the labeled data has some variety of it. "
        "Not for small images: at 64 px a ResNet's third stage has 16 positions, and mixing them lost to erm."
    )
    citation = "Zhou et al. (2021), Domain Generalization with MixStyle"
    departures = (
        "Partners are drawn at random, whatever their domain. The layers follow stages 1 to 3, as on PACS, or "
        f"every block but the last of a shallow backbone; under --tune last there is only one. {OTHER_DATA}"
    )

    class Options(Method.Options):
        p: float = Field(0.5, ge=0, le=1)
        """Each layer's chance of firing in a step."""
        alpha: float = Field(0.1, gt=0)
        """A sample's own share of the blend is drawn from Beta(alpha, alpha)."""

    def edit(self, run: Context) -> None:
        self.insert(run, early_blocks(run), lambda layout: MixedStyle(self.options.p, layout, self.options.alpha))
