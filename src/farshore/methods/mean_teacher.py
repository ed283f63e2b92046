import math
from collections.abc import Iterator

import torch
from pydantic import Field
from torch import Tensor
from torch.func import functional_call

from farshore.methods import Context, Method, Needs, Update, register
from farshore.methods._averaging import blend, match_layout
from farshore.methods.base import Weights


@register
class MeanTeacher(Method):
    """The network learns to agree on unlabeled samples with a moving average of itself, which is the one kept."""

    name = "mean-teacher"
    needs = Needs(domains="unlabeled", traits=frozenset(), classes=False)
    when = "Unlabeled domains of any data type, segmentation included. It assumes nothing about their classes."
    citation = "Tarvainen and Valpola (2017), Mean Teachers Are Better Role Models"
    departures = (
        "Consistency is asked of unlabeled samples only. The teacher runs in eval mode with averaged BatchNorm "
        "statistics, and its memory is limited to a share of the run, so that it keeps up in a short one."
    )

    class Options(Method.Options):
        weight: float = Field(1.0, ge=0)
        """What the weight of the consistency loss rises to."""
        ramp: float = Field(0.25, gt=0, le=1)
        """The share of training over which it rises."""
        decay: float = Field(0.999, ge=0, lt=1)
        """The most of itself that the teacher keeps in a step."""
        memory: float = Field(0.1, gt=0, le=1)
        """The longest that the teacher remembers, as a share of training; 1 leaves it to `decay`."""

    def updates(self, run: Context) -> Iterator[Update]:
        if (teacher := self.weights(run)) is None:
            yield from super().updates(run)
            return
        x = run.unlabeled.draw().x
        with run.evaluating(), torch.no_grad():
            target = _predictions(functional_call(run.net, teacher, run.perturb(x, False), tie_weights=False), run)
        out = run.supervised(run.labeled.draw(), student=run.perturb(x, False))
        student = _predictions(run.net.head(out.also["student"].features), run)
        consistency = (student - target).square().sum(1).mean()
        run.log("consistency", consistency)
        ramp = math.exp(-5 * (1 - min(run.progress / self.options.ramp, 1)) ** 2)
        yield Update(out.loss + self.options.weight * ramp * consistency)

    def on_step_end(self, run: Context) -> None:
        if run.net.head.ready:
            steps = self.state.get("steps", 0) + 1
            share = max(1 - self.options.decay, 1 / min(steps, max(self.options.memory * run.stage.length, 2)))
            self.state.update(steps=steps, teacher=blend(self.state.get("teacher"), run.weights(), share))

    def weights(self, run: Context) -> Weights | None:
        return match_layout(self.state["teacher"], run.weights()) if self.state else None

    def on_stage_end(self, run: Context) -> None:
        self.state.clear()


def _predictions(outputs: Tensor, run: Context) -> Tensor:
    """The probabilities of classes or of tags, or scaled numbers."""
    outputs, link = outputs.float(), run.target.link
    return outputs.softmax(1) if link == "softmax" else outputs.sigmoid() if link == "sigmoid" else outputs
