"""Learners that fit a head to features in one go: what linear models and trees share."""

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

from farshore.console import progress
from farshore.data.index import Index
from farshore.errors import UsageError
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
_MOST_VALIDATION, _MOST_UNLABELED = 20_000, 10_000
_FOLDS = 5
_FEW_TO_CALIBRATE = 300


@dataclass
class Features:
    """A job as matrices on the CPU."""

    job: Job
    x: Tensor
    """(N, D), standardized."""
    y: Tensor
    """As `Target.encode` gives them."""
    groups: np.ndarray
    """Rows with one number are copies or neighbours, and belong in one fold."""
    validation: tuple[Tensor, Tensor]
    read: Callable[[Index], Tensor]
    """The features of other samples."""
    standardize: nn.Module | None
    """The layer that made `x` of a frozen backbone's features; None if more than that lies between them."""
    records: list[dict[str, Any]] = field(default_factory=list)

    @property
    def target(self) -> Target:
        return self.job.target

    @cached_property
    def loss_weights(self) -> Tensor | None:
        power = self.job.settings.class_balance
        return (
            self.target.loss_weights([self.job.target.encode(self.job.train.meta["label"])], power) if power else None
        )

    def unlabeled(self) -> Iterator[tuple[str, Tensor]]:
        """Each unlabeled domain's name and features."""
        for domain in self.job.unlabeled.domains:  # Sorted by hash, so the first are a random choice.
            yield domain, self.read(self.job.unlabeled.of(domain).take(slice(_MOST_UNLABELED)))

    def take(self, rows: Tensor) -> "Features":
        return replace(self, x=self.x[rows], y=self.y[rows], groups=self.groups[rows.numpy()], records=[])

    def folds(self, count: int = _FOLDS) -> list[Tensor]:
        """Which rows each fold holds out. The groups are dealt out in turn, in the order of their labels."""
        _, first, numbers = np.unique(self.groups, return_index=True, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(first))
        labels = self.y.reshape(len(self.y), -1)[:, 0].numpy()[first]
        places = np.argsort(order[np.argsort(labels[order], kind="stable")])
        return [torch.from_numpy(places[numbers] % count == fold) for fold in range(min(count, len(first)))]

    def record(self, event: str, **values: Any) -> None:
        """A line for the run's log."""
        self.records.append({"event": event, **values})


class HeadLearner(Learner):
    """Override `fit_head`. A backbone that is not frozen trains first, by the run's other methods or by `erm`."""

    most_samples: ClassVar[int] = 50_000
    """Larger training sets are thinned, the commonest labels first."""

    @abstractmethod
    def fit_head(self, data: Features) -> nn.Module:
        """A module from features (N, D) to outputs (N, K), of layers that `farshore.nn.portable` can describe."""

    def standardizer(self, features: Tensor, job: Job) -> Standardize | ScaleColumns:
        """A pretrained backbone's features are brought to unit length; any others are scaled column by column."""
        return Standardize(features.shape[1]) if job.modality.pretrained() else ScaleColumns(features.shape[1])

    def rehearse(self, job: Job) -> None:
        self._network: NetworkLearner | None = None
        if several := [method.name for method in self.methods if method.needs.domains == "several-labeled"]:
            raise UsageError(f"{several[0]} and {self.name} cannot be joined: {self.name} fits one head. Drop one.")
        if self.methods or job.backbone.tune != "head":
            self._network = NetworkLearner(NetworkLearner.Options(), self.methods or combine("erm", job.settings))
            self._network.rehearse(job)

    def fit(self, job: Job) -> NetworkPredictor:
        if "_network" not in vars(self):
            self.rehearse(job)
        network = vars(self).pop("_network")
        model = network.fit(job) if network else _frozen(job)
        reseed(torch.device("cpu"), job.settings.seed, "head")
        data = self._features(job, model, fresh=not network)
        started = time.perf_counter()
        head = self.fit_head(data).eval()
        job.results.setdefault("train_samples_per_second", len(data.x) / (time.perf_counter() - started))
        if job.target.has_intervals and not network and len(job.validation) < _FEW_TO_CALIBRATE:
            whole = len(data.x) == len(job.train) and len(data.folds()) == _FOLDS
            model.cross_validate = partial(self._cross_validate, data) if whole else None
        _write_log(job, data, head, job.folder.read_log() if network else [])
        model.net.head = Head(head).to(job.device).eval()
        return model

    def _features(self, job: Job, model: NetworkPredictor, fresh: bool) -> Features:
        net, reader = model.net, model.reader

        @torch.no_grad()
        def read(index: Index, role: str = "unlabeled") -> Tensor:
            features = torch.empty(len(index), net.width)
            with progress(f"Computing features of {role} samples", len(index)) as advance:
                for rows, samples in reader.stream(index):
                    features[rows] = net.features(reader.inputs(samples)).float().cpu()
                    advance(len(rows))
            return features

        most = min(self.most_samples, _MOST_VALUES // max(net.width, 4 * net.classes))
        train = job.train.take(_thinned(job.target.strata(job.train.meta["label"]), max(most, 2 * net.classes)))
        x = read(train, "training")
        if fresh:
            layer = self.standardizer(x, job)
            layer.fit(x)
            x, net.standardize = layer(x), layer.to(job.device)
        validation = job.validation.take(_thinned(job.validation.meta["label"], min(most, _MOST_VALIDATION)))
        held = read(validation, "validation"), stack(job.modality.targets(validation))
        groups = pd.factorize(train.meta["group"].mask(train.meta["group"] == "", train.meta["key"]))[0]
        return Features(
            job, x, stack(job.modality.targets(train)), groups, held, read, net.standardize if fresh else None
        )

    @torch.no_grad()
    def _cross_validate(self, data: Features) -> Tensor:
        """A small validation set gives rough intervals, and these outputs join it (cross-conformal, Vovk 2015)."""
        outputs = torch.empty(len(data.x), len(data.target.names))
        for held in data.folds():
            outputs[held] = self.fit_head(data.take(~held)).eval()(data.x[held])
        return outputs


def _frozen(job: Job) -> NetworkPredictor:
    net = Network(job.backbone, len(job.target.names))
    net.standardize = nn.Identity()
    net.set_neck(nn.Identity(), net.width)
    return NetworkPredictor(job.modality, net, job.device)


def _thinned(strata: pd.Series, most: int) -> np.ndarray:
    """Every stratum gives its first sample before any gives its second."""
    if len(strata) <= most:
        return np.arange(len(strata))
    order = np.random.default_rng(0).permutation(len(strata))
    shuffled = pd.Series(strata.to_numpy()[order])
    return np.sort(order[np.argsort(shuffled.groupby(shuffled).cumcount().to_numpy(), kind="stable")[:most]])


@torch.no_grad()
def _write_log(job: Job, data: Features, head: nn.Module, before: list[dict[str, Any]]) -> None:
    scores, step = job.target.scores(), max((record["step"] for record in before), default=0)
    scores.add(head(data.validation[0]), data.validation[1])
    result = {"score": scores.score(), "loss": scores.loss, "count": scores.count}
    records = [
        {"event": "stage", "epochs": 1, "steps": 0, "keep": "last"},
        *data.records,
        {"event": "validation", "epoch": 1, "lr": 0.0, "train": {}, **result},
        {"event": "kept", "kept_step": step},
    ]
    job.folder.write_log([*before, *(record | {"stage": "solve", "step": step} for record in records)])
