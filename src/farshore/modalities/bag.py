"""Bags of weighted features: what sparse files and counted words have in common."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore import settings as config
from farshore.modalities.base import Defaults
from farshore.models.mlp import Hidden
from farshore.nn.tensors import Samples, stack

DEFAULTS = Defaults(epochs=15, batch_size=64, lr=1e-3)


class BagOptions(config.Options):
    weighting: Literal["tfidf", "raw"] = "tfidf"
    """`tfidf` damps large values, weighs rare features up and gives rows one length; `raw` keeps the values."""
    hidden: Hidden = (128, 64)
    """The widths of the MLP's two layers."""
    dropout: float = Field(0.4, ge=0, lt=1)
    """After each of the MLP's layers."""
    blank: float = Field(0.5, ge=0, lt=1)
    """The share of a sample's features that training hides from the MLP."""


@dataclass(frozen=True)
class Entries:
    """The values that some samples list, end to end."""

    counts: np.ndarray
    """Entries per sample."""
    features: np.ndarray
    values: np.ndarray


class Bag:
    """Maps feature numbers to a model's inputs. A decoded sample is (entries, 2): input and value."""

    def __init__(self, features: np.ndarray, weights: np.ndarray, options: BagOptions) -> None:
        """`features` ascend. One of weight 0 was not seen in training, and is dropped."""
        self.features, self.weights, self.options = features, weights, options

    @classmethod
    def fit(cls, entries: Entries, most: int, options: BagOptions) -> "Bag":
        """Input `i` is feature `i` if all are below `most`; otherwise the `most` commonest are kept."""
        features, samples = np.unique(entries.features[entries.values != 0], return_counts=True)
        weights = np.ones(len(features))
        if options.weighting == "tfidf":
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

    def find(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's input, and whether it has one."""
        inputs = np.searchsorted(self.features, features).clip(max=len(self) - 1)
        return inputs, (self.features[inputs] == features) & (self.weights[inputs] > 0)

    def decode(self, entries: Entries) -> list[Tensor]:
        inputs, known = self.find(entries.features)
        rows = np.repeat(np.arange(len(entries.counts)), entries.counts)[known]
        inputs, values = inputs[known], entries.values[known].astype(np.float64)
        if self.options.weighting == "tfidf":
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
