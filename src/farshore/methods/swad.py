from dataclasses import replace
from statistics import fmean
from typing import Any

from pydantic import Field

from farshore.console import log
from farshore.methods import Context, Method, Needs, Stage, register
from farshore.methods._averaging import blend, match_layout
from farshore.methods.base import Validation, Weights

Span = dict[str, Any]
"""Consecutive steps: the `mean` of their weights, and the `first` and the `last` of them. Empty if there are none."""


@register
class SWAD(Method):
    """Averages the weights of every step in the valley of the validation loss."""

    name = "swad"
    needs = Needs(traits=frozenset(), classes=False)
    when = "With almost any method, when there is enough validation data for a steady loss."
    citation = "Cha et al. (2021), SWAD: Domain Generalization by Seeking Flat Minima"
    departures = (
        "The valley is not extended backwards, and training goes on after it closes. If it never opens, the last "
        "stretches are averaged. BatchNorm is not frozen: its statistics are averaged. The last validation scores "
        "the average, so the steps before it count as having the previous loss. Only supervised stages are averaged."
    )

    class Options(Method.Options):
        converge: int = Field(3, ge=2)
        """The valley opens at the first validation whose loss is the lowest of so many that start there."""
        patience: int = Field(6, ge=1)
        """It closes before so many validations in a row that are all too high."""
        tolerance: float = Field(0.3, ge=0)
        """Too high is this share above the mean loss of the opening validations."""
        validations: int = Field(25, ge=1)
        """The fewest validations in a stage."""

    def stages(self, stages: list[Stage], run: Context) -> list[Stage]:
        often = self.options.validations
        return [
            replace(stage, keep="last", schedule="constant", validations=max(stage.validations, often))
            if _averaged(stage)
            else stage
            for stage in stages
        ]

    def on_step_end(self, run: Context) -> None:
        state = self.state
        if not (_averaged(run.stage) and run.net.head.ready):
            return
        if not state.get("closed"):
            step = {"mean": run.weights(), "first": run.step, "last": run.step}
            state["stretch"] = _merge_spans(state.get("stretch", {}), step, run)
        if run.step == run.stage.length - 1:
            self._end_stretch(state.get("loss", 0.0), run)
            self._finish(run)

    def on_validation(self, result: Validation, run: Context) -> None:
        self._end_stretch(result.loss, run)

    def weights(self, run: Context) -> Weights | None:
        """None until the last step, since the valley is found from the live weights' loss."""
        return self.state.get("kept")

    def on_stage_end(self, run: Context) -> None:
        self.state.clear()

    def _end_stretch(self, loss: float, run: Context) -> None:
        state = self.state
        if "stretch" not in state:
            return
        state["loss"] = loss
        waiting = state["waiting"] = [*state.get("waiting", []), {**state.pop("stretch"), "loss": loss}]
        del waiting[: -self.options.converge]
        if "limit" not in state:
            losses = [stretch["loss"] for stretch in waiting]
            if len(losses) < self.options.converge or losses[0] > min(losses):
                return
            state["limit"] = max((1 + self.options.tolerance) * fmean(losses), losses[0])
        for stretch in state.pop("waiting"):
            self._admit(stretch, run)

    def _admit(self, stretch: Span, run: Context) -> None:
        """A stretch whose loss is too high joins the valley only once a good one follows in time."""
        state = self.state
        if state.get("closed"):
            return
        state["pending"] = _merge_spans(state.get("pending", {}), stretch, run)
        state["too_high"] = 0 if stretch["loss"] <= state["limit"] else state.get("too_high", 0) + 1
        if not state["too_high"]:
            state["valley"] = _merge_spans(state.get("valley", {}), state.pop("pending"), run)
        state["closed"] = state["too_high"] >= self.options.patience

    def _finish(self, run: Context) -> None:
        span = self.state.get("valley", {})
        if not span:
            for stretch in self.state["waiting"]:
                span = _merge_spans(span, stretch, run)
            log.warning(
                "swad found no valley in the validation loss, so it averaged the last %d steps. Try more --epochs.",
                _size(span),
            )
        run.record("averaged", first=span["first"], last=span["last"])
        self.state = {"kept": span["mean"]}


def _averaged(stage: Stage) -> bool:
    return stage.supervised and stage.train_backbone


def _size(span: Span) -> int:
    return span["last"] - span["first"] + 1 if span else 0


def _merge_spans(span: Span, later: Span, run: Context) -> Span:
    """Both as one. The weights of `span` are overwritten."""
    weights = match_layout(later["mean"], run.weights())
    mean = blend(span.get("mean"), weights, _size(later) / (_size(span) + _size(later)))
    return {"mean": mean, "first": span.get("first", later["first"]), "last": later["last"]}
