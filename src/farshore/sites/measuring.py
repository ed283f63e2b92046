"""A site's score from labels, and its verdict against a limit."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from farshore.data.index import Index
from farshore.errors import listing
from farshore.inference.screening import find_problems, screen
from farshore.predictors import Predictor
from farshore.sites.drawing import as_frame
from farshore.sites.site_labels import SiteLabels
from farshore.targets import Metric, Target
from farshore.targets.measuring import Accuracy
from farshore.targets.resampling import FEWEST_LABELS, approximate_interval
from farshore.targets.scores import Scores

Verdict = Literal["holds", "uncertain", "fails"]
_FEW_GROUPS = 10
_MOST_RECALLS = 100


@dataclass(frozen=True)
class Measurement:
    verdict: Verdict
    """`holds` or `fails` just where the whole interval lies on that side of the limit."""
    estimate: float
    interval: tuple[float, float]
    """In rising order, around the estimate."""
    guaranteed: bool
    """Whether each end is wrong at most 5% of the time, whenever the labelling stopped. If not, it is approximate."""
    labeled: int
    labels_needed: int
    """About how many more would settle the verdict."""
    recall: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each class among the labels: `estimate`, `interval` and `labeled`."""
    notes: list[str] = field(default_factory=list)


def verdict_of(metric: Metric, interval: tuple[float, float], limit: float) -> Verdict:
    """A score that equals the limit, but for rounding, is on neither side."""
    worst, best = sorted(metric.sign * (end - limit) for end in interval)
    rounding = 1e-9 * abs(limit)
    return "holds" if worst > rounding else "fails" if best < -rounding else "uncertain"


def labels_needed(target: Target, estimate: float, limit: float, samples: int, site: pd.DataFrame | None = None) -> int:
    """About how many labels in all settle the verdict at a site of so many samples, if the estimate is right."""
    test = target.sequential_test()
    count = (test or Accuracy()).labels_needed(estimate, limit, site)
    count = max(count, 1 if test else FEWEST_LABELS)
    return min(10 * math.ceil(samples * -math.expm1(-count / samples) / 10), samples)


def measure(model: Predictor, labels: SiteLabels, limit: float) -> Measurement:
    """In the run's metric. There must be a label."""
    target, samples = model.target, labels.samples
    metric, test, count = target.metric, target.sequential_test(), len(labels)
    labeled, notes = samples.take(samples.has_label), list(labels.notes)
    site, drawn = _site(model, labels)
    in_turn = int((site["label"].iloc[:drawn] != "").sum())
    if test:
        estimate, (low, high) = test.estimate(site), test.interval(site, drawn)
        notes += test.notes(site)
    else:
        skipped, out_of_turn = drawn - in_turn, count - in_turn
        doubtful = skipped + out_of_turn + int((~target.scorable(labeled.meta["label"])).sum())
        estimate, low, high = approximate_interval(target, _scores(model, labeled), count, len(site), doubtful)
        notes.append(f"For {metric.title} the range is approximate: it has no guarantee.")
    if not labels.random and verdict_of(metric, (low, high), limit) == "holds":
        low, high = min(low, limit), max(high, limit)
    verdict, more = verdict_of(metric, (low, high), limit), 0
    if verdict == "uncertain":
        useful = in_turn if labels.random else 0
        needed = labels_needed(target, estimate, limit, len(site), site)
        more = min(max(needed - useful, 10, useful // 4), len(site) - useful)
    if strange := target.unknown_names(labeled.meta["label"]):
        notes.append(f"The labels hold names that the model does not know: {listing(strange)}.")
    recall = target.recalls(site, drawn) if site["label"].nunique() <= _MOST_RECALLS else {}
    guaranteed = test is not None and labels.random
    return Measurement(verdict, estimate, (low, high), guaranteed, count, more, recall, notes + _groups(labeled))


def _site(model: Predictor, labels: SiteLabels) -> tuple[pd.DataFrame, int]:
    """And how many were drawn. Labels that were not drawn at random are treated as if they had been."""
    known = labels.samples.has_label
    site = as_frame(model, labels.samples, known)
    if labels.random:
        return site, int(site["in_turn"].sum())
    return pd.concat([site[known], site[~known]]).assign(weight=1.0, confidence=0.0), int(known.sum())


def _scores(model: Predictor, labeled: Index) -> list[Scores]:
    """Of each sample."""
    screen(labeled, find_problems(model.modality, labeled), skip_bad=False)  # Masks are first opened here.
    found = []
    for batch in model.stream(labeled, "Reading labeled samples"):
        targets = model.modality.targets(labeled.take(batch.rows))
        for place in range(len(batch.rows)):
            found.append(scores := model.scores())
            scores.add(batch.outputs[place : place + 1], targets[place : place + 1])
    return found


def _groups(labeled: Index) -> list[str]:
    groups = labeled.meta["group"]
    if (groups == "").any() or (count := groups.nunique()) >= min(_FEW_GROUPS, len(groups)):
        return []
    few = "one group" if count == 1 else f"{count} groups"
    return [f"The labels come from only {few}. The verdict is about this site's samples, and reaches no other groups."]
