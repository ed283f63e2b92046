"""Audits of the sites of one run."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from farshore.console import log
from farshore.data.index import Index, random_rows
from farshore.data.keys import with_keys
from farshore.files import read_json
from farshore.inference import estimation
from farshore.inference.evaluation import Evaluation
from farshore.predictors import Predictor
from farshore.report.words import counted
from farshore.sites.assessment import Assessment, Assessor
from farshore.sites.measuring import labels_needed, measure
from farshore.sites.observations import ModelOutputs, observe
from farshore.sites.reference import ReferenceSummary
from farshore.sites.rule import RULE
from farshore.sites.scale import Scale
from farshore.sites.site_labels import SiteLabels
from farshore.sites.verdicts import Finding, Verdict
from farshore.storage.folder import RunFolder
from farshore.targets.classes import ACCURACY
from farshore.targets.number import MAE, RMSE

_MOST_SAMPLES, _MOST_MASKS, _MOST_ANSWERS = 2000, 100, 4_000_000
"""Without labels, a larger site is judged on a random part."""
_CHUNK = 4096
_NEAR_THE_LIMIT = 0.08
_LABELS_LIKE_A_GUESS = 20
"""The mix of classes that is estimated without labels counts as so many labels."""


class Auditor:
    def __init__(self, model: Predictor, folder: RunFolder, metrics: dict[str, Any]) -> None:
        self.model, self.metrics = model, metrics
        self.kept = ReferenceSummary.load(folder, model.target)
        self.assessor = Assessor(model, self.kept, read_json(folder.reference))

    @cached_property
    def scale(self) -> Scale:
        """With the default limit."""
        return Scale.of(self.model.target, self.metrics["validation_details"] | {"score": self.metrics["validation"]})

    def unfamiliar(self, index: Index) -> np.ndarray:
        if self.kept is None:
            log.warning("The run keeps only averages of its data, so `unfamiliar` is rough. A new run is more exact.")
        chunks = (index.take(slice(start, start + _CHUNK)) for start in range(0, len(index), _CHUNK))
        return (
            torch.cat([self.ranks(observe(self.model, self._keyed(chunk), "Comparing")) for chunk in chunks])
            .float()
            .numpy()
        )

    def ranks(self, samples: ModelOutputs) -> torch.Tensor:
        """For each sample, the share of the known ones that look more familiar."""
        return self.assessor.ranks(samples)

    def site(self, name: str, index: Index, scale: Scale, labels: SiteLabels | None = None) -> Finding:
        """The labels of `index` are not read."""
        assessed = self._assess(name, index, scale)
        loss, limit = RULE.loss(assessed.signs, scale), scale.limit
        estimate, best, worst = map(scale.score, (loss.expected, loss.least, loss.most))
        verdict: Verdict = "fails" if loss.least > scale.loss(limit) else "uncertain" if loss.warns else "no-warning"
        found = Finding(
            verdict,
            estimate,
            (min(best, worst), max(best, worst)),
            len(index),
            assessed.unfamiliar,
            self._class_mix(assessed.mix, labels),
            labels_needed(self.model.target, _clear_of_limit(loss.expected, scale), limit, len(index)),
            assessed.causes,
            list(assessed.table.changes),
            self._notes(verdict, assessed),
        )
        return self._measured(found, labels, scale) if labels else found

    def estimate(self, name: str, index: Index, domain: Evaluation) -> dict[str, Any]:
        """For `evaluate`: in plain accuracy or in an error, whatever the run's metric."""
        target, details = self.model.target, self.metrics["validation_details"]
        found = estimation.shifts(self.assessor.averages, domain)
        metric = ACCURACY if target.metric.is_share else MAE if target.absolute_error else RMSE
        if metric is ACCURACY and metric.key not in details and self.kept:  # Of tags, that all of a sample's are right.
            details = details | {metric.key: 1 - float(self.kept.home.validation.errors.nanmean())}
        if metric.key not in details:
            return found
        scale = Scale.of(target, details, metric)
        key = "estimated_accuracy" if metric is ACCURACY else "estimated_error"
        return {key: scale.score(RULE.loss(self._assess(name, index, scale).signs, scale).expected)} | found

    def _keyed(self, index: Index) -> Index:
        return with_keys(index) if self.model.uses_cache else index

    def _assess(self, name: str, index: Index, scale: Scale) -> Assessment:
        target = self.model.target
        most = _MOST_MASKS if target.dense else min(_MOST_SAMPLES, max(_MOST_ANSWERS // len(target.names), 200))
        return self.assessor.assess(self._keyed(index.take(random_rows(len(index), most))), scale, f"Reading {name}")

    def _notes(self, verdict: Verdict, assessed: Assessment) -> list[str]:
        notes = []
        if verdict == "no-warning":
            lead = "None of this points" if assessed.causes else "Nothing in the inputs or the answers points"
            notes.append(
                f"{lead} to a loss past the limit. That is no promise: labels can change their meaning unseen."
            )
        elif not assessed.causes:
            notes.append("No single sign is strong, but together they leave room for a loss past the limit.")
        if self.kept is None:
            notes.append(
                "The run keeps only averages of its data, so this is a rough audit. A new run gives a better one."
            )
        elif assessed.mended:
            notes.append(
                "The samples are most like those of a site that `update` has learned, and are compared with them."
            )
        return notes

    def _class_mix(self, mix: torch.Tensor, labels: SiteLabels | None) -> dict[str, float]:
        """For tags, each one's share of the samples; for masks, shares of the pixels; nothing for numbers."""
        target = self.model.target
        if not target.metric.is_share:
            return {}
        if labels and labels.random and not target.dense:
            meta = labels.samples.meta[labels.samples.has_label]
            stands_for, known = 1 / meta["weight"].to_numpy(np.float64), target.scorable(meta["label"])
            truth = target.as_matrix(target.encode(meta["label"][known])).double()
            shares = torch.from_numpy(stands_for[known] / stands_for.sum()) @ truth
            guess = _LABELS_LIKE_A_GUESS * (1 - len(labels) / len(labels.samples))
            mix = (len(labels) * shares + guess * mix) / (len(labels) + guess)
        return dict(zip(target.names, mix.tolist(), strict=True))

    def _measured(self, found: Finding, labels: SiteLabels, scale: Scale) -> Finding:
        """Labels replace all that was guessed. The causes stay, to explain them."""
        measured = measure(self.model, labels, scale.limit)
        note = f"By {counted(measured.labeled, 'label')}, the {scale.metric.title} is {scale.show(measured.estimate)}."
        if measured.guaranteed:
            note += " Each end of its range is wrong at most 5% of the time, wherever the labelling stopped."
        return replace(found, **vars(replace(measured, notes=[note, *measured.notes])))


def _clear_of_limit(loss: float, scale: Scale) -> float:
    """The score at which labels are counted. An estimate is too rough to say that the truth is near the limit."""
    allowed = scale.loss(scale.limit)
    return scale.score(min(loss, allowed - _NEAR_THE_LIMIT) if loss < allowed else max(loss, allowed + _NEAR_THE_LIMIT))
