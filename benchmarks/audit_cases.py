"""What an audit without labels sees at each site of a stored run, beside what the run really lost there."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import published_estimators as published
import torch
from suite.records import Record

from farshore.adapters import Site
from farshore.adapters.auto import Auto
from farshore.run.opened import OpenRun
from farshore.sites import adaptation, updating
from farshore.sites.assessment import Assessor, growth_by_mix
from farshore.sites.scale import Scale
from farshore.sites.suggesting import typical_samples
from farshore.targets.classes import ACCURACY

_MOST_SAMPLES, _FEWEST_SAMPLES, _LABELS = 400, 20, 20
_RAREST_CLASS = 0.2
"""In a skewed site, the share that is left of one class. All of another is left, and the rest lie between."""


class Cases:
    def __init__(self, record: Record, data: Path) -> None:
        self.record, self.target, self.samples = record, record.target, record.samples(data)
        self.run, self.random = OpenRun(record.path, "cpu"), np.random.default_rng(0)
        self.assessor, self.scale = self.run.auditor.assessor, self.run.auditor.scale

    def __iter__(self) -> Iterator[dict]:
        """Each real site and fresh samples of the labeled domain; some skewed; the worst site, updated and adapted."""
        record, losses = self.record, {}
        if self.target.dense:
            for site, score in self.run.metrics["test"].items():
                yield self._case("site", site, self.assessor.assess(self.samples[site], self.scale, site), score)
        for site, stored in record.domains.items():
            if len(rows := self._shuffled(site)) < _FEWEST_SAMPLES // 2:
                continue
            kind = "fresh" if site == record.labeled else "site"
            yield (case := self._audit(kind, site, rows, self.assessor))
            losses[site] = case["loss"] if kind == "site" else -np.inf
            if self.target.has_classes and site in (record.labeled, *record.sites[:2]):
                classes = len(self.target.names)
                kept = (_RAREST_CLASS ** (self.random.permutation(classes) / (classes - 1)))[stored["targets"][rows]]
                if len(rows := rows[self.random.random(len(rows)) < kept / kept.max()]) >= _FEWEST_SAMPLES:
                    yield self._audit(f"skewed {kind}", site, rows, self.assessor)
        if losses and losses[worst := max(losses, key=losses.get)] > 0.1:
            yield from self._mended(worst)

    def _shuffled(self, site: str) -> np.ndarray:
        return self.random.permutation(len(self.record.domains[site]["targets"]))

    def _mended(self, site: str) -> Iterator[dict]:
        """An update learns from one half of the site, and is audited on the other, and at one more site."""
        stored, model, reference = self.record.domains[site], self.run.model, self.assessor.reference
        first, second = (half[:_MOST_SAMPLES] for half in np.array_split(self._shuffled(site), 2))
        if len(second) < 2 * _LABELS:
            return
        picked = typical_samples(stored["outputs"].take(first).member_features, _LABELS, np.zeros(len(first), bool))
        rows, targets = np.concatenate([first[picked], np.delete(first, picked)]), stored["targets"][first[picked]]
        home = adaptation.home_of(reference, self.target)
        unlabeled = Site(model, self.samples[site].take(rows), home, read=stored["outputs"].take(rows))
        adapted, reason = adaptation.fit(Auto(), unlabeled)
        if not reason:
            yield self._audit("adapted", site, second, replace(self.assessor, model=adapted))
        labeled = replace(unlabeled, labels=self.target.as_matrix(targets))
        updated, reason = adaptation.fit(Auto(), labeled)
        if not reason:
            summary = updating._summarize(updated, labeled, updating._left_out(Auto(), labeled), targets)
            assessor = Assessor(updated, replace(reference, sites=[summary]), self.assessor.averages)
            yield self._audit("updated", site, second, assessor)
            for other in [each for each in self.record.sites if each != site][:1]:
                yield self._audit("updated elsewhere", other, self._shuffled(other), assessor)

    def _audit(self, kind: str, site: str, rows: np.ndarray, assessor: Assessor) -> dict:
        stored, target, rows = self.record.domains[site], self.target, np.sort(rows[:_MOST_SAMPLES])
        outputs = stored["outputs"]
        if assessor.model is not self.run.model:
            outputs = replace(outputs, outputs=assessor.model.correct(outputs.matrix, outputs.member_features))
        # A mix of classes changes no recall, so the whole site gives the truth, with less noise.
        whole = kind in ("site", "fresh", "updated elsewhere") or (
            kind.startswith("skewed") and target.metric.class_balance == 1
        )
        scored = slice(None) if whole else rows
        score = target.score(outputs.matrix[scored], stored["targets"][scored])
        assessed = assessor.assess(self.samples[site].take(rows), self.scale, site, outputs.take(rows))
        case = self._case(kind, site, assessed, score)
        if target.has_classes:
            truth = target.as_matrix(stored["targets"][rows]).mean(0)
            counted = target.mix(outputs.matrix[rows])
            case["mix errors"] = [float((each - truth).abs().sum() / 2) for each in (assessed.mix, counted)]
            case["published"] = self._published(site, rows) if kind == "site" else {}
        if target.has_classes and assessor is self.assessor:
            scale = Scale.of(target, self.run.metrics["validation_details"], ACCURACY)
            case["plain accuracy"] = {
                "scale": vars(scale) | {"metric": ACCURACY.name},
                "signs": case["signs"] | {"by_mix": growth_by_mix(assessor.reference.home, assessed.mix)},
                "loss": scale.loss(1 - float(target.errors(outputs.matrix[rows], stored["targets"][rows]).mean())),
            }
        return case

    def _case(self, kind: str, site: str, assessed, score: float) -> dict:
        scale: Scale = self.scale
        return {
            "task": self.record.task,
            "pair": f"{self.record.labeled} to {site}",
            "kind": kind,
            "target": self.target.name,
            "scale": vars(scale) | {"metric": scale.metric.name},
            "signs": asdict(assessed.signs),
            "cause": next((cause.text for cause in assessed.causes), ""),
            "loss": scale.loss(score),
        }

    def _published(self, site: str, rows: np.ndarray) -> dict[str, float]:
        """Two of them need samples of the labeled domain, and get its fresh ones."""
        home, model = self.assessor.reference.home, self.run.model
        fresh, stored = (self.record.domains[name] for name in (self.record.labeled, site))
        usual, found = (
            fresh["outputs"].take(self._shuffled(self.record.labeled)[:_MOST_SAMPLES]),
            stored["outputs"].take(rows),
        )
        answers, features = model.answers(found.matrix), home.features
        estimates = {
            "ATC": published.atc(home.validation.answers, home.validation.errors.nan_to_num(1), answers),
            "CBPE": published.cbpe(home.validation.answers, answers, self.target.metric.class_balance == 1),
            "disagreement discrepancy": published.disagreement_discrepancy(
                features.join(usual.member_features), usual.matrix, features.join(found.member_features), answers
            ),
        }
        if len(stored["answers"]) > 1:
            estimates["agreement on the line"] = published.agreement_on_the_line(
                fresh["answers"], stored["answers"], self.scale.validation
            )
        return estimates


@torch.no_grad()
def measure(record: Record, data: Path) -> list[dict]:
    return list(Cases(record, data))
