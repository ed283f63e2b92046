from collections.abc import Iterator

import torch
from pydantic import Field
from torch import Tensor

from farshore.methods import Context, Method, Update, register
from farshore.methods._risks import NEEDS, domain_risks


@register
class GroupDRO(Method):
    """Shifts the weight of the loss towards the labeled domains on which the model does worst."""

    name = "group-dro"
    needs = NEEDS
    when = "Several labeled domains, when the worst of them matters more than their mean."
    citation = "Sagawa et al. (2020), Distributionally Robust Neural Networks for Group Shifts"
    departures = (
        "This is DomainBed's form: the groups are the labeled domains, with no adjustment for their sizes. The "
        "checkpoint is chosen on all validation samples, not on the worst domain."
    )
    log_weights: Tensor

    class Options(Method.Options):
        eta: float = Field(0.01, ge=0)
        """In each step, a domain's weight is multiplied by exp(eta x its loss); 0 keeps the weights equal."""

    def build(self, run: Context) -> None:
        self.register_buffer("log_weights", torch.zeros(len(run.labeled.domains)))

    def updates(self, run: Context) -> Iterator[Update]:
        out = run.supervised(run.labeled.draw())
        risks = domain_risks(out, run)
        self.log_weights.copy_((self.log_weights + self.options.eta * risks.detach()).log_softmax(0))
        run.log("worst domain", risks.max())
        yield Update((self.log_weights.exp() * risks).sum() + sum(out.extra_losses))
