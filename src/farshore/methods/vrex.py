from collections.abc import Iterator

from pydantic import Field

from farshore.methods import Context, Update, register
from farshore.methods._risks import PenaltyMethod, PenaltyOptions, domain_risks


@register
class VREx(PenaltyMethod):
    """Penalizes the variance of the labeled domains' losses, so that the model does equally well on all of them."""

    name = "vrex"
    when = (
        "Several labeled domains whose labels are about equally noisy, and a shortcut that varies between them. "
        "In a run of a hundred steps the default weight keeps the network from fitting the labels, so lower it there."
    )
    citation = "Krueger et al. (2021), Out-of-Distribution Generalization via Risk Extrapolation"
    departures = (
        "The penalty and its default weight are DomainBed's. The warm-up is a share of training, and after it the "
        "loss is divided by the weight, where DomainBed resets the optimizer."
    )

    class Options(PenaltyOptions):
        weight: float = Field(10.0, ge=0)
        """The weight of the variance."""

    def updates(self, run: Context) -> Iterator[Update]:
        out = run.supervised(run.labeled.draw())
        risks = domain_risks(out, run)
        variance = risks.var(correction=0)
        run.log("risk variance", variance)
        yield Update(self.penalized(risks.mean(), variance, out, run))
