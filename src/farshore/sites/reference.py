"""What a run knows of the domains that it has learned, so that it can be audited and updated without their data."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from farshore.adapters.summary import FeatureSummary
from farshore.sites.columns import from_format_2 as columns_from_format_2
from farshore.sites.observations import ModelOutputs
from farshore.sites.signals import Signals, levels
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tree, save_tree
from farshore.targets import Target

_CHUNK = 2048
_FOLDS = 4


@dataclass
class DomainSummary:
    """Holds no sample, and no sample's features."""

    features: FeatureSummary
    validation: ModelOutputs
    """For labeled samples, each from a fit that lacked it. It has no features, and may be empty."""
    targets: Tensor
    """Of those samples, as `Target.encode` gives them; zeros for masks."""
    clusters: Tensor
    """The cluster that each of them lies in."""
    distances: Tensor
    """Sorted: the `distance` of some of the domain's samples, each from a summary that lacked it."""
    columns: dict[str, dict[str, Any]]
    """Of a table, as `describe_columns` gives them."""
    levels: Signals = field(default_factory=dict)
    """What `signals.levels` gives for the domain's own samples."""

    @classmethod
    def of(
        cls,
        target: Target,
        samples: list[Tensor],
        labels: Tensor,
        validation: ModelOutputs,
        targets: Tensor,
        *,
        folds: Tensor | None = None,
        columns: dict[str, dict[str, Any]] | None = None,
        scales: list[float] | None = None,
        answered: ModelOutputs | None = None,
    ) -> "DomainSummary | None":
        """None if there are too few samples.

        `samples` are each member's features, and `labels` are (N, K). Distances are measured for each fold in turn,
        by default for random ones; a sample of fold -1 is never measured, as one that shaped the features must not be.
        `levels` are measured on the `answered` samples, by default on `validation`.
        """
        if (features := FeatureSummary.of(samples, labels, scales)) is None:
            return None
        if folds is None:
            folds = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
        folds, distances = torch.where(folds < 0, folds, folds % _FOLDS), []
        for held in (folds == fold for fold in folds[folds >= 0].unique()):
            others = FeatureSummary.of([each[~held] for each in samples], labels[~held], features.scales)
            distances.append(distance(others or features, [each[held] for each in samples]))
        clusters = features.nearest(features.join(validation.features), as_labels(target, targets))
        without_features = replace(validation, features=[])
        usual = levels(target, features, answered) if (answered := answered or validation) else {}
        return cls(
            features, without_features, targets, clusters, torch.cat(distances).sort().values, columns or {}, usual
        )

    def simulated_validation(self) -> ModelOutputs:
        """`validation`, with made-up features from each sample's cluster."""
        return replace(self.validation, features=self.features.split(self.features.simulate(self.clusters)[0]))

    def unfamiliar(self, samples: ModelOutputs) -> Tensor:
        """For each sample, the share of the domain's own that lie nearer to its clusters."""
        return torch.searchsorted(self.distances, distance(self.features, samples.features)) / len(self.distances)


@dataclass
class ReferenceSummary:
    home: DomainSummary
    """Of the training data."""
    sites: list[DomainSummary] = field(default_factory=list)
    """Of each site that `update` has learned from labels, the latest last."""
    learned_keys: list[str] = field(default_factory=list)
    """The hashes of the content of those sites' labeled samples."""

    @property
    def domains(self) -> list[DomainSummary]:
        return [self.home, *self.sites]

    def unfamiliar(self, samples: ModelOutputs) -> Tensor:
        """By the domain in which each sample is most at home."""
        return torch.stack([domain.unfamiliar(samples) for domain in self.domains]).amin(0)

    def most_like(self, samples: ModelOutputs) -> DomainSummary:
        return min(self.domains, key=lambda domain: float(domain.unfamiliar(samples).mean()))

    def save(self, folder: RunFolder) -> None:
        domains = [
            vars(domain) | {"features": vars(domain.features), "validation": vars(domain.validation)}
            for domain in self.domains
        ]
        save_tree(folder.summary, {"domains": domains, "learned_keys": self.learned_keys})

    @classmethod
    def load(cls, folder: RunFolder, target: Target) -> "ReferenceSummary | None":
        """None for a run of format 1, and for one that was told to keep nothing."""
        if not folder.summary.is_file():
            return _from_format_2(load_tree(folder.samples), target) if folder.samples.is_file() else None
        tree = load_tree(folder.summary)
        home, *sites = (
            DomainSummary(
                **each
                | {
                    "features": FeatureSummary(**each["features"]),
                    "validation": _stored_outputs(each["validation"], []),
                }
            )
            for each in tree["domains"]
        )
        return cls(home, sites, tree["learned_keys"])


def as_labels(target: Target, targets: Tensor) -> Tensor:
    """(N, K), as `FeatureSummary` takes them. A mask is no one label."""
    return torch.zeros(len(targets), 1) if target.dense else target.as_matrix(targets)


def distance(summary: FeatureSummary, features: list[Tensor]) -> Tensor:
    """(N,): the logarithm of the distance to the nearest cluster, averaged over the members."""
    logs = []
    members = zip(features, summary.split(summary.centres), summary.split(summary.mean), summary.scales, strict=True)
    for samples, centres, mean, scale in members:
        nearest = torch.cat([torch.cdist(part - mean, centres - mean).amin(1) for part in samples.split(_CHUNK)])
        logs.append((nearest / scale + 0.01).log())
    return torch.stack(logs).mean(0)


def _stored_outputs(tree: dict[str, Any], features: list[Tensor]) -> ModelOutputs:
    return ModelOutputs(features, tree["answers"], tree["confidence"], tree["errors"])


def _from_format_2(tree: dict[str, Any], target: Target) -> ReferenceSummary | None:
    """It kept samples, and no summary."""

    def features(name: str) -> list[Tensor]:
        return [each.float() for each in tree[name]["features"]]

    validation, targets = (
        _stored_outputs(tree["validation"], features("validation")),
        tree["validation_targets"],
    )
    samples = [torch.cat(pair) for pair in zip(features("training"), validation.features, strict=True)]
    labels = as_labels(target, torch.cat([tree["training"]["targets"], targets]))
    folds = torch.where(torch.arange(len(labels)) < len(labels) - len(targets), -1, 0)
    home = DomainSummary.of(
        target, samples, labels, validation, targets, folds=folds, columns=columns_from_format_2(tree["columns"])
    )
    if home is None or not tree["added"]:
        return ReferenceSummary(home) if home else None
    labels, nothing = as_labels(target, tree["added"]["targets"]), validation.take(slice(0))
    site = DomainSummary.of(target, features("added"), labels, nothing, targets[:0], scales=home.features.scales)
    return ReferenceSummary(home, [site] if site else [], tree["added_keys"])
