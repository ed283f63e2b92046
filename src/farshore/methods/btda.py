import math
from collections.abc import Iterator

from pydantic import Field
from torch.nn import functional as F

from farshore.methods import Context, Method, Needs, Update, register
from farshore.methods._alignment import domain_loss, warn_if_frozen
from farshore.nn.adversarial import perceptron, reversal_ramp, reverse_gradient
from farshore.nn.embedded_clustering import EmbeddedClustering
from farshore.nn.tensors import send


@register
class BTDA(Method):
    """AMEAN: the features defeat one adversary for labeled against unlabeled, and one for clusters of the latter."""

    name = "btda"
    needs = Needs(domains="unlabeled", classes=False)
    when = "Unlabeled data that blends several domains, with no record of which sample came from which."
    citation = "Chen et al. (2019), Blending-target Domain Adaptation by Adversarial Meta-Adaptation Networks"
    departures = (
        "The clustering auto-encoder reads the backbone's features, without the inputs, and trains alongside the "
        "network. Each clustering starts from the one before, so clusters keep their numbers and their adversary. "
        "Both reversed gradients rise as in DANN, the clusters' to a tenth, since clusters of features can follow "
        "the classes. The entropy and virtual adversarial terms are left out."
    )

    class Options(Method.Options):
        clusters: int | None = Field(None, ge=1, le=256)
        """The hidden domains to look for: as many as there are unlabeled domains, and at least 2. 1 gives DANN."""
        rounds: int = Field(5, ge=1)
        """Clusterings in a stage; there is at most one in an epoch."""
        weight: float = Field(1.0, ge=0)
        """What the reversed gradients' coefficient rises to."""
        cluster_weight: float = Field(0.1, ge=0)
        """The cluster adversary's share of that coefficient; the original's is 1."""

    def build(self, run: Context) -> None:
        warn_if_frozen(self.name, run)
        clusters = self.options.clusters or max(len(run.unlabeled.domains), 2)
        self.adversary = perceptron(run.net.width, 256, 2)
        self.cluster_adversary = perceptron(run.net.width, 256, clusters)
        self.clustering = EmbeddedClustering(run.net.backbone.width, clusters)

    def on_epoch_start(self, run: Context) -> None:
        if run.step // run.stage.steps % math.ceil(run.stage.epochs / self.options.rounds):
            return
        codes = run.unlabeled.sweep(lambda x: self.clustering.encoder(run.net.encode(x).pooled))
        previous = self.state["targets"].argmax(1) if self.state else None
        self.state["targets"] = self.clustering.refit(codes, previous).cpu()

    def updates(self, run: Context) -> Iterator[Update]:
        unlabeled = run.unlabeled.draw()
        out = run.supervised(run.labeled.draw(), unlabeled=unlabeled.x)
        encoded, coefficient = out.also["unlabeled"], self.options.weight * reversal_ramp(run.progress)
        targets = send(self.state["targets"][unlabeled.rows], run.device)
        domain = domain_loss(self.adversary, [(0, out.encoded.features), (1, encoded.features)], coefficient)
        guesses = self.cluster_adversary(reverse_gradient(encoded.features, self.options.cluster_weight * coefficient))
        hidden = F.cross_entropy(guesses, targets.argmax(1))
        run.log("domain", domain)
        run.log("hidden domain", hidden)
        yield Update(out.loss + domain + hidden + self.clustering.loss(encoded.pooled.detach(), targets))
