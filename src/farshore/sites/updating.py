"""A run's model after it has learned from a site's labels or inputs, with its scores and its new reference."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.adapters import Adapter, CorrectedPredictor, Site
from farshore.console import log
from farshore.data.index import Index
from farshore.data.privacy import FEWEST_SAMPLES
from farshore.errors import UsageError, listing, unknown
from farshore.inference.decisions import renew_guarantees
from farshore.predictors import Outputs, Predictor
from farshore.sites import adaptation
from farshore.sites.columns import describe_columns
from farshore.sites.drawing import with_content
from farshore.sites.observations import of_outputs
from farshore.sites.reference import DomainSummary, ReferenceSummary
from farshore.spelling import fold
from farshore.targets import Target
from farshore.targets.base import NEVER

MOST_LABELS = 1000
_FOLDS, _FOLDS_FOR_MANY, _MANY = 10, 5, 100
_TOLERATED_MISSES = 0.1
"""An interval is widened once it misses more than this share of the site's labels."""


@dataclass
class Update:
    model: Predictor
    reference: ReferenceSummary | None
    summary: dict[str, Any]
    """`update` in `metrics.json`."""


def with_new_names(target: Target, labeled: Index, allowed: list[str]) -> tuple[Target, Index]:
    """The target with the classes or tags that the labels add, and the samples that it can learn from."""
    new = target.unknown_names(labeled.meta["label"])
    if typos := [name for name in new if fold(name) not in map(fold, allowed)]:
        raise UsageError(
            f"{unknown('class', typos[0], target.names)} Mend the labels, or if {listing(map(repr, typos))} "
            f"should be new, add --new-classes {','.join(typos)}."
        )
    widest = target.extended(labeled.meta["label"], new)
    counts = widest.as_matrix(widest.encode(labeled.meta["label"])).sum(0)
    if rare := [name for name, count in zip(new, counts[len(target.names) :], strict=True) if count < FEWEST_SAMPLES]:
        log.warning("A new class needs five labels, so these are left out: %s. Label more of them.", listing(rare))
    target = target.extended(labeled.meta["label"], [name for name in new if name not in rare])
    if not (known := target.scorable(labeled.meta["label"])).any():
        raise UsageError(f"A new class needs five labels, and there are fewer of {listing(rare)}. Label more.")
    return target, labeled.take(known)


def from_inputs(adapter: Adapter, model: Predictor, reference: ReferenceSummary | None, inputs: Index) -> Update:
    inputs = adaptation.unlabeled_inputs(inputs)
    updated, reason = adaptation.fit(adapter, Site(model, inputs, adaptation.home_of(reference, model.target)))
    if not reason and not model.target.dense:
        nothing = model.target.encode(inputs.meta["label"][:0])
        renew_guarantees(updated, model.calibration, torch.zeros(0, len(model.classes)), nothing)
    summary = _summary(adapter, reference, 0, len(inputs), reason)
    return Update(updated, reference, summary | _home_scores(model, updated, reference, reason)[0])


def from_labels(
    adapter: Adapter,
    model: Predictor,
    reference: ReferenceSummary,
    target: Target,
    labeled: Index,
    unlabeled: Index | None,
    min_recall: Mapping[str, float] | None = None,
) -> Update:
    """`target` is from `with_new_names`. `labeled` has the columns `content` and `purpose`."""
    if len(labeled) > MOST_LABELS:
        raise UsageError(
            f"update learns from at most {MOST_LABELS:,} labels. With more, train a new run that has the site as a "
            "labeled domain."
        )
    labeled = labeled.take(labeled.meta["content"].to_numpy().argsort(kind="stable"))
    targets, inputs = target.encode(labeled.meta["label"]), adaptation.without_labels(labeled)
    if unlabeled is not None:
        others = adaptation.unlabeled_inputs(unlabeled)
        inputs = inputs.joined(
            others.take(~with_content(model, others).meta["content"].isin(labeled.meta["content"]).to_numpy())
        )
    site = Site(model, inputs, adaptation.home_of(reference, model.target), target.as_matrix(targets), target)
    updated, reason = adaptation.fit(adapter, site)
    before = _widened(model, site.outputs.matrix[: len(labeled)], target)
    after = before if reason else _left_out(adapter, site)
    scores, home = _home_scores(model, updated, reference, reason)
    scores["site"] = {"before": _score(model, target, before, targets), "after": _score(model, target, after, targets)}
    scores["gain"] = target.metric.sign * (scores["site"]["after"] - scores["site"]["before"])
    if target.has_intervals and len(labeled) >= FEWEST_SAMPLES:
        _widen_interval(
            updated, (after, targets), (target.outputs_of(home.validation.answers), home.targets), not reason
        )
    known = updated.target.scorable(labeled.meta["label"])
    measuring = known & (labeled.meta["purpose"] == "measuring").to_numpy()
    after = after[:, : len(updated.classes)]
    targets = updated.target.encode(labeled.meta["label"])
    renew_guarantees(updated, model.calibration, after[measuring], targets[measuring], min_recall, changed=not reason)
    summary = _summary(adapter, reference, len(labeled), len(inputs) - len(labeled), reason) | scores
    summary["new_classes"] = updated.classes[len(model.classes) :]
    if reason:
        return Update(updated, reference, summary)
    sites = [*reference.sites, *filter(None, [_summarize(updated, site, after, targets)])]
    return Update(
        updated, ReferenceSummary(home, sites, reference.learned_keys + labeled.meta["content"].tolist()), summary
    )


def _summary(
    adapter: Adapter, reference: ReferenceSummary | None, labeled: int, unlabeled: int, reason: str | None
) -> dict[str, Any]:
    counts = {
        "labeled": labeled,
        "earlier_labeled": len(reference.learned_keys) if reference else 0,
        "unlabeled": unlabeled,
    }
    outcome = {"changed": reason is None, "reason": reason, "adapter": adapter.name}
    return outcome | counts | {"new_classes": [], "site": None, "gain": None}


def _widened(model: Predictor, outputs: Tensor, target: Target) -> Tensor:
    """Calibrated, and with outputs for all of the target's names."""
    outputs = target.outputs_of(model.answers(outputs))
    return F.pad(outputs, (0, len(target.names) - outputs.shape[1]), value=NEVER)


def _score(model: Predictor, target: Target, outputs: Tensor, targets: Tensor) -> float:
    """Of calibrated outputs, under the model's thresholds."""
    scores = target.scores()
    scores.calibration = {key: value for key, value in model.calibration.items() if key != "temperature"}
    scores.add(outputs, targets)
    return scores.score()


def _left_out(adapter: Adapter, site: Site) -> Tensor:
    """(n, K): each labeled sample's calibrated outputs from a whole update that lacked its label."""
    assert site.labels is not None
    count, found = len(site.labels), torch.empty(site.labels.shape)
    folds = np.arange(count) % (_FOLDS if count <= _MANY else _FOLDS_FOR_MANY)
    for held in (folds == number for number in np.unique(folds)):
        rows = np.concatenate([np.flatnonzero(~held), np.arange(count, len(site.inputs))])
        part = replace(site, inputs=site.inputs.take(rows), labels=site.labels[~held], read=site.outputs.take(rows))
        model = adaptation.fit(adapter, part)[0]
        found[held] = _widened(model, _outputs(model, site, np.flatnonzero(held)).matrix, site.target)
    return found


def _outputs(model: Predictor, site: Site, rows: np.ndarray) -> Outputs:
    """For some of the site's inputs, which a correction of the site's model need not read again."""
    if not (isinstance(model, CorrectedPredictor) and model.base is site.model):
        return model.read(site.inputs.take(rows), "Validating")
    outputs = site.outputs.take(rows)
    return replace(outputs, outputs=model.correct(outputs.matrix, outputs.member_features))


def _home_scores(
    model: Predictor, updated: Predictor, reference: ReferenceSummary | None, reason: str | None
) -> tuple[dict[str, Any], Any]:
    """`old_domain` and `cost`, and the home's summary with the updated answers.

    The run keeps its validation answers and not their features, so a correction is tried on made-up features.
    """
    unknown_cost = {"old_domain": None, "cost": None}
    if reference is None or model.target.dense:
        return unknown_cost, None
    home, target = reference.home, updated.target
    if not (reason or (isinstance(updated, CorrectedPredictor) and updated.base is model)):
        return unknown_cost, home
    answers, targets = home.validation.answers, home.targets
    if targets.ndim == 2:  # New tags did not occur at home.
        targets = F.pad(targets, (0, len(target.names) - targets.shape[1]))
    before = after = F.pad(target.outputs_of(answers), (0, len(target.names) - answers.shape[1]), value=NEVER)
    if isinstance(updated, CorrectedPredictor) and not reason:
        after = updated.correct_answers(answers, home.simulated_validation().features)
        answers = updated.answers(after)
        errors = target.errors(answers, target.true_decisions(targets))
        validation = replace(home.validation, answers=answers, confidence=target.confidence(answers), errors=errors)
        home = replace(home, validation=validation, targets=targets)
    first, second = (_score(model, target, each, targets) for each in (before, after))
    return {"old_domain": {"before": first, "after": second}, "cost": target.metric.sign * (first - second)}, home


def _widen_interval(model: Predictor, site: tuple[Tensor, Tensor], home: tuple[Tensor, Tensor], changed: bool) -> None:
    """So that it covers both, each given as outputs and targets."""
    target = model.target
    calibration = model.calibration | (target.calibrate(*home) if changed else {})
    covered = target.breakdown(model.answers(site[0]).numpy(), target.truth(site[1]).numpy(), calibration)["coverage"]
    if 1 - covered > _TOLERATED_MISSES + 1e-9:
        calibration |= {"radius": max(calibration["radius"], target.calibrate(*site)["radius"])}
    model.calibration = calibration


def _summarize(updated: Predictor, site: Site, left_out: Tensor, targets: Tensor) -> DomainSummary | None:
    """The site as the updated model sees it, under that model's own decisions where there is no label."""
    assert site.labels is not None and site.home
    target, count = updated.target, len(targets)
    outputs = _outputs(updated, site, np.arange(len(site.inputs)))
    decisions = target.decisions(updated.answers(outputs.matrix))
    labels = outputs.matrix if target.link == "identity" else target.as_matrix(decisions)
    validation = of_outputs(updated, replace(outputs.take(np.arange(count)), outputs=left_out), targets)
    return DomainSummary.of(
        target,
        site.features,
        torch.cat([site.labels, labels[count:]]),
        validation,
        targets,
        columns=describe_columns(updated.modality, site.inputs),
        scales=site.home.features.scales,
        answered=of_outputs(updated, outputs),
    )
