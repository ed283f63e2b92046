from pydantic import Field
from torch import Tensor

from farshore.methods import Batch, Context, Forward, Method, Needs, register
from farshore.methods._alignment import by_domain, with_unlabeled
from farshore.nn.divergence import coral


@register
class CORAL(Method):
    """Matches the mean and the covariance of the features across domains."""

    name = "coral"
    needs = Needs(domains="unlabeled-or-several", classes=False)
    when = "Several labeled domains, or unlabeled ones; a cheap and steady first choice among alignment methods."
    citation = "Sun and Saenko (2016), Deep CORAL: Correlation Alignment for Deep Domain Adaptation"
    departures = (
        "This is DomainBed's form, which matches means too and averages over pairs of domains. The unlabeled "
        "domains are pooled as one more domain."
    )

    class Options(Method.Options):
        weight: float = Field(1.0, ge=0)
        """The weight of the alignment loss."""

    def view(self, batch: Batch, run: Context) -> Batch:
        return with_unlabeled(batch, run)

    def extra_loss(self, out: Forward, run: Context) -> Tensor | None:
        groups = list(by_domain(out).values())
        if len(groups) < 2:
            return None
        gap = coral(groups)
        run.log("coral", gap)
        return self.options.weight * gap
