from collections.abc import Iterator
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore.console import log
from farshore.methods import Context, Method, Needs, Update, register


@register
class FixMatch(Method):
    """Confident predictions on weakly changed unlabeled samples become the labels of strongly changed ones."""

    name = "fixmatch"
    needs = Needs(domains="unlabeled", traits=frozenset())
    when = "Unlabeled domains, segmentation included, on which the model is often right when it is confident."
    citation = "Sohn et al. (2020), FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence"
    departures = (
        "The two views are the data type's weak and strong perturbations. Pseudo-labels come from a pass in eval "
        "mode. There is one unlabeled sample per labeled one, as for the other methods; for the original's seven "
        "and its averaged weights, use fixmatch+ema with fixmatch.ratio=7."
    )

    class Options(Method.Options):
        threshold: float = Field(0.95, ge=0, le=1)
        """The confidence from which a prediction is trained on."""
        weight: float = Field(1.0, ge=0)
        """The weight of the unlabeled loss."""
        ratio: int = Field(1, ge=1, le=64)
        """Unlabeled samples per labeled one, in a step."""

    _most_confident: Tensor | None = None
    """The largest confident share of a batch. It differs between processes and only decides a warning."""

    def updates(self, run: Context) -> Iterator[Update]:
        batch = run.labeled.draw()
        batch = replace(batch, x=run.perturb(batch.x, False))
        if not run.net.head.ready:
            yield Update(run.supervised(batch).loss)
            return
        x = run.unlabeled.draw(self.options.ratio * run.batch_size).x
        with run.evaluating(), torch.no_grad():
            confidence, labels = run.net(run.perturb(x, False)).float().softmax(1).max(1)
        confident = (confidence >= self.options.threshold).float()
        share = confident.mean()
        self._most_confident = share if self._most_confident is None else share.maximum(self._most_confident)
        run.log("confident", share)
        out = run.supervised(batch, strong=run.perturb(x, True))
        errors = F.cross_entropy(run.net.head(out.also["strong"].features), labels, reduction="none")
        yield Update(out.loss + self.options.weight * (confident * errors).mean())

    def on_stage_end(self, run: Context) -> None:
        if run.stage_number == len(run.plan) - 1 and self._most_confident is not None and not self._most_confident:
            log.warning(
                "fixmatch learned nothing from the unlabeled domains: no prediction reached a confidence of %g. "
                "Train for more --epochs, or lower it with --set fixmatch.threshold.",
                self.options.threshold,
            )
