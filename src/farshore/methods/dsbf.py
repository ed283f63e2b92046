import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.console import log
from farshore.methods import Context, Head, Method, Needs, Stage, Update, register
from farshore.methods._averaging import blend, snapshot
from farshore.methods._batchnorm import statistics_of
from farshore.methods.context import Pool
from farshore.nn.bias_filtering import DomainAttention, bottleneck, cluster, information_loss
from farshore.nn.classifier import Classifier
from farshore.nn.tensors import concat, send

_ALIGNED_CLASSES = 4
_ALIGNED_SAMPLES = 4
_MOST_EPOCHS, _LONGEST = 20, 4
"""Unless users set them, stage 2 has at most the authors' epochs, and about this many times the steps of stage 1."""


class WeightNormalized(Head):
    """A linear head that learns the length of each class's weights apart from their direction."""

    layer: Classifier

    def __init__(self, layer: Classifier) -> None:
        super().__init__(layer)
        self.length = nn.Parameter(layer.weight.detach().norm(dim=1))

    def _weight(self) -> Tensor:
        return self.length[:, None] * F.normalize(self.layer.weight, dim=1)

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, self._weight(), self.layer.bias)

    def classifier(self) -> nn.Module:
        plain = copy.deepcopy(self.layer)
        plain.weight = nn.Parameter(self._weight().detach())
        return plain


@register
class DSBF(Method):
    """Fits the labeled domain, then corrects its features and its classifier with the other domains."""

    name = "dsbf"
    needs = Needs(domains="unlabeled-or-several")
    when = "One labeled domain and some unlabeled ones with a similar mix of classes, or several labeled domains."
    citation = "Yuan et al. (2021), Domain-Specific Bias Filtering for Single Labeled Domain Generalization"
    departures = (
        "Where the paper and the authors' code differ, this follows the code, for any number of domains: lambda, tanh, "
        "weight normalization, the attention, BatchNorm's modes, the drop of the rate, and a stage 2 that starts from "
        "stage 1's last weights. Stage 2 keeps its last weights; that code reports the best score on the test domain. "
        "Wrong pseudo-labels can undo stage 1. So by default stage 2 also keeps the supervised loss, and the model's "
        "weights lie halfway between the two stages'; the recipes do neither, as in the paper. Empty clusters and "
        "classes that a domain lacks are skipped. When all domains are labeled, the first is the one that the others "
        "are projected onto."
    )
    first_stage_options = ("bottleneck",)

    class Options(Method.Options):
        lambda_: float = Field(1.0, ge=0, alias="lambda")
        """The weight of the debiasing loss; 0.3 in the paper's text. AdamW all but cancels it."""
        gamma: float = Field(1.0, ge=0)
        """The weight of the two calibration losses. AdamW all but cancels it."""
        debias: bool = True
        """Train the features on pseudo-labels and information maximization; false is an ablation."""
        calibrate: bool = True
        """Train the classifier on projections of the other domains; false is an ablation."""
        attention: bool = True
        """Pass those projections through attention; false is an ablation."""
        labeled_weight: float = Field(1.0, ge=0)
        """The weight of the supervised loss in stage 2's feature updates; 0 is the paper's form."""
        share: float = Field(0.5, gt=0, le=1)
        """The kept weights lie this far from stage 1's towards stage 2's; 1 is the paper's form."""
        epochs: int | None = Field(None, ge=1)
        """Of stage 2, in passes over the first unlabeled domain: as stage 1, up to 20 and 4 times its steps."""
        rounds: int | None = Field(None, ge=1)
        """How often stage 2 makes pseudo-labels: once an epoch, which is 20 times in the authors' runs on PACS."""
        own_statistics: bool = False
        """Make each domain's first pseudo-labels with its own BatchNorm statistics; the authors' code does not."""
        lr_scale: float = Field(1.0, gt=0)
        """Stage 2's learning rate as a multiple of stage 1's."""
        bottleneck: int = Field(256, ge=1, le=1024)
        """The width of the bottleneck and of the projections."""

    def edit(self, run: Context) -> None:
        net, width = run.net, self.options.bottleneck
        net.set_neck(bottleneck(net.backbone.width, width), width)
        net.head = WeightNormalized(Classifier(width, net.classes))
        nn.init.zeros_(net.head.layer.bias)

    def build(self, run: Context) -> None:
        domains, width = len(_others(run)), self.options.bottleneck
        self.projectors = nn.ModuleList(bottleneck(run.net.backbone.width, width) for _ in range(domains))
        self.attention = DomainAttention(domains, width) if self.options.attention else nn.Identity()

    def stages(self, stages: list[Stage], run: Context) -> list[Stage]:
        first, steps = replace(stages[-1], keep="last"), run.steps_for(len(_others(run)[0]))
        stages = [*stages[:-1], first]
        if not (self.options.debias or self.options.calibrate):
            return stages
        epochs = self.options.epochs or min(first.epochs, _MOST_EPOCHS, math.ceil(_LONGEST * first.length / steps))
        # The authors' scheduler cuts the rate after 80% of the epochs, and runs one epoch ahead.
        drop_at = max(int(0.8 * epochs) - 1, 1) / epochs
        if self.options.rounds:  # Each round is an epoch of the stage, which keeps about its length.
            rounds = min(self.options.rounds, epochs * steps)
            epochs, steps = rounds, round(epochs * steps / rounds)
        second = Stage("filter", epochs, steps, keep="last", supervised=False, lr_scale=self.options.lr_scale)
        return [*stages, replace(second, schedule="step", drop_at=drop_at)]

    def on_stage_start(self, run: Context) -> None:
        if not run.stage.supervised and self.options.share < 1:
            self.state["start"] = snapshot(run.weights())

    def on_stage_end(self, run: Context) -> None:
        if start := self.state.pop("start", None):
            run.load(blend(start, run.weights(), self.options.share))

    def on_epoch_start(self, run: Context) -> None:
        """Label each domain, and sort its rows by class for the aligned batches."""
        if run.stage.supervised:
            return
        pools = [_anchor(run), *_others(run)]
        own_statistics = self.options.own_statistics and run.step == 0
        labels = [_pseudo_labels(pool, run, own_statistics) if pool.labels is None else pool.labels for pool in pools]
        counts = torch.stack([each.bincount(minlength=run.net.classes) for each in labels])
        self.state.update(labels=labels[1:], counts=counts, by_class=[each.argsort(stable=True) for each in labels])
        if len(run.unlabeled):
            run.record("pseudo-labels", counts={p.name: n for p, n in zip(pools[1:], counts[1:].tolist(), strict=True)})
        if self.options.calibrate and not counts.all(0).any() and not self.state.get("warned"):
            self.state["warned"] = True
            log.warning("dsbf found no class that every domain has, and skips its calibration until there is one.")

    def updates(self, run: Context) -> Iterator[Update]:
        if run.stage.supervised:
            yield from super().updates(run)
            return
        if self.options.debias:
            for pool, labels in zip(_others(run), self.state["labels"], strict=True):
                yield self._debias(pool, labels, run)
        if self.options.calibrate and self.state["counts"].all(0).any():
            yield from self._calibrate(run)

    def _debias(self, pool: Pool, labels: Tensor, run: Context) -> Update:
        """Step A: move the features of one domain towards confident, varied predictions of the fixed classifier."""
        batch = pool.draw()
        logits = run.net(batch.x)
        information = information_loss(logits)
        clustering = F.cross_entropy(logits, send(labels[batch.rows], logits.device))
        run.log("information", information)
        run.log("clustering", clustering)
        loss = self.options.lambda_ * (information + clustering)
        if (penalty := run.net.backbone.penalty()) is not None:
            loss = loss + penalty
        if self.options.labeled_weight:
            loss = loss + self.options.labeled_weight * run.supervised(run.labeled.draw()).loss
        return Update(loss, run.net.feature_parameters())

    def _calibrate(self, run: Context) -> Iterator[Update]:
        """Step B fits the projectors to the labeled features; step C fits the classifier to the projections."""
        labels, rows = aligned_rows(self.state["counts"], self.state["by_class"])
        inputs = [pool.fetch(each).x for pool, each in zip([_anchor(run), *_others(run)], rows, strict=True)]
        with run.evaluating(), torch.no_grad():
            encoded = run.net.encode(concat(inputs))
        target, sources = encoded.features[: len(labels)], encoded.pooled.split(len(labels))[1:]

        def project(pooled: Sequence[Tensor]) -> Tensor:
            return torch.stack([projector(x) for projector, x in zip(self.projectors, pooled, strict=True)])

        projection = (project(sources).float() - target).square().mean()
        run.log("projection", projection)
        yield Update(self.options.gamma * projection, list(self.projectors.parameters()))

        with torch.no_grad():  # In training mode, so BatchNorm uses and records each domain's own statistics.
            projections = project([run.net.encode(x).pooled for x in inputs[1:]])
        logits = run.net.head(self.attention(projections).flatten(0, 1))
        filtering = F.cross_entropy(logits, send(labels.repeat(len(sources)), logits.device))
        run.log("filtering", filtering)
        yield Update(self.options.gamma * filtering, [*run.net.head.parameters(), *self.attention.parameters()])


def aligned_rows(counts: Tensor, by_class: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Draw classes, and rows of each domain that have those classes in that order.

    `counts` is (domains, K); `by_class` holds each domain's rows, sorted by class.
    """
    shared = counts.all(0).nonzero()[:, 0]
    labels = shared[torch.randperm(len(shared))[:_ALIGNED_CLASSES]].repeat_interleave(_ALIGNED_SAMPLES)
    starts, sizes = (counts.cumsum(1) - counts)[:, labels], counts[:, labels]
    places = starts + torch.randint(2**62, sizes.shape) % sizes
    return labels, [rows[each] for rows, each in zip(by_class, places, strict=True)]


def _anchor(run: Context) -> Pool:
    """What the other domains are projected onto."""
    return run.labeled if len(run.unlabeled) else run.labeled.domains[0]


def _others(run: Context) -> Sequence[Pool]:
    return run.unlabeled.domains if len(run.unlabeled) else run.labeled.domains[1:]


def _pseudo_labels(pool: Pool, run: Context, own_statistics: bool) -> Tensor:
    def features_and_logits(x: Tensor) -> Tensor:
        features = run.net.features(x)
        return torch.cat([features.float(), run.net.head(features).float()], 1)

    with statistics_of(pool, run) if own_statistics else nullcontext():
        features, logits = pool.sweep(features_and_logits).cpu().split([run.net.width, run.net.classes], 1)
    return cluster(features, logits.softmax(1))
