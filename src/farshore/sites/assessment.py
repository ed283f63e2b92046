"""A site's verdict, its range and the reasons for them."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from farshore.errors import listing
from farshore.inference.estimation import answer_shift
from farshore.inference.shift import Moments, shift
from farshore.sites import rule
from farshore.sites.columns import Change
from farshore.sites.intervals import labels_needed, mean_error
from farshore.sites.neighbours import spread
from farshore.sites.observations import Observations, is_numeric
from farshore.sites.reference import ReferenceSummary as Kept
from farshore.sites.rule import LIMIT, Loss
from farshore.sites.signals import Signals, measure, unfamiliar_by_moments
from farshore.targets import Metric, Target
from farshore.targets.classes import ACCURACY
from farshore.targets.number import MAE, RMSE

Verdict = Literal["holds", "uncertain", "fails"]
_FEWEST_SAMPLES, _FEWEST_MASKS = 10, 3
_BLANK = 0.98
"""Features that have lost this share of their variety leave the model no more than a constant answer."""


@dataclass(frozen=True)
class Scale:
    """Relates the error, in which the audit computes, to the score that users see."""

    metric: Metric
    baseline: float
    """The error on the validation data: a share of wrong answers, or the MAE or RMSE."""
    unit: float
    """Of a `Loss`."""
    noise: float
    """The standard error of `baseline`."""

    @classmethod
    def of(cls, target: Target, kept: Kept | None, reference: dict[str, Any], metrics: dict[str, Any]) -> "Scale":
        count = reference["features"]["samples"]
        if is_numeric(target):
            metric, details = MAE if target.absolute_error else RMSE, metrics["validation_details"]
            baseline = details[metric.key]
            constant = details["majority"] if metric is target.metric else target.state().get("scale", baseline)
            return cls(metric, baseline, max(constant, baseline, 1e-12), baseline / count**0.5)
        if "accuracy" in reference:
            error = 1 - reference["accuracy"]
        else:
            assert kept, "callers refuse a run for tags that keeps no samples"
            error = float(kept.home.validation.errors.mean())
        smoothed = (error * count + 1) / (count + 2)
        deviation = (smoothed * (1 - smoothed)) ** 0.5 * (0.25 if target.dense else 1)  # An image has many pixels.
        return cls(ACCURACY, error, 1.0, deviation / count**0.5)

    @property
    def limit(self) -> float:
        return self.baseline + LIMIT * self.unit

    def score(self, error: float) -> float:
        return min(max(1 - error, 0.0), 1.0) if self.metric.is_share else max(error, 0.0)

    def show(self, error: float) -> str:
        return f"{self.score(error):.0%}" if self.metric.is_share else self.metric.show(self.score(error))


@dataclass
class Assessment:
    scale: Scale
    error: float
    errors: tuple[float, float]
    verdict: Verdict
    reasons: list[str] = field(default_factory=list)
    blocked: bool = False
    """Whether something about the inputs rules out `holds` without labels."""

    @property
    def estimate(self) -> float:
        return self.scale.score(self.error)

    @property
    def interval(self) -> list[float]:
        return sorted(map(self.scale.score, self.errors))


def unfamiliar(kept: Kept | None, reference: dict[str, Any], site: Observations) -> Tensor:
    return kept.unfamiliar(site) if kept else unfamiliar_by_moments(reference["features"], site.features[0])


def _signals_from_averages(target: Target, reference: dict[str, Any], site: Observations) -> Signals:
    """For a run that keeps no samples."""
    moments, old = Moments(), reference["features"]
    moments.add(site.features[0])
    found = dict.fromkeys(("doubt", "answer_shift", "disagreement", "shift_cost", "distance"), 0.0)
    found["unfamiliar"] = float(unfamiliar(None, reference, site).mean())
    found["shrinkage"] = max(1 - spread(site.features[0]) / (sum(old["variance"]) ** 0.5 or 1), 0)
    found["strangeness"] = min(2 * shift(old, moments.describe(len(site))), 2.0)
    if target.has_classes:
        counts = site.answers.sum(0) if target.dense else site.answers.argmax(1).bincount(minlength=len(target.names))
        usual = torch.tensor(reference["answers"])
        found["doubt"] = reference["confidence"] - float(site.confidence.mean())
        found["answer_shift"] = answer_shift(usual, counts * (usual.sum() / counts.sum() if target.dense else 1))
    return found


def expected_loss(target: Target, kept: Kept | None, signals: Signals, scale: Scale, samples: int) -> Loss:
    if kept and not kept.sites and target.has_classes and not target.dense:
        return rule.CLASSES.loss(signals)
    signals = {name: max(value, 0.0) for name, value in signals.items()}
    if kept:  # By chance alone, the mean of uniform ranks strays this far from a half.
        chance = ((1 / len(kept.home.validation) + 1 / samples) / 12) ** 0.5
        signals["strangeness"] = max(2 * (signals["unfamiliar"] - 0.5 - chance), 0.0)
    if not is_numeric(target):
        return rule.ROUGH.loss(signals)
    scaled = {name: signals[name] / scale.unit for name in ("disagreement", "shift_cost")}
    moved = signals["answer_shift"] / scale.unit * min(signals["strangeness"], 1)
    return rule.NUMBERS.loss(signals | scaled | {"moved": moved})


def _all_alike(signals: Signals) -> bool:
    return signals["shrinkage"] > (0.45 if signals["unfamiliar"] > 0.75 else 0.75)


def obstacles(signals: Signals, changes: list[Change], warnings: list[str]) -> list[str]:
    """Signs that the inputs are not what the model is for. Its answers then say nothing of how right they are."""
    found = []
    if _all_alike(signals):
        found.append("The samples all look much alike to the model, as blank inputs or noise would.")
    if odd := [change for change in changes if change.other_units]:
        found.append(
            f"These columns lie far from their training values, as in other units: {listing(c.column for c in odd)}."
        )
    if any(change.unrelated for change in changes):
        found.append("Columns that moved together in training do not here, as if they held noise or were mixed up.")
    return found + ([] if changes else warnings)


def conclude(target: Target, scale: Scale, signals: Signals, loss: Loss, obstacles: list[str]) -> Assessment:
    """The verdict and the range, with the `obstacles` as its only reasons."""
    low, error, high = (scale.baseline + scale.unit * each for each in (loss.least, loss.expected, loss.most))
    low, high = error - math.hypot(error - low, scale.noise), error + math.hypot(high - error, scale.noise)
    guessing = max(1 - 1 / len(target.names) if target.has_classes else scale.unit, scale.baseline)
    if target.has_classes and error > guessing:
        low, error = low - (error - guessing), guessing
    verdict: Verdict = "fails" if low > scale.limit else "holds" if loss.small and not obstacles else "uncertain"
    if signals["shrinkage"] > _BLANK:
        error = max(error, guessing)
    if obstacles:
        high = max(high, guessing)
    return Assessment(scale, error, (low, high), verdict, obstacles, bool(obstacles))


def assess(
    target: Target,
    kept: Kept | None,
    reference: dict[str, Any],
    scale: Scale,
    site: Observations,
    changes: list[Change],
    warnings: list[str],
) -> Assessment:
    """Without labels. `changes` and `warnings` come from the inputs themselves."""
    signals = measure(target, kept, site) if kept else _signals_from_averages(target, reference, site)
    loss, reasons = expected_loss(target, kept, signals, scale, len(site)), obstacles(signals, changes, warnings)
    if len(site) < (_FEWEST_MASKS if target.dense else _FEWEST_SAMPLES):
        reasons.append(f"{len(site)} samples are too few to judge a site by.")
        loss, signals = replace(loss, least=min(loss.least, 0.0)), signals | {"shrinkage": 0.0}
    found = conclude(target, scale, signals, loss, reasons)
    return replace(found, reasons=reasons + _reasons(target, kept, signals, scale, changes))


def _reasons(target: Target, kept: Kept | None, signals: Signals, scale: Scale, changes: list[Change]) -> list[str]:
    share, numeric = signals["unfamiliar"], is_numeric(target)
    found = [
        f"The samples are unfamiliar: on average one lies farther from the training data than {share:.0%} of the "
        "validation samples do."
        if share > 0.7
        else "The samples lie about as near to the training data as the validation samples do."
    ]
    if moved := [
        change.column for change in changes if change.size > 0.8 and not (change.other_units or change.unrelated)
    ]:
        found.append(f"These columns have moved most: {listing(moved, 5)}.")
    if signals["answer_shift"] > 0.15 * scale.unit:
        found.append(
            f"The model's mean answer differs by {signals['answer_shift']:.3g} from that on validation."
            if numeric
            else f"The mix of answers differs from that on validation in {signals['answer_shift']:.0%} of them. "
            "Unless the true mix differs too, about that many or more are wrong."
        )
    if signals["doubt"] > 0.05:
        found.append(f"The model is {100 * signals['doubt']:.0f} points less confident than on validation.")
    if signals["disagreement"] > 0.04 * scale.unit:
        found.append("The model's members disagree more than on validation.")
    if signals.get("dissent", 0) > 0.1:
        found.append("More answers than on validation contradict the labels of the nearest training samples.")
    if (contradicted := max(signals.get("second_opinion", 0), signals.get("group_opinion", 0))) > 0.07:
        found.append(f"A simple model that was moved to fit the site contradicts {contradicted:.0%} more answers.")
    if signals.get("lopsidedness", 0) > 0.1:
        found.append("One class made up much of the training data, and may be rarer here.")
    if kept is None:
        found.append("The run keeps only averages of its data, so this is a rough audit. A new run gives a better one.")
    elif kept.sites:
        found.append("The model was updated, so an audit without labels is rough. Measure it with fresh labels.")
    return found


def with_labels(found: Assessment, site: Observations, labeled: Observations, total: int, valid: bool) -> Assessment:
    """Labels replace the estimate and its range. Where they leave the verdict open, one that they bear out stays."""
    scale, power = found.scale, 2 if found.scale.metric is RMSE else 1

    def guesses(samples: Observations) -> np.ndarray:
        return (1 - samples.confidence if scale.metric.is_share else samples.disagreement**power).double().numpy()

    ends = mean_error(
        labeled.errors.numpy() ** power, guesses(labeled), guesses(site).mean(), total, scale.metric.is_share
    )
    error, low, high = (each ** (1 / power) for each in ends)
    verdict: Verdict = found.verdict if (found.verdict == "holds") == (error < scale.limit) else "uncertain"
    if low > scale.limit:
        verdict = "fails"
    elif high < scale.limit and (valid or not found.blocked):
        verdict = "holds"
    reason = f"On the {len(labeled):,} labeled samples the {scale.metric.title} is "
    reason += f"{scale.show(float((labeled.errors**power).mean()) ** (1 / power))}. "
    reason += (
        "The range is a 95% interval." if valid else "They were not picked for measuring, so the range may be off."
    )
    return replace(found, error=error, errors=(low, high), verdict=verdict, reasons=[reason, *found.reasons])


def next_step(found: Assessment, target: Target, total: int, labeled: int) -> list[str]:
    scale = found.scale
    if found.verdict == "holds":
        return []
    if target.dense:
        return ["Draw masks for some of the site's images, and score them with `farshore evaluate`."]
    if found.verdict == "fails" and (target.has_classes or is_numeric(target)):
        return ["To mend it, label what `farshore suggest` picks, and give the labels to `farshore update`."]
    share = min(max(found.error, 0.05), 0.95)
    deviation = (share * (1 - share)) ** 0.5 if scale.metric.is_share else 0.8 * found.error
    count = labels_needed(deviation, max(abs(found.error - scale.limit), LIMIT * scale.unit))
    count = min(max(count, 2 * labeled), total)
    return [
        f"About {count:,} labels would settle it, unless the truth is very near the limit of {scale.show(scale.limit)}"
        f": `farshore suggest --for measuring --count {count}`, then `farshore audit --labels`."
    ]
