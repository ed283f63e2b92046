"""All that a learner is given. There is no test domain and no hidden label in it."""

import copy
import math
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farshore.data.index import Index
from farshore.data.validation import split_into_folds, units, with_time_groups
from farshore.machine import find_device, reseed
from farshore.modalities.base import Modality
from farshore.models.backbone import Backbone
from farshore.nn.tensors import stack
from farshore.predictors.evidence import Evidence
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.targets import Target

_FEWEST_ANSWERS, _MOST_ANSWERS, _MOST_OUTPUTS = 500, 20_000, 2_000_000
"""Folds are added to the hold-out until there are so many out-of-fold answers, or outputs over all classes."""
_NO_FOLD = -1
_FEW_SAMPLES = 1000
"""Below this, the training samples make four folds, and otherwise three."""


@dataclass
class Job:
    settings: Settings
    """With every default filled in."""
    modality: Modality
    train: Index
    validation: Index
    unlabeled: Index
    folder: RunFolder
    """For the log and for checkpoints."""
    first_stage: Path | None = None
    """Where runs with the same first stage keep its result."""
    results: dict[str, Any] = field(default_factory=dict)
    """What the learner adds to `metrics.json`."""
    built: Backbone | None = None
    best_after: float = 0.0
    """The first share of training, whose weights are never kept as the best."""
    finish_by: float = math.inf
    """By `time.monotonic`. A network that is still training then keeps what it has."""
    evidence: Evidence | None = None
    """Set by a learner that has cross-validated. Without it, the model is judged on `validation`."""
    preprocessed: dict[Any, Any] = field(default_factory=dict)
    """Preprocessing that was fitted to some of the samples, for the other candidates of a run."""
    started: float = field(default_factory=time.monotonic)
    test_samples: int = 0
    """When the run began, and how many samples it scores after training: what `time_limit` must allow for."""

    @property
    def target(self) -> Target:
        return self.modality.target

    @property
    def device(self) -> torch.device:
        return find_device(self.settings.device)

    @property
    def backbone(self) -> Backbone:
        """The first use fits the data type's preprocessing to the training samples, and may download weights."""
        if self.built is None:
            assert self.settings.tune
            reseed(torch.device("cpu"), self.settings.seed, "backbone")
            self.built = self.modality.fit(self.train)
            self.built.set_tune(self.settings.tune)
        return self.built

    @cached_property
    def labeled(self) -> Index:
        return self.train.joined(self.validation)

    @property
    def keeps_hold_out(self) -> bool:
        """Whether users chose the validation samples, by their share or by a shipped split. No fit may have them."""
        shipped = (self.validation.meta["split"] == "validation").any()
        return self.settings.validation_fraction is not None or bool(shipped)

    @cached_property
    def groups(self) -> np.ndarray:
        """For `labeled`: samples with one number are not independent."""
        return units(with_time_groups(self.labeled))

    @property
    def _most_answers(self) -> int:
        return int(np.clip(_MOST_OUTPUTS // len(self.target.names), _FEWEST_ANSWERS, _MOST_ANSWERS))

    @cached_property
    def _fold_numbers(self) -> np.ndarray:
        """For `labeled`. A sample is in no fold if the fit without it would lack a class, or all samples."""
        train, labels = len(self.train), self.labeled.meta["label"]
        numbers = np.where(np.arange(len(labels)) < train, _NO_FOLD, 0)
        if 2 * len(self.validation) < self._most_answers:
            strata, count = self.target.strata(labels).to_numpy(), 4 if train < _FEW_SAMPLES else 3
            numbers[:train] = 1 + split_into_folds(self.groups[:train], strata[:train], count, self.settings.seed)
            usable = slice(train if self.keeps_hold_out else None)
            classes = labels.to_numpy() if self.target.has_classes else np.zeros(len(labels))
            needed = pd.Series(numbers[usable]).groupby(classes[usable]).transform("nunique").to_numpy() == 1
            numbers[:train][np.isin(self.groups[:train], self.groups[usable][needed])] = _NO_FOLD
        return numbers

    @cached_property
    def folds(self) -> list[np.ndarray]:
        """The positions in `labeled` that each fold scores. The first is the hold-out, which networks share."""
        numbers = self._fold_numbers
        order = np.lexsort((pd.factorize(self.labeled.meta["key"], sort=True)[0], numbers))
        scored = np.sort(order[numbers[order] != _NO_FOLD][: self._most_answers])
        return [scored[numbers[scored] == number] for number in np.unique(numbers[scored])]

    def without(self, fold: np.ndarray) -> "Job":
        """The job whose model answers for one of `folds`."""
        if (number := self._fold_numbers[fold[0]]) == 0:
            return self
        kept = self._fold_numbers != number
        kept[len(self.train) :] = not self.keeps_hold_out
        return self.on(self.labeled.take(kept))

    def on(self, train: Index) -> "Job":
        """The same job for other training samples, to which the preprocessing is fitted anew.

        A frozen pretrained backbone is shared, since it has learned nothing from the samples.
        """
        modality, shared = self.modality, self.modality.pretrained() and self.settings.tune == "head"
        if shared or self.target.dense:
            modality = copy.copy(modality)
            modality.settings = self.settings
        else:
            modality = type(modality)(self.settings, copy.deepcopy(modality.module))
            modality.target = self.target
        built = self.backbone if shared else None
        return replace(self, modality=modality, train=train, results={}, built=built, evidence=None)

    def evidence_from(self, outputs: list[Tensor], refitted: bool) -> Evidence:
        """From one model's outputs for each of the first `folds`."""
        folds, joined = self.folds[: len(outputs)], torch.cat(outputs)
        rows, numbers = np.concatenate(folds), np.repeat(np.arange(len(folds)), list(map(len, folds)))
        samples = self.labeled.take(rows)
        targets = stack(self.modality.targets(samples))
        return Evidence(samples, joined, targets, self.groups[rows], numbers, [joined], refitted)
