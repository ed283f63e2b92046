"""Decisions with a guarantee: thresholds for `--min-recall`, and sets or intervals for `--coverage`.

Both are part of a model's calibration, so they are stored, loaded and exported with it:

- `min_recall`: by class, the `recall`, its `threshold`, the `labels` that set it and the data that it `holds_for`
- `conformal`: the sorted `scores` of held-out samples, and the data that they hold for
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from farshore.console import log
from farshore.errors import UsageError, unknown
from farshore.predictors import Predictor
from farshore.spelling import fold
from farshore.targets import Target, guarantees
from farshore.targets.base import Calibration

TRAINING, SITE, NOTHING = "training data", "site", "nothing"
_SCOPES = {
    TRAINING: "This guarantee is for data like the training data; at another site, `farshore update` with "
    "measuring labels from there brings it back.",
    SITE: "This guarantee is for data like the measuring labels of the site that the run was updated for.",
    NOTHING: "That was set before an update changed the model, and is no longer guaranteed; `farshore update` with "
    "enough measuring labels brings it back.",
}
_FEWEST_FOR_COVERAGE = guarantees.labels_for_coverage(0.95)


def check_min_recall(
    target: Target, min_recall: Mapping[str, float], labels: pd.Series | None = None
) -> dict[str, float]:
    """The recalls under the model's own names. Refuses what even all of `labels`, if given, could not show."""
    if min_recall and not target.has_thresholds:
        raise UsageError(f"--min-recall needs classes or tags, not the target type {target.name}. Leave it out.")
    spelled, recalls = {fold(name): name for name in target.names}, {}
    for given, recall in min_recall.items():
        if (name := str(given) if str(given) in target.names else spelled.get(fold(str(given)))) is None:
            raise unknown("class in --min-recall", str(given), target.names)
        if not isinstance(recall, int | float) or not 0 < recall < 1:
            raise UsageError(f"--min-recall takes a share between 0 and 1, such as {name}=0.9, not {recall}.")
        recalls[name] = recall
    for name, recall in recalls.items() if labels is not None else ():
        assert labels is not None
        count = int(target.truth(target.encode(labels[target.scorable(labels)]))[:, target.names.index(name)].sum())
        if count < (needed := guarantees.labels_for_recall(recall, guarantees.RISK / len(recalls))):
            raise UsageError(_too_few(name, recall, count, needed, TRAINING))
    return recalls


def set_guarantees(
    model: Predictor,
    outputs: Tensor,
    targets: Tensor,
    min_recall: Mapping[str, float],
    groups: np.ndarray | None = None,
    holds_for: str = TRAINING,
) -> None:
    """Add both to a calibrated model, from outputs for samples that it had not learned from."""
    target, recalls = model.target, check_min_recall(model.target, min_recall)
    calibration = without_guarantees(model.calibration)
    if target.dense:
        return
    known = target.has_value(targets)
    answers, truth = model.answers(outputs[known]).numpy(), target.truth(targets[known]).numpy()
    groups = np.arange(len(answers)) if groups is None else groups[known.numpy()]
    scores = guarantees.conformal_scores(target.nonconformity(answers, truth))
    calibration["conformal"] = {"scores": scores, "holds_for": holds_for}
    for name, recall in recalls.items():
        rows = truth[:, target.names.index(name)] > 0
        found = target.recall_scores(answers[rows], name, calibration)
        threshold, needed = guarantees.recall_threshold(found, groups[rows], recall, guarantees.RISK / len(recalls))
        if threshold is None:
            raise UsageError(_too_few(name, recall, len(found), needed, holds_for))
        if threshold < 0:
            raise UsageError(
                f"This model cannot give '{name}' a recall of {recall:.0%} beside that of the classes before it in "
                "--min-recall: it confuses them too often. Ask for less."
            )
        rule = {"recall": recall, "threshold": threshold, "labels": len(found), "holds_for": holds_for}
        calibration["min_recall"] = calibration.get("min_recall", {}) | {name: rule}
    model.calibration = calibration


def renew_guarantees(
    model: Predictor,
    before: Calibration,
    outputs: Tensor,
    targets: Tensor,
    min_recall: Mapping[str, float] | None = None,
    changed: bool = True,
) -> None:
    """For `update`: set a calibrated model's guarantees from a site's measuring labels, which may be none.

    `outputs` are each from a fit that lacked its label, and `before` is the parent's calibration. Where the labels
    are too few, `min_recall` is refused. The parent's thresholds then stay, with their guarantee only if the model
    has not `changed`.
    """
    inherited = {name: rule["recall"] for name, rule in before.get("min_recall", {}).items()}
    old = copy.deepcopy({key: before[key] for key in ("min_recall", "conformal") if key in before})
    for each in (old.get("conformal", {}), *old.get("min_recall", {}).values()) if changed else ():
        each["holds_for"] = NOTHING
    try:
        asked = check_min_recall(model.target, min_recall or {})
        set_guarantees(model, outputs, targets, inherited | asked, holds_for=SITE)
    except UsageError as error:
        if min_recall:
            raise
        log.warning("The thresholds stay as they were. %s", error)
        set_guarantees(model, outputs, targets, {}, holds_for=SITE)
    new = model.calibration
    if len(targets) < _FEWEST_FOR_COVERAGE:
        new = {key: value for key, value in new.items() if key != "conformal"}
    model.calibration = old | new


def without_guarantees(calibration: Calibration) -> Calibration:
    return {key: value for key, value in calibration.items() if key not in ("min_recall", "conformal")}


def at_coverage(model: Predictor, level: float | None) -> Predictor:
    """A shallow copy whose predictions have a `set`, or an interval, that holds the truth with this chance."""
    if level is None:
        return model
    if not 0 < level < 1:
        raise UsageError(f"--coverage takes a share between 0 and 1, such as 0.9, not {level:g}.")
    if model.target.dense:
        raise UsageError("--coverage adds a column to a table, and segmentation gives masks. Leave it out.")
    if "conformal" not in model.calibration:
        raise UsageError("--coverage needs held-out answers, which this run does not keep. Train it again.")
    scores = model.calibration["conformal"]["scores"]
    if (bound := guarantees.conformal_bound(scores, level)) is None:
        raise UsageError(
            f"--coverage {level:g} takes {guarantees.labels_for_coverage(level):,} held-out labels, and this run keeps "
            f"{len(scores):,}. Ask for at most {len(scores) / (len(scores) + 1) - 0.0005:.3f}, or label more."
        )
    changed = copy.copy(model)
    changed.calibration = model.target.within(model.calibration, bound) | {"coverage": level}
    return changed


def describe_guarantees(calibration: Calibration, adapted: bool = False) -> list[str]:
    """What the model's decisions promise, and for which data."""

    def scope(rule: dict[str, Any]) -> str:
        return "That does not hold for a model that --adapt has changed." if adapted else _SCOPES[rule["holds_for"]]

    sentences = [
        f"The answer is '{name}' from a probability of {rule['threshold']:.3g}, for a recall of at least "
        f"{100 * rule['recall']:g}% with 95% confidence. {scope(rule)}"
        for name, rule in calibration.get("min_recall", {}).items()
    ]
    if "coverage" in calibration:
        sentences.append(f"The coverage is {100 * calibration['coverage']:g}%. {scope(calibration['conformal'])}")
    return sentences


def _too_few(name: str, recall: float, count: int, needed: int, holds_for: str) -> str:
    what, advice = "held-out labels", "Label more, or for a network hold out more with --set validation_fraction=0.3"
    if holds_for == SITE:
        what, advice = "measuring labels", "Get more with `farshore suggest --for measuring`"
    return (
        f"A recall of {100 * recall:g}% with 95% confidence takes at least {needed:,} {what} of '{name}', "
        f"and there are {count:,}. {advice}; or ask for less."
    )
