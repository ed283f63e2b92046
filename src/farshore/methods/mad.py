import torch
from pydantic import Field
from torch import Tensor, nn

from farshore.console import log
from farshore.methods import Context, Forward, Head, Method, Needs, register
from farshore.models.network import Criterion
from farshore.nn import MADHead

_SHARE_SAMPLES = 128


class TwoBranches(Head):
    layer: MADHead

    def loss(self, features: Tensor, criterion: Criterion) -> Tensor:
        loss = criterion(self.layer.biased_logits(features))
        return loss + criterion(self(features)) if self.ready else loss

    def classifier(self) -> nn.Module:
        return self.layer.general


@register
class MAD(Method):
    """A multi-head classifier takes the easiest cues first; the one that is kept stays orthogonal to it."""

    name = "mad"
    needs = Needs(traits=frozenset())
    when = "One labeled domain of any data type, alone or on top of another method."
    citation = "Qu et al. (2023), Modality-Agnostic Debiasing for Single Domain Generalization"
    departures = (
        "No code is published. Weights are normalized in the orthogonality loss, as in Algorithm 1, and the "
        "maximum over heads is a log-sum-exp. Over frozen features an adapter trains below the heads."
    )

    class Options(Method.Options):
        heads: int = Field(5, ge=1, le=1024)
        """M, the biased heads per class; 1 is the paper's single-head ablation."""
        stage1: float = Field(0.06, ge=0, lt=1)
        """T, the share of training before the general branch joins; 0 is the one-stage ablation."""
        orthogonality: float = Field(1.0, ge=0)
        """The weight of the orthogonality loss."""

    def head(self, run: Context) -> Head:
        net, heads = run.net, self.options.heads
        if heads > max(advised := net.width // net.classes - 1, 1):
            log.warning("mad.heads=%d is above the %d that the paper advises here.", heads, max(advised, 1))
        return TwoBranches(MADHead(net.width, net.classes, heads, dilations=net.backbone.dilations))

    def on_step_start(self, run: Context) -> None:
        # A stage's last step is always in stage 2, so that even the shortest run keeps a trained classifier.
        ready = run.progress >= self.options.stage1 or run.step == run.stage.length - 1
        if ready and not self.state.get("ready"):
            self.state["ready"] = True
            run.record("mark", label="MAD stage 2")
        run.net.head.ready = self.state.get("ready", False)

    def extra_loss(self, out: Forward, run: Context) -> Tensor:
        penalty = _branches(run).orthogonality()
        run.log("orthogonality", penalty)
        return self.options.orthogonality * penalty

    def on_stage_end(self, run: Context) -> None:
        """Record how each class's samples are shared among its biased heads."""
        if run.labeled.labels is None or not run.stage.supervised:
            return
        batch = run.labeled.fetch(torch.randperm(len(run.labeled))[:_SHARE_SAMPLES], augment=False)
        head = _branches(run)
        with run.evaluating(), torch.no_grad():
            logits = torch.cat([head.head_logits(run.net.features(x)) for x in batch.x.split(run.batch_size)])
        winners = logits[torch.arange(len(logits)), batch.labels].argmax(1)
        counts = torch.bincount(batch.labels * head.heads + winners, minlength=head.classes * head.heads)
        run.record("head-shares", counts=counts.view(head.classes, head.heads).tolist())


def _branches(run: Context) -> MADHead:
    assert isinstance(run.net.head, TwoBranches)
    return run.net.head.layer
