import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore.methods import Context, Head, Method, Needs, Stage, Update, register
from farshore.methods._alignment import domain_loss
from farshore.nn.adversarial import perceptron, reversal_ramp
from farshore.nn.memory import ClassMemory, CosineClassifier
from farshore.nn.tensors import concat

_CODE = 64
_RECONSTRUCTION = 10.0
_ALL_ADMITTED = 0.85
"""The share of the last stage after which every unlabeled sample takes part."""
_PACE = 0.3


@register
class OCDA(Method):
    """Adapts to the unlabeled samples nearest the labeled domain first, helped by a memory of class centroids."""

    name = "ocda"
    needs = Needs(domains="unlabeled")
    when = "Unlabeled data that mixes unknown domains, some near the labeled one and some far from it."
    citation = "Liu et al. (2020), Open Compound Domain Adaptation"
    departures = (
        "Simplified to serve every data type. The domain encoder reads the backbone's features, and rebuilds "
        "them from its code and the class; the original is a second backbone that rebuilds images. One network "
        "serves both sides and keeps its supervised loss while a reversed gradient aligns its logits. The memory "
        "is addressed by cosine similarity. There is no centroid loss and no adaptation before the ranking."
    )

    class Options(Method.Options):
        weight: float = Field(0.1, ge=0)
        """What the reversed gradient's coefficient rises to."""
        admitted: float = Field(0.5, gt=0, le=1)
        """The share of the unlabeled samples that adaptation starts with."""
        disentangle: float = Field(0.5, gt=0, le=100)
        """The epochs that train the domain encoder, as a multiple of the first stage's."""
        adapt: float = Field(1.0, gt=0, le=100)
        """The epochs of adaptation, as a multiple of the first stage's."""

    def edit(self, run: Context) -> None:
        net = run.net
        net.set_neck(ClassMemory(net.neck, net.width, net.classes, _CODE), net.width)
        net.head = Head(CosineClassifier(net.width, net.classes))

    def build(self, run: Context) -> None:
        classes = run.net.classes
        self.decoder = perceptron(_CODE + classes, 256, run.net.width)
        self.class_adversary = perceptron(_CODE, 256, classes)
        self.adversary = perceptron(classes, 256, 2)

    def stages(self, stages: list[Stage], run: Context) -> list[Stage]:
        first = stages[-1]
        epochs = math.ceil(self.options.disentangle * first.epochs)
        return [
            *stages,
            Stage("disentangle", epochs, first.steps, keep="last", supervised=False, train_backbone=False),
            replace(first, name="adapt", epochs=math.ceil(self.options.adapt * first.epochs)),
        ]

    def on_stage_start(self, run: Context) -> None:
        """Before adaptation, store the class centroids and rank the unlabeled samples by their domain code."""
        if run.stage.name != "adapt":
            return
        memory, labels = _memory(run), run.labeled.labels
        assert labels is not None

        def code_and_features(x: Tensor) -> Tensor:
            pooled = run.net.encode(x).pooled
            return torch.cat([F.normalize(memory.code(pooled).float(), dim=1), memory.neck(pooled).float()], 1)

        codes, features = run.labeled.sweep(code_and_features).cpu().split([_CODE, run.net.width], 1)
        totals = features.new_zeros(memory.centroids.shape).index_add_(0, labels, features)
        memory.centroids.copy_(totals / labels.bincount(minlength=run.net.classes).clamp(min=1)[:, None])
        others = run.unlabeled.sweep(lambda x: code_and_features(x)[:, :_CODE].clone()).cpu()
        self.state["nearest"] = (others @ codes.mean(0)).argsort(descending=True, stable=True)

    def updates(self, run: Context) -> Iterator[Update]:
        if run.stage.name == "disentangle":
            yield from self._disentangle(run)
        elif run.stage.name == "adapt":
            yield self._adapt(run)
        else:
            yield from super().updates(run)

    def admitted(self, progress: float) -> Tensor:
        """The unlabeled rows that take part at this point of adaptation."""
        nearest, start = self.state["nearest"], self.options.admitted
        return nearest[: math.ceil(len(nearest) * (start + (1 - start) * (progress / _ALL_ADMITTED) ** _PACE))]

    def _disentangle(self, run: Context) -> Iterator[Update]:
        """Learn a code that holds what the class leaves unexplained, and from which the class cannot be read."""
        memory, batch = _memory(run), run.labeled.draw()
        with run.evaluating(), torch.no_grad():
            encoded = run.net.encode(concat([batch.x, run.unlabeled.draw().x]))
            labels = torch.cat([batch.labels, run.net.head(encoded.features[len(batch.x) :]).argmax(1)])
        code = memory.code(encoded.pooled)
        guessing = F.cross_entropy(self.class_adversary(code.detach()), labels)
        yield Update(guessing, list(self.class_adversary.parameters()))

        confusion = -self.class_adversary(code).float().log_softmax(1).mean()
        rebuilt = self.decoder(torch.cat([code, F.one_hot(labels, run.net.classes).to(code.dtype)], 1))
        error = F.smooth_l1_loss(rebuilt.float(), F.layer_norm(encoded.pooled.float(), (run.net.width,)))
        run.log("reconstruction", error)
        yield Update(confusion + _RECONSTRUCTION * error, [*memory.encoder.parameters(), *self.decoder.parameters()])

    def _adapt(self, run: Context) -> Update:
        progress = run.step / run.stage.length
        rows = self.admitted(progress)
        unlabeled = run.unlabeled.fetch(rows[torch.randint(len(rows), (run.batch_size,))])
        out = run.supervised(run.labeled.draw(), admitted=unlabeled.x)
        logits = [run.net.head(each.features) for each in (out.encoded, out.also["admitted"])]
        domain = domain_loss(self.adversary, list(enumerate(logits)), self.options.weight * reversal_ramp(progress))
        run.log("domain", domain)
        return Update(out.loss + domain)


def _memory(run: Context) -> ClassMemory:
    assert isinstance(run.net.neck, ClassMemory)
    return run.net.neck
