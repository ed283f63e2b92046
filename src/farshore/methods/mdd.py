from collections.abc import Iterator

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore.methods import Context, Method, Needs, Update, register
from farshore.methods._alignment import warn_if_frozen
from farshore.nn.adversarial import perceptron, reversal_ramp, reverse_gradient


@register
class MDD(Method):
    """An adversarial classifier agrees with the head on labeled samples only, and the features learn to stop it."""

    name = "mdd"
    needs = Needs(domains="unlabeled")
    when = "Unlabeled domains, when alignment should respect the classes."
    citation = "Zhang et al. (2019), Bridging Theory and Algorithm for Domain Adaptation"
    departures = (
        "The unlabeled domains are pooled as the target. The main classifier is the run's own head, with no "
        "bottleneck or hidden layer, and the reversed gradient's coefficient rises over the run as in DANN."
    )

    class Options(Method.Options):
        margin: float = Field(4.0, gt=0)
        """The weight of agreement on labeled samples."""
        weight: float = Field(0.1, ge=0)
        """What the reversed gradient's coefficient rises to."""
        hidden: int = Field(1024, ge=1, le=16384)
        """The adversary's width."""

    def build(self, run: Context) -> None:
        warn_if_frozen(self.name, run)
        self.adversary = perceptron(run.net.width, self.options.hidden, run.net.classes)

    def updates(self, run: Context) -> Iterator[Update]:
        if not run.net.head.ready:
            yield from super().updates(run)
            return
        out = run.supervised(run.labeled.draw(), unlabeled=run.unlabeled.draw().x)
        disparity = self.disparity(out.encoded.features, out.also["unlabeled"].features, run)
        run.log("disparity", disparity)
        yield Update(out.loss + disparity)

    def disparity(self, labeled: Tensor, unlabeled: Tensor, run: Context) -> Tensor:
        coefficient = self.options.weight * reversal_ramp(run.progress)

        def agreement(features: Tensor) -> Tensor:
            """The adversary's log-probability of the head's answer."""
            logits = self.adversary(reverse_gradient(features, coefficient)).float()
            return -F.cross_entropy(logits, run.net.head(features).argmax(1), reduction="none")

        disagreement = (1 - agreement(unlabeled).exp() + 1e-6).log()
        return -self.options.margin * agreement(labeled).mean() - disagreement.mean()
