"""A domain's features without its samples: the centres of clusters, and how samples scatter around them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from farshore.data.privacy import FEWEST_SAMPLES

_MOST_CLUSTERS, _CLUSTER_SIZE, _ROUNDS = 100, 12, 8
_MOST_AXES, _MOST_AXIS_VALUES = 128, 1_000_000
_MOST_BINS, _BIN_SIZE = 10, 30


@dataclass
class FeatureSummary:
    """A mixture of Gaussians with one covariance, over the features of all of a model's members side by side."""

    widths: list[int]
    """Of each member's features."""
    scales: list[float]
    """What `join` divides each member's features by, so that each member counts alike."""
    centres: Tensor
    """(C, D)."""
    counts: Tensor
    """(C,): the samples of each cluster."""
    labels: Tensor
    """(C, K): each cluster's mean of `Target.as_matrix`. A class of five samples or more has clusters of its own."""
    axes: Tensor
    """(D, R): the principal axes of the scatter around the centres."""
    variances: Tensor
    """(R,): along those."""
    rest: Tensor
    """(D,): each feature's variance that the axes leave."""

    @classmethod
    def of(
        cls, features: Sequence[Tensor], labels: Tensor, scales: Sequence[float] | None = None
    ) -> "FeatureSummary | None":
        """From (N, D) for each member and labels (N, K). None if there are too few different samples."""
        if scales is None:
            scales = [(deviation(capped(each)) or 1.0) * len(features) ** 0.5 for each in features]
        widths, count = [each.shape[1] for each in features], labels.shape[1]
        rows = torch.cat([*(each / scale for each, scale in zip(features, scales, strict=True)), labels.float()], 1)
        x, labels = _distinct(rows).split([sum(widths), count], 1)
        if len(x) < FEWEST_SAMPLES:
            return None
        x = capped(x)
        clusters = _clusters(x, labels)
        x, labels, clusters = (each[clusters >= 0] for each in (x, labels, clusters))
        counts, centres = clusters.bincount().float(), _means(x, clusters)
        scatter = (x - centres[clusters]) / (len(x) - len(centres)) ** 0.5
        axes, variances = _principal_axes(scatter)
        rest = (scatter.square().sum(0) - axes.square() @ variances).clamp(min=0)
        return cls(widths, list(scales), centres, counts, _means(labels, clusters), axes, variances, rest)

    def join(self, features: Sequence[Tensor]) -> Tensor:
        """(N, D) from each member's features."""
        return torch.cat([each / scale for each, scale in zip(features, self.scales, strict=True)], 1)

    def split(self, x: Tensor) -> list[Tensor]:
        """Undo `join`."""
        return [each * scale for each, scale in zip(x.split(self.widths, -1), self.scales, strict=True)]

    def for_members(self, weights: Tensor) -> Tensor:
        """Weights (..., D) on joined features, as weights on the members' own features side by side."""
        return weights / torch.tensor(self.scales).repeat_interleave(torch.tensor(self.widths))

    def members(self) -> list["FeatureSummary"]:
        """One for each member's part of the joined features."""
        found = []
        parts = self.centres.split(self.widths, 1), self.axes.split(self.widths), self.rest.split(self.widths)
        for scale, centres, axes, rest in zip(self.scales, *parts, strict=True):
            axes, lengths, _ = torch.linalg.svd(axes * self.variances.sqrt(), full_matrices=False)
            found.append(
                FeatureSummary([len(rest)], [scale], centres, self.counts, self.labels, axes, lengths**2, rest)
            )
        return found

    @property
    def shares(self) -> Tensor:
        return self.counts / self.counts.sum()

    @property
    def mean(self) -> Tensor:
        return self.shares @ self.centres

    @property
    def variance(self) -> Tensor:
        """(D,): of each feature over the whole domain."""
        return self.shares @ (self.centres - self.mean).square() + self.axes.square() @ self.variances + self.rest

    def nearest(self, x: Tensor, labels: Tensor | None = None) -> Tensor:
        """(N,): each sample's nearest cluster; with `labels`, among those whose label is about as near as any."""
        distances = torch.cdist(x - self.mean, self.centres - self.mean)
        if labels is not None:
            apart = torch.cdist(labels.float(), self.labels)
            distances = distances.masked_fill(apart > apart.amin(1, keepdim=True) + 0.25, torch.inf)
        return distances.argmin(1)

    def simulate(self, clusters: Tensor | int) -> tuple[Tensor, Tensor]:
        """Made-up samples (N, D) and their labels (N, K): one for each of these clusters, or so many in proportion."""
        generator = torch.Generator().manual_seed(0)
        if isinstance(clusters, int):
            places = (torch.arange(clusters) + 0.5) / clusters
            clusters = torch.searchsorted(self.shares.cumsum(0), places).clamp(max=len(self.counts) - 1)
        along, apart = (
            torch.randn(len(clusters), len(each), generator=generator) * each.sqrt()
            for each in (self.variances, self.rest)
        )
        return self.centres[clusters] + along @ self.axes.T + apart, self.labels[clusters]


def deviation(features: Tensor) -> float:
    """The root mean square distance from the mean."""
    return float(features.var(0, correction=0).sum().sqrt())


def _distinct(rows: Tensor) -> Tensor:
    """In an order that only their content decides."""
    digests = rows.double() @ torch.rand(rows.shape[1], generator=torch.Generator().manual_seed(0)).double()
    digests, order = digests.sort()
    return rows[order[torch.cat([order[:1] >= 0, digests.diff() > 1e-9 * digests[1:].abs()])]]


def capped(x: Tensor) -> Tensor:
    """Draws the farthest samples in, since one far sample would be all that its cluster's centre shows."""
    middle = x.median(0).values
    lengths = (x - middle).norm(dim=1, keepdim=True)
    longest = lengths.topk(min(FEWEST_SAMPLES, (len(x) + 1) // 2), 0).values[-1] * 1.5
    return torch.where((lengths > longest) & (longest > 0), middle + (x - middle) * (longest / lengths), x)


def _means(x: Tensor, groups: Tensor) -> Tensor:
    counts = groups.bincount()
    return x.new_zeros(len(counts), x.shape[1]).index_add_(0, groups, x) / counts.clamp(min=1)[:, None]


def _clusters(x: Tensor, labels: Tensor) -> Tensor:
    """(N,): k-means within each class, set of tags or range of numbers. Rare ones are pooled, or else get -1."""
    if ((labels == 0) | (labels == 1)).all():
        strata = labels.unique(dim=0, return_inverse=True)[1]
    else:
        bins = min(max(len(x) // _BIN_SIZE, 1), _MOST_BINS)
        strata = torch.bucketize(labels[:, 0].contiguous(), labels[:, 0].quantile(torch.arange(bins) / bins))
    strata = torch.where(strata.bincount()[strata] < FEWEST_SAMPLES, -1, strata)
    clusters = torch.full((len(x),), -1)
    for stratum in strata.unique():
        if len(rows := (strata == stratum).nonzero()[:, 0]) >= FEWEST_SAMPLES:
            count = max(min(len(rows) // _CLUSTER_SIZE, _MOST_CLUSTERS * len(rows) // len(x)), 1)
            clusters[rows] = _k_means(x[rows] - x[rows].mean(0), count) + clusters.max() + 1
    return clusters


def _k_means(x: Tensor, count: int) -> Tensor:
    """Lloyd's rounds, in each of which a cluster that is too small is given up."""
    centres = x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))[:count]]
    for number in range(_ROUNDS + count):
        clusters = torch.cdist(x, centres).argmin(1).unique(return_inverse=True)[1]
        sizes = clusters.bincount()
        if number >= _ROUNDS - 1 and sizes.min() >= FEWEST_SAMPLES:
            break
        centres = _means(x, clusters)[sizes > min(int(sizes.min()), FEWEST_SAMPLES - 1)]
    return clusters


def _principal_axes(scatter: Tensor) -> tuple[Tensor, Tensor]:
    """Without any axis that is mostly one sample's."""
    count = min(_MOST_AXES, max(_MOST_AXIS_VALUES // scatter.shape[1], 1), *scatter.shape)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        left, lengths, axes = torch.svd_lowrank(scatter, count)
    kept = (left.square().amax(0) < 0.5) & (lengths > 1e-4 * lengths[0])
    return axes[:, kept].contiguous(), lengths[kept].square()
