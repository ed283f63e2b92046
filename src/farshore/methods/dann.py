from collections.abc import Iterator

from pydantic import Field

from farshore.methods import Context, Method, Needs, Update, register
from farshore.methods._alignment import by_domain, domain_loss, warn_if_frozen, with_unlabeled
from farshore.nn.adversarial import perceptron, reversal_ramp


@register
class DANN(Method):
    """An adversary tells the domains apart, and the features learn to defeat it through a reversed gradient."""

    name = "dann"
    needs = Needs(domains="unlabeled-or-several", classes=False)
    when = "Several labeled domains, or unlabeled ones, with a similar mix of classes."
    citation = "Ganin et al. (2016), Domain-Adversarial Training of Neural Networks"
    departures = (
        "The adversary has one hidden layer, an output per labeled domain and one for the pooled unlabeled "
        "domains; the paper has two domains."
    )

    class Options(Method.Options):
        weight: float = Field(1.0, ge=0)
        """What the reversed gradient's coefficient rises to."""
        hidden: int = Field(256, ge=1, le=16384)
        """The adversary's width."""

    def build(self, run: Context) -> None:
        warn_if_frozen(self.name, run)
        domains = len(run.labeled.domains) + bool(len(run.unlabeled))
        self.adversary = perceptron(run.net.width, self.options.hidden, domains)

    def updates(self, run: Context) -> Iterator[Update]:
        out = run.supervised(with_unlabeled(run.labeled.draw(), run))
        coefficient = self.options.weight * reversal_ramp(run.progress)
        domain = domain_loss(self.adversary, list(by_domain(out).items()), coefficient)
        run.log("domain", domain)
        yield Update(out.loss + domain)
