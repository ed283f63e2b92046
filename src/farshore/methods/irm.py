from collections.abc import Iterator

import torch
from pydantic import Field
from torch import Tensor

from farshore.methods import Context, Forward, Update, register
from farshore.methods._risks import PenaltyMethod, PenaltyOptions, domain_risks, domain_rows, loss_on, through_head


@register
class IRM(PenaltyMethod):
    """Seeks features on which one classifier is the best in every labeled domain at once."""

    name = "irm"
    when = (
        "Several labeled domains, and a shortcut whose link to the label varies between them. It needs large batches. "
        "In a run of a hundred steps the default weight keeps the network from fitting the labels, so lower it there."
    )
    citation = "Arjovsky et al. (2019), Invariant Risk Minimization"
    departures = (
        "This is IRMv1 with DomainBed's estimate of the penalty. The warm-up is a share of training, and after it "
        "the loss is divided by the weight, where DomainBed resets the optimizer."
    )

    class Options(PenaltyOptions):
        weight: float = Field(100.0, ge=0)
        """The weight of the invariance penalty."""

    def updates(self, run: Context) -> Iterator[Update]:
        out = run.supervised(run.labeled.draw())
        risk = domain_risks(out, run).mean()
        penalty = through_head(lambda logits: _invariance_penalty(logits, out, run), out, run)
        run.log("invariance", penalty)
        yield Update(self.penalized(risk, penalty, out, run))


def _invariance_penalty(logits: Tensor, out: Forward, run: Context) -> Tensor:
    """The mean over domains of the squared gradient of the loss with respect to a scale of the logits, at 1.

    The product of the gradients on two halves of a domain's rows estimates that square without bias.
    """
    halves = [rows[start::2] for rows in domain_rows(out) for start in (0, 1)]
    scales = logits.new_ones(len(halves)).requires_grad_()
    losses = [loss_on(rows, scale * logits, out, run) for rows, scale in zip(halves, scales, strict=True)]
    (gradients,) = torch.autograd.grad(losses, scales, create_graph=True)
    return (gradients[::2] * gradients[1::2]).mean()
