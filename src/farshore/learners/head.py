"""Learners that fit a head to features in one go: what linear models and trees share."""

import copy
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from farshore.console import progress, silent
from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.features.reader import Reader
from farshore.learners.base import Learner
from farshore.learners.network import NetworkLearner
from farshore.machine import reseed
from farshore.methods.combine import combine
from farshore.models.network import Head, Network
from farshore.nn.layers import ScaleColumns, Standardize
from farshore.nn.tensors import stack
from farshore.predictors.network import NetworkPredictor
from farshore.targets import Target
from farshore.training.job import Job

_MOST_VALUES = 200_000_000
"""Of the training features; and a quarter as many outputs."""
_MOST_UNLABELED, _MOST_SHARED_VALUES = 10_000, 2_000_000


@dataclass
class Features:
    """A job's training samples as matrices on the CPU."""

    job: Job
    x: Tensor
    """(N, D), standardized."""
    y: Tensor
    """As `Target.encode` gives them."""
    read: Callable[[Index], Tensor]
    """The features of other samples."""
    standardize: nn.Module | None
    """The layer that made `x` of a frozen backbone's features; None if more than that lies between them."""
    records: list[dict[str, Any]] = field(default_factory=list)
    final: bool = False
    """Whether the head will be kept, and is not just tested."""

    @property
    def target(self) -> Target:
        return self.job.target

    @cached_property
    def loss_weights(self) -> Tensor | None:
        power = self.job.settings.class_balance
        return self.target.loss_weights([self.target.encode(self.job.train.meta["label"])], power) if power else None

    def unlabeled(self) -> Iterator[tuple[str, Tensor]]:
        """Each unlabeled domain's name and features."""
        for domain in self.job.unlabeled.domains:  # Sorted by hash, so the first are a random choice.
            yield domain, self.read(self.job.unlabeled.of(domain).take(slice(_MOST_UNLABELED)))

    def record(self, event: str, **values: Any) -> None:
        """A line for the run's log."""
        self.records.append({"event": event, **values})


@dataclass
class Fold:
    """The samples to fit to, and `x` and `y` of those that were left out."""

    train: Features
    x: Tensor
    y: Tensor


Folds = Callable[[], Iterator[Fold]]
"""Makes one fold at a time, since wide features would not all fit in memory."""


class HeadLearner(Learner):
    """Override `fit_head`. A backbone that is not frozen trains first, by the run's other methods or by `erm`.

    On a frozen backbone the head is cross-validated, and then fitted to all labeled samples.
    """

    most_samples: ClassVar[int] = 50_000
    """Larger training sets are thinned, the commonest labels first."""

    @abstractmethod
    def fit_head(self, data: Features) -> nn.Module:
        """A module from features (N, D) to outputs (N, K), of layers that `farshore.nn.portable` can describe."""

    def cross_validate(self, job: Job, folds: Folds) -> list[Tensor]:
        """The outputs for each fold. It comes first, so a learner may choose here what `fit_head` then uses."""
        return [_outputs(self.fit_head(fold.train), fold.x) for fold in folds()]

    def standardizer(self, features: Tensor, job: Job) -> Standardize | ScaleColumns:
        """A pretrained backbone's features are brought to unit length; any others are scaled column by column."""
        return Standardize(features.shape[1]) if job.modality.pretrained() else ScaleColumns(features.shape[1])

    def validate(self, job: Job) -> None:
        self._network: NetworkLearner | None = None
        if several := [method.name for method in self.methods if method.needs.domains == "several-labeled"]:
            raise UsageError(f"{several[0]} and {self.name} cannot be joined: {self.name} fits one head. Drop one.")
        if self._trains_backbone(job):
            self._network = NetworkLearner(NetworkLearner.Options(), self.methods or combine("erm", job.settings))
            self._network.validate(job)

    def _trains_backbone(self, job: Job) -> bool:
        return bool(self.methods) or job.settings.tune != "head"

    def fit(self, job: Job) -> NetworkPredictor:
        if "_network" not in vars(self):
            self.validate(job)
        network = vars(self).pop("_network")
        self._trained = network.fit(job) if network else None
        self._shared = _SharedFeatures(self._trained or _frozen(job)) if network or job.modality.pretrained() else None
        uses_all = not network and not job.keeps_hold_out
        final = job.on(job.labeled) if uses_all else job
        model, data = self._features(final)
        data.final = True
        if self._shared and job.unlabeled.domains and self.needs.domains == "unlabeled":
            list(data.unlabeled())  # With progress, which the folds do not show.

        reseed(torch.device("cpu"), job.settings.seed, "folds")
        if self._shared:
            self._shared.read(job.labeled.take(np.concatenate(job.folds)), "validation")
        with progress("Cross-validating", len(job.folds)) as advance, silent():
            outputs = self.cross_validate(job, partial(self._folds, job, advance))
        evidence = job.evidence_from(outputs if uses_all else outputs[:1], refitted=uses_all)
        job.evidence = replace(evidence, probe=partial(self._probe, job)) if uses_all else None

        started = time.perf_counter()
        self._attach_head(model, data)
        job.results.setdefault("train_samples_per_second", len(data.x) / (time.perf_counter() - started))
        scores = job.target.scores()
        scores.add(evidence.outputs, evidence.targets)
        result = {"score": scores.score(), "loss": scores.loss, "count": scores.count}
        _write_log(job, data.records, result, job.folder.read_log() if network else [])
        return model

    def refit(self, job: Job) -> NetworkPredictor:
        if self._trains_backbone(job):
            return self.fit(job)
        model, data = self._features(job)
        self._attach_head(model, data)
        return model

    def _probe(self, job: Job) -> NetworkPredictor:
        with silent():
            return self.refit(job)

    def _attach_head(self, model: NetworkPredictor, data: Features) -> None:
        reseed(torch.device("cpu"), data.job.settings.seed, "head")
        model.net.head = Head(self.fit_head(data)).to(model.device).eval()

    def _folds(self, job: Job, advance: Callable[[int], None]) -> Iterator[Fold]:
        for rows in job.folds:
            try:
                _, data = self._features(job.without(rows))
            except UsageError:  # Without this fold no column varies, or no text has a word.
                _, data = self._features(replace(job, train=job.without(rows).train, built=job.backbone))
            held = job.labeled.take(rows)
            yield Fold(data, data.read(held), stack(job.modality.targets(held)))
            advance(1)

    def _features(self, job: Job) -> tuple[NetworkPredictor, Features]:
        """A model that lacks only its head, and what to fit the head to."""
        job, shared = (job, self._shared) if self._shared else _prepared(job)
        model = self._trained or _frozen(job, shared.model.reader if self._shared else None)
        read = shared.read
        most = min(self.most_samples, _MOST_VALUES // max(model.net.width, 4 * model.net.classes))
        train = thinned(job.train, job.target, max(most, 2 * model.net.classes))
        x, y = read(train, "training"), stack(job.modality.targets(train))
        if self._trained:
            return model, Features(job, x, y, lambda index: read(index, "unlabeled"), None)
        layer = self.standardizer(x, job)
        layer.fit(x)
        model.net.standardize = copy.deepcopy(layer).to(job.device)
        return model, Features(job, layer(x), y, lambda index: layer(read(index, "unlabeled")), layer)


class _SharedFeatures:
    """Those of one backbone with its preprocessing. With `remembers`, each sample's are computed once."""

    def __init__(self, model: NetworkPredictor, remembers: bool = True) -> None:
        self.model, self._remembers = model, remembers
        self._by_key: dict[str, Tensor] = {}

    def read(self, index: Index, role: str) -> Tensor:
        if not self._remembers:
            return read_features(self.model, index, role)
        keys = index.meta["key"].tolist()
        if new := list({key: row for row, key in enumerate(keys) if key not in self._by_key}.values()):
            self._by_key.update(
                zip((keys[row] for row in new), read_features(self.model, index.take(new), role), strict=True)
            )
        return torch.stack([self._by_key[key] for key in keys])


def _prepared(job: Job) -> tuple[Job, _SharedFeatures]:
    """The job with fitted preprocessing. On small data, candidates that preprocess alike share each fold's."""
    samples = int(pd.util.hash_pandas_object(job.train.meta[["key", "label"]], index=False).to_numpy().sum())
    key = (job.settings.backbone, job.modality.options.model_dump_json(), samples)
    if (shared := job.preprocessed.get(key)) is None:
        small = len(job.labeled) * job.backbone.width <= _MOST_SHARED_VALUES
        shared = _SharedFeatures(_frozen(job), remembers=small)
        job.preprocessed.update({key: shared} if small else {})
    modality = copy.copy(shared.model.modality)
    modality.settings = job.settings
    return replace(job, modality=modality, built=shared.model.net.backbone), shared


@torch.no_grad()
def read_features(model: NetworkPredictor, index: Index, role: str) -> Tensor:
    features = torch.empty(len(index), model.net.width)
    with progress(f"Computing features of {role} samples", len(index)) as advance:
        for rows, samples in model.reader.stream(index):
            features[rows] = model.net.features(model.reader.inputs(samples)).float().cpu()
            advance(len(rows))
    return features


@torch.no_grad()
def _outputs(head: nn.Module, features: Tensor) -> Tensor:
    return head.eval()(features)


def _frozen(job: Job, reader: Reader | None = None) -> NetworkPredictor:
    """A `reader` of the same backbone has already hashed its weights."""
    net = Network(job.backbone, len(job.target.names))
    net.standardize = nn.Identity()
    net.set_neck(nn.Identity(), net.width)
    model = NetworkPredictor(job.modality, net, job.device)
    model.reader = reader or model.reader
    return model


def thinned(samples: Index, target: Target, most: int) -> Index:
    """Every stratum gives its first sample before any gives its second. By hash, so that folds choose alike."""
    if len(samples) <= most:
        return samples
    order = samples.meta["key"].argsort(kind="stable").to_numpy()
    strata = pd.Series(target.strata(samples.meta["label"]).to_numpy()[order])
    return samples.take(np.sort(order[np.argsort(strata.groupby(strata).cumcount().to_numpy(), kind="stable")[:most]]))


def _write_log(job: Job, found: list[dict[str, Any]], result: dict[str, Any], before: list[dict[str, Any]]) -> None:
    step = max((record["step"] for record in before), default=0)
    records = [
        {"event": "stage", "epochs": 1, "steps": 0, "keep": "last"},
        *found,
        {"event": "validation", "epoch": 1, "lr": 0.0, "train": {}, **result},
        {"event": "kept", "kept_step": step},
    ]
    job.folder.write_log([*before, *(record | {"stage": "solve", "step": step} for record in records)])
