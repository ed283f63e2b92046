"""Bags of weighted features: what sparse files and counted words have in common."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from farshore import settings as config
from farshore.data.index import Index
from farshore.modalities.base import Defaults, Modality
from farshore.models import own
from farshore.models.backbone import Backbone, Block, Readout
from farshore.models.mlp import Hidden, mlp
from farshore.nn.tensors import Samples, stack

DEFAULTS = Defaults(epochs=7, batch_size=64, lr=3e-4)
BACKBONES = ("mlp", "counts")
"""`counts` has no weights: its features are the weighted counts themselves."""


class BagOptions(config.Options):
    weighting: Literal["relevance", "tfidf", "raw"] = "relevance"
    """Weigh up the features that tell the training classes apart, or the rare ones; or keep the values as they are."""
    hidden: Hidden = (256, 128)
    """The widths of the MLP's two layers."""
    dropout: float = Field(0.4, ge=0, lt=1)
    """After each of the MLP's layers."""
    blank: float = Field(0.1, ge=0, lt=1)
    """The share of a sample's features that training hides from the MLP."""


@dataclass(frozen=True)
class Entries:
    """The values that some samples list, end to end."""

    counts: np.ndarray
    """Entries per sample."""
    features: np.ndarray
    values: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.counts)), self.counts)


def class_labels(modality: Modality, train: Index) -> pd.Series | None:
    """None where the labels are numbers or tags."""
    return train.meta["label"] if modality.target.has_classes else None


def _relevance(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Per feature, the log of its highest over its lowest smoothed rate in a class, from each entry's two numbers.

    For two classes this is the size of Naive Bayes' log-count ratio. The floor keeps features that only act together.
    """
    from scipy.sparse import csc_array

    totals = np.bincount(classes)
    rates = csc_array((totals.mean() / totals[classes], (classes, features)))
    return np.log((rates.max(0).toarray().ravel() + 2) / (rates.min(0).toarray().ravel() + 2)) + 0.1


class Bag:
    """Maps feature numbers to a model's inputs. A decoded sample is (entries, 2): input and value."""

    def __init__(self, features: np.ndarray, weights: np.ndarray, options: BagOptions) -> None:
        """`features` ascend. One of weight 0 was not seen in training, and is dropped."""
        self.features, self.weights, self.options = features, weights, options

    @classmethod
    def fit(cls, entries: Entries, labels: pd.Series | None, most: int, options: BagOptions) -> "Bag":
        """Input `i` is feature `i` if all are below `most`; otherwise the `most` commonest are kept.

        Relevance needs class `labels`. Without them, features are weighted by tf-idf.
        """
        listed = entries.values != 0
        features, numbers, samples = np.unique(entries.features[listed], return_inverse=True, return_counts=True)
        weights = np.ones(len(features))
        if options.weighting == "relevance" and labels is not None:
            weights = _relevance(numbers, pd.factorize(pd.factorize(labels)[0][entries.rows[listed]])[0])
        elif options.weighting != "raw":
            weights += np.log((1 + len(entries.counts)) / (1 + samples))
        if features[-1] < most:
            return cls(np.arange(features[-1] + 1), np.bincount(features, weights), options)
        kept = np.sort(np.argsort(-samples, kind="stable")[:most])
        return cls(features[kept], weights[kept], options)

    def describe(self) -> dict[str, Any]:
        return {"features": self.features.tolist(), "weights": self.weights.tolist()}

    @classmethod
    def restore(cls, description: dict[str, Any], options: BagOptions) -> "Bag":
        return cls(np.array(description["features"]), np.array(description["weights"]), options)

    def __len__(self) -> int:
        return len(self.features)

    def backbone(self, name: str | None, module: nn.Module | None) -> Backbone:
        if module is not None:
            return own.wrap(module, len(self))
        if name == "counts":
            return Backbone([Block(nn.Identity(), "flat", len(self))], Readout(), len(self))
        return mlp(len(self), self.options.hidden, self.options.dropout)

    def find(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's input, and whether it has one."""
        inputs = np.searchsorted(self.features, features).clip(max=len(self) - 1)
        return inputs, (self.features[inputs] == features) & (self.weights[inputs] > 0)

    def decode(self, entries: Entries) -> list[Tensor]:
        inputs, known = self.find(entries.features)
        rows = entries.rows[known]
        inputs, values = inputs[known], entries.values[known].astype(np.float64)
        if self.options.weighting != "raw":
            values = np.sign(values) * np.log1p(np.abs(values)) * self.weights[inputs]
            values /= np.sqrt(np.bincount(rows, values**2))[rows].clip(min=1e-30)
        pairs = torch.from_numpy(np.stack([inputs, values], axis=1).astype(np.float32))
        return (
            list(pairs.split(np.bincount(rows, minlength=len(entries.counts)).tolist())) if len(entries.counts) else []
        )

    def inputs(self, samples: Samples, blank: float = 0.0) -> Tensor:
        """(N, inputs), with a random share `blank` of the entries hidden."""
        inputs, values = stack(samples).unbind(2)
        return values.new_zeros(len(values), len(self)).scatter_add_(1, inputs.long(), F.dropout(values, blank))
