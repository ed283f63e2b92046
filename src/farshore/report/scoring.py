"""How the scores of a run or a study are named and written, in the terminal, in tables and on the page."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from farshore import targets
from farshore.errors import listing
from farshore.storage import migrations
from farshore.targets import Metric
from farshore.targets.classes import ACCURACY, Classes

ORACLE = "oracle"


@dataclass(frozen=True)
class Scoring:
    metric: Metric
    others: tuple[Metric, ...] = ()
    """The other metrics that a domain's details may hold."""
    has_classes: bool = False
    dense: bool = False

    @classmethod
    def of(cls, metrics: dict[str, Any]) -> "Scoring":
        """From a JSON with scores. Those of a plugin that is not loaded are written as plain numbers."""
        metrics = migrations.metrics(metrics)
        name, target = metrics["metric"], targets.available().get(metrics["target_type"])
        if target is None or name not in (known := {each.name: each for each in target.metrics}):
            return cls(Metric(name, name, "", higher_is_better=metrics["higher_is_better"], is_share=False))
        metric = known.pop(name)
        others = Classes.metrics if target.dense else tuple(known.values())
        return cls(metric, others, target.has_classes, target.dense)

    @property
    def title(self) -> str:
        return self.metric.title

    @property
    def label(self) -> str:
        """For an axis."""
        return f"{self.title}, %" if self.metric.is_share else self.title

    @property
    def scale(self) -> int:
        """From a score to its place on that axis."""
        return 100 if self.metric.is_share else 1

    def limits(self, scores: Sequence[float]) -> tuple[float, float]:
        """The ends of an axis that holds zero and these scores."""
        if self.metric.is_share:
            return 0.0, 1.0
        low, high = 1.05 * min(0, *scores), 1.05 * max(0, *scores)
        return low, high if high > low else 1.0

    @property
    def constant(self) -> str:
        """The name of the best answer that ignores the input."""
        return "commonest answer" if self.has_classes else "constant answer"

    @property
    def direction(self) -> str:
        return f"{'higher' if self.metric.higher_is_better else 'lower'} is better"

    @property
    def meaning(self) -> str:
        return self.metric.meaning + " Lower is better." * (not self.metric.higher_is_better)

    def show(self, value: float | None, unit: str = "%", like: float | None = None) -> str:
        """`like` is the score beside which it stands, and whose decimals it takes."""
        if value is None or self.metric.is_share:
            return self.metric.show(value, unit)
        return rounded(value, value if like is None else like)

    def span(self, interval: Sequence[float], unit: str = "%") -> str:
        like = max(map(abs, interval))
        return f"{self.show(interval[0], '', like)} to {self.show(interval[1], unit, like)}"

    def gap(self, value: float, like: float | None = None) -> str:
        """A difference of scores, with its sign."""
        return ("-" if value < 0 else "+") + self.show(abs(value), "", like)

    def clip(self, interval: Iterable[float]) -> list[float]:
        return [min(max(end, 0.0), 1.0) if self.metric.is_share else end for end in interval]

    def worst_first(self, scores: dict[str, float]) -> list[str]:
        return sorted(scores, key=lambda name: self.metric.sign * scores[name])

    def beats_constant(self, details: dict[str, Any]) -> bool:
        """Whether a domain's whole interval is better than the constant answer's score."""
        return all(self.metric.sign * (end - details["majority"]) > 0 for end in details["interval"])


PERCENT = Scoring(ACCURACY, has_classes=True)
"""For shares of any kind."""


def rounded(value: float, like: float, digits: int = 4) -> str:
    """With the decimals that give `like` so many significant digits."""
    decimals = digits - 1 - math.floor(math.log10(abs(like))) if like else 0
    return f"{value:.{digits}g}" if decimals > 9 else f"{value:z,.{max(decimals, 0)}f}"


def marks(metrics: dict[str, Any]) -> dict[str, str]:
    """What sets these scores apart from plain ones: a few words, and a sentence."""
    found = {}
    if adapt := metrics.get("adapt"):
        found[f"adapted ({adapt})"] = (
            f"Test scores are after adaptation (--adapt {adapt}) to each test domain's own inputs, without its labels."
        )
    if ORACLE in metrics.get("selection", ""):
        which = "Test scores are an oracle's" if metrics["selection"] == ORACLE else "Rows marked oracle are not fair"
        found["oracle selection"] = (
            f"{which}: each checkpoint was chosen with the labels of the domain that it is tested on. "
            "They compare with published figures that did the same, and overstate what a shipped model gets."
        )
    return found


def describe_model(backbone: str, tune: str) -> str:
    """What a study's methods share."""
    if backbone == "auto":
        return "the backbones that auto chooses"
    backbone, tune = (each.replace(", ", " or ") for each in (backbone, tune))
    return backbone if tune == "auto" else f"{backbone}, tune {tune}"


def study_notes(metrics: dict[str, Any]) -> list[str]:
    """Where a study's rows were not made alike, or are not plain scores."""
    notes, runs = list(marks(metrics).values()), metrics.get("runs", ())
    if metrics.get("adapt") and (plain := dict.fromkeys(run["variant"] for run in runs if not run.get("adapt"))):
        notes.append(f"That adaptation does not suit {listing(plain)}, whose scores are plain.")
    if below := _below_constant(metrics):
        notes.insert(0, below)
    for name in metrics.get("own_backbones", ()):
        leads = dict.fromkeys(run["backbone"] for run in runs if run["variant"] == name)
        led = f"; its runs were led by {listing(leads)}" if leads else ""
        notes.append(f"The row {name} brings its own backbones{led}. Name a --backbone to give all rows the same one.")
    return notes


def _below_constant(metrics: dict[str, Any]) -> str:
    """A warning if not even the best row beats the constant answer."""
    scoring, constant = Scoring.of(metrics), constant_scores(metrics.get("runs", ()))
    names, sign = metrics["selected"].values(), scoring.metric.sign
    best = max((metrics["summary"][name]["mean"] for name in names), key=lambda mean: sign * mean, default=None)
    if best is None or constant is None or sign * (best - constant["mean"]) > 0:
        return ""
    return (
        f"Warning: no method beats the {scoring.constant}, which scores {scoring.show(constant['mean'])} without "
        f"looking at the input; the best scores {scoring.show(best)}. None of them works on the test domains."
    )


def constant_scores(runs: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """The constant answer as a row of a study, averaged as the methods' scores are."""
    by_task: dict[str, dict[str, float]] = {}
    for run in runs:
        by_task.setdefault(run["task"], {name: part["majority"] for name, part in run.get("test_details", {}).items()})
    by_domain = defaultdict(list)
    for scores in by_task.values():
        for domain, score in scores.items():
            by_domain[domain].append(score)
    if not by_domain:
        return None
    tasks = {task: statistics.fmean(scores.values()) for task, scores in by_task.items()}
    domains = {domain: statistics.fmean(scores) for domain, scores in by_domain.items()}
    return {"mean": statistics.fmean(tasks.values()), "tasks": tasks, "domains": domains}


def count_members(metrics: dict[str, Any]) -> int:
    """How many models give a run's answers. The constant answer is none."""
    return max(sum(each["weight"] > 0 and each["name"] != "constant" for each in metrics.get("candidates") or ()), 1)


def candidate_table(metrics: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of the models that `auto` tried, the largest weight first."""
    scoring = Scoring.of(metrics)
    rows = [
        [
            each["name"],
            f"{each['weight']:.0%}",
            *(scoring.show(each[key]) for key in ("validation", "shifted_validation")),
            f"{each['seconds']:.1f} s" if each["seconds"] else "",
            each.get("reason") or "",
        ]
        for each in sorted(metrics.get("candidates") or (), key=lambda each: -each["weight"])
    ]
    return ["candidate", "weight", f"validation {scoring.title}", "under shifts", "time", "why"], rows
