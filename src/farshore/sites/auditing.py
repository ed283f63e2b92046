"""Audits of the sites of one run."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from farshore.console import log
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.errors import UsageError, listing
from farshore.files import read_json
from farshore.inference import estimation
from farshore.inference.evaluation import Evaluation, describe_metric
from farshore.predictors import Predictor
from farshore.sites.assessment import Assessment, Scale, assess, next_step, unfamiliar, with_labels
from farshore.sites.columns import Change, changes, describe_columns
from farshore.sites.labels import LabelFile, positions
from farshore.sites.observations import Observations, is_numeric, observe, random_rows
from farshore.sites.reference import ReferenceSummary
from farshore.storage.folder import RunFolder

_MOST_SAMPLES, _MOST_MASKS, _MOST_ANSWERS = 2000, 100, 4_000_000
"""A larger site is judged on a random part."""
_CHUNK = 4096
_GROUPS, _GROUP_SIZE = 9, 5


def common_warnings(model: Predictor, index: Index) -> list[str]:
    """The warnings about these inputs, if most small groups of them draw one: a few odd samples spoil no site."""
    if not (found := model.warnings(index)):
        return []
    rows = np.random.default_rng(0).permutation(len(index))[: _GROUPS * _GROUP_SIZE]
    groups = np.array_split(rows, max(len(rows) // _GROUP_SIZE, 1))
    return found if 2 * sum(bool(model.warnings(index.take(group))) for group in groups) > len(groups) else []


@dataclass
class Site:
    assessment: Assessment
    samples: int
    index: Index
    """The samples that were looked at."""
    seen: Observations
    unfamiliar: torch.Tensor
    changes: list[Change]
    labeled: int = 0

    def summary(self) -> dict[str, Any]:
        found = self.assessment
        return {
            "verdict": found.verdict,
            "estimate": found.estimate,
            "interval": found.interval,
            "unfamiliar": float(self.unfamiliar.mean()),
            "samples": self.samples,
            "labeled": self.labeled,
            "reasons": found.reasons,
        }


class Auditor:
    def __init__(self, model: Predictor, folder: RunFolder, metrics: dict[str, Any]) -> None:
        self.model, self.metrics = model, metrics
        self.folder = folder
        self.kept, self.reference = ReferenceSummary.load(folder, model.target), read_json(folder.reference)

    @cached_property
    def scale(self) -> Scale:
        target = self.model.target
        if self.kept is None and not (target.has_classes or is_numeric(target)):
            raise UsageError(
                "This run keeps no samples, which an audit of tags needs. Train without --set keep=nothing."
            )
        return Scale.of(target, self.kept, self.reference, self.metrics)

    @property
    def measure(self) -> str:
        """What estimates are of, in words."""
        target, metric = self.model.target, self.scale.metric
        if target.dense:
            return "pixel accuracy"
        return metric.title if target.has_classes or is_numeric(target) else "share of samples with every tag right"

    def _observe(self, index: Index, title: str, labeled: bool = False) -> Observations:
        return observe(self.model, with_keys(index) if self.model.uses_cache else index, title, labeled)

    def unfamiliar(self, index: Index) -> np.ndarray:
        if self.kept is None:
            log.warning("The run keeps only averages of its data, so `unfamiliar` is rough. A new run is more exact.")
        chunks = (index.take(slice(start, start + _CHUNK)) for start in range(0, len(index), _CHUNK))
        found = [unfamiliar(self.kept, self.reference, self._observe(chunk, "Comparing")) for chunk in chunks]
        return torch.cat(found).float().numpy()

    def site(self, name: str, index: Index, labeled: Index | None = None) -> Site:
        """The labels of `index` are not read. `labeled` are some of its samples, from `LabelFile.samples`."""
        model, scale, total = self.model, self.scale, len(index)
        most = _MOST_MASKS if model.target.dense else min(_MOST_SAMPLES, max(_MOST_ANSWERS // len(model.classes), 200))
        index = index.take(random_rows(total, most))
        seen = self._observe(index, f"Reading {name}")
        moved = changes(self.kept.home.columns, describe_columns(model.modality, index)) if self.kept else []
        found = assess(model.target, self.kept, self.reference, scale, seen, moved, common_warnings(model, index))
        count = len(labeled) if labeled is not None else 0
        if labeled is not None and count:
            scored = self._observe(labeled, "Reading labeled samples", labeled=True)
            scored.errors = scored.errors.nan_to_num(1.0)  # A class that the model does not know.
            if strange := model.target.unknown_names(labeled.meta["label"]):
                found.reasons.insert(0, f"The labels hold names that the model does not know: {listing(strange)}.")
            valid = count >= total or bool((labeled.meta["purpose"] == "measuring").all())
            found = with_labels(found, seen, scored, total, valid)
        found.reasons += next_step(found, model.target, total, count)
        return Site(found, total, index, seen, unfamiliar(self.kept, self.reference, seen), moved, count)

    def summary(self, sites: dict[str, Site]) -> dict[str, Any]:
        scale = self.scale
        return describe_metric(scale.metric, self.model.target.name) | {
            "measure": self.measure,
            "validation": scale.score(scale.baseline),
            "limit": scale.score(scale.limit),
            "sites": {name: site.summary() for name, site in sites.items()},
        }

    def estimate(self, name: str, index: Index, domain: Evaluation) -> dict[str, Any]:
        """For `evaluate`. A run that keeps no samples gives the estimate that it always gave."""
        found = estimation.estimate(self.reference, domain, self.model)
        if self.kept is None:
            return found
        key = "estimated_accuracy" if self.scale.metric.is_share else "estimated_error"
        return found | {key: self.site(name, index).assessment.estimate}

    def usable_labels(self, file: LabelFile, labeled: Index, sites: Index) -> Index:
        """The labeled samples that can measure a site, each with that site as its domain."""
        labeled = with_keys(labeled)
        places = positions(sites.meta["address"], labeled.meta["address"])
        if (places < 0).any():
            places = np.where(places < 0, positions(with_keys(sites).meta["key"], labeled.meta["key"]), places)
        if (places < 0).all():
            raise UsageError(f"No input in {file.where} is a sample of {listing(sites.domains)}. Check --labels.")
        if (places < 0).any():
            log.warning("%d labels in %s belong to none of the sites, and are not used.", sum(places < 0), file.where)
        labeled = replace(labeled, meta=labeled.meta.assign(domain=sites.meta["domain"].to_numpy()[places]))
        labeled = labeled.take((places >= 0) & ~pd.Series(places).duplicated().to_numpy())
        if (learned := labeled.meta["key"].isin(self.kept.learned_keys if self.kept else ()).to_numpy()).any():
            log.warning("The model has learned from %d of these labels, so they cannot measure it.", learned.sum())
            labeled = labeled.take(~learned)
        if not len(labeled):
            return labeled
        if file.predicted and not self._observe(labeled, "Comparing", labeled=True).errors.nan_to_num(1).gt(1e-4).any():
            log.warning("All labels in %s equal the model's answers, and are not used.", file.where)
            return labeled.take(slice(0))
        measuring = (labeled.meta["purpose"] == "measuring").to_numpy()
        if not measuring.all():
            log.warning(
                "%d labels in %s were not picked by `farshore suggest --for measuring`. Only such a random choice "
                "gives a valid interval, so the others count only at sites that have none.",
                sum(~measuring),
                file.where,
            )
        return labeled.take(measuring | ~labeled.meta["domain"].isin(labeled.meta["domain"][measuring]).to_numpy())
