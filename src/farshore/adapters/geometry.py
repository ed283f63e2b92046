"""Linear algebra on a domain's summary: its classes' means, a ridge fit, and how far a site lies from it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from scipy.optimize import nnls
from torch import Tensor

from farshore.adapters.summary import FeatureSummary, capped
from farshore.nn.least_squares import principal_axes

_MOVED_BY_CHANCE, _MOVED_BY_SCATTER = 2.5, 0.01
"""A site has moved if its mean's squared distance is this multiple of chance, and this share of its scatter."""


@dataclass
class Covariance:
    """Of low rank, plus a multiple of the identity. A penalty is a multiple of the features' mean variance."""

    variances: Tensor
    axes: Tensor
    rest: Tensor

    def power(self, x: Tensor, penalty: float, exponent: float) -> Tensor:
        """(N, D) times this power of the covariance plus the penalty."""
        floor = (self.rest + penalty * (self.rest + self.variances.sum() / len(self.axes))).clamp(min=1e-9)
        return (
            x * floor**exponent
            + (x @ self.axes * ((self.variances + floor) ** exponent - floor**exponent)) @ self.axes.T
        )


class Geometry:
    """With `classes`, each class weighs the same, and a change in their mix is told from a move."""

    def __init__(self, summary: FeatureSummary, outputs: int, classes: bool) -> None:
        self.summary, self.classes = summary, classes
        self.labels = torch.nn.functional.pad(summary.labels, (0, outputs - summary.labels.shape[1]))
        self.counts = summary.counts @ self.labels
        shares = summary.counts * (self.labels @ (1 / self.counts.clamp(min=1)) if classes else 1)
        self.shares = shares / shares.sum()
        self.mean, self.mean_label = self.shares @ summary.centres, self.shares @ self.labels

    @cached_property
    def class_means(self) -> Tensor:
        """(K, D), from `mean`. A class that the summary lacks lies at 0."""
        sums = (self.labels * self.summary.counts[:, None]).T @ (self.summary.centres - self.mean)
        return sums / self.counts.clamp(min=1e-9)[:, None]

    def _covariance(self, centres: Tensor) -> Covariance:
        summary = self.summary
        rows = torch.cat([centres * self.shares[:, None].sqrt(), (summary.axes * summary.variances.sqrt()).T])
        return Covariance(*principal_axes(rows), summary.rest.mean())

    @cached_property
    def total(self) -> Covariance:
        return self._covariance(self.summary.centres - self.mean)

    @cached_property
    def within_classes(self) -> Covariance:
        centres = self.summary.centres - self.mean
        return self._covariance(centres - self.labels @ self.class_means) if self.classes else self.total

    def ridge(self, penalty: float) -> Tensor:
        """The weights (K, D) of ridge regression from the features, less `mean`, to the labels, less `mean_label`."""
        cross = ((self.labels - self.mean_label) * self.shares[:, None]).T @ (self.summary.centres - self.mean)
        return self.total.power(cross, penalty, -1)

    def whitened(self, centred: Tensor) -> Tensor:
        return self.within_classes.power(centred, 1.0, -0.5)

    def has_moved(self, x: Tensor) -> bool:
        """Whether the mean of the samples (N, D) lies where no mix of the classes would put it."""
        samples = self.whitened(capped(x) - self.mean)
        offset, scatter = samples.mean(0), samples.var(0).sum()
        chance = scatter / len(x) + scatter / self.summary.counts.sum()
        if self.classes:
            means, counts = self.whitened(self.class_means[self.counts > 0]), self.counts[self.counts > 0]
            sum_to_one = 100 * means.norm().expand(1) + 1
            shares = nnls(torch.cat([means.T, sum_to_one.expand(1, len(means))]), torch.cat([offset, sum_to_one]))[0]
            mix = torch.from_numpy(shares).float()
            offset, chance = offset - mix @ means, scatter / len(x) + scatter * (mix.square() / counts).sum()
        else:
            offset = offset - self.whitened((self.summary.mean - self.mean)[None])[0]
        return bool(offset.square().sum() > torch.maximum(_MOVED_BY_CHANCE * chance, _MOVED_BY_SCATTER * scatter))
