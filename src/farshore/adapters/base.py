"""The interface of an adapter."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor

from farshore.adapters.geometry import Geometry
from farshore.adapters.summary import FeatureSummary
from farshore.data.index import Index
from farshore.nn.site_correction import bounded
from farshore.plugins import Registry
from farshore.predictors import Outputs, Predictor
from farshore.predictors.corrected import as_matrix
from farshore.targets import Target


class Declined(Exception):
    """The model is better left as it is. The message says why, as a sentence."""


@dataclass
class Home:
    """What a run knows of its training data."""

    features: FeatureSummary
    answers: Tensor
    """(N, K), as `Site.answers`: for labeled samples, each from a fit that lacked it."""
    labels: Tensor
    """(N, K): those samples' labels, as `Target.as_matrix` gives them."""
    sites: list[FeatureSummary] = field(default_factory=list)
    """Of the sites whose labels the model has learned since."""
    _geometries: dict[int, "Geometries"] = field(default_factory=dict, repr=False)

    def geometries(self, target: Target) -> "Geometries":
        """Made once, since an update is fitted again for each fold."""
        if (outputs := len(target.names)) not in self._geometries:
            own, sites, members = (
                [Geometry(summary, outputs, target.has_classes) for summary in each]
                for each in ([self.features], self.sites, self.features.members())
            )
            self._geometries[outputs] = Geometries(own[0], sites, members)
        return self._geometries[outputs]


@dataclass
class Geometries:
    whole: Geometry
    sites: list[Geometry]
    members: list[Geometry]
    """Of the training data, in each member's features alone."""

    def has_moved(self, x: Tensor) -> bool:
        """Whether joined features (N, D) differ from those of each known domain in more than their mix of classes."""
        return all(domain.has_moved(x) for domain in (self.whole, *self.sites))


@dataclass
class Site:
    """Some samples of one site, as one model sees them."""

    model: Predictor
    inputs: Index
    """In an order that says nothing of their labels, but that the labeled ones come first."""
    home: Home | None
    """None for a run that keeps no summary."""
    labels: Tensor | None = None
    """(n, K) for the first n inputs, as `target.as_matrix` gives them."""
    new_target: Target | None = None
    """Where the labels add classes or tags to the model's."""
    read: Outputs | None = None
    """The model's outputs for `inputs`, if they are at hand."""

    @property
    def target(self) -> Target:
        return self.new_target or self.model.target

    @property
    def outputs(self) -> Outputs:
        self.read = self.read or self.model.read(self.inputs, "Reading the site")
        return self.read

    @cached_property
    def features(self) -> list[Tensor]:
        """(N, D) for each of the model's members."""
        return [bounded(each) for each in self.outputs.member_features]

    @cached_property
    def answers(self) -> Tensor:
        """(N, K): calibrated probabilities, or numbers on the scale of `labels`."""
        return self.padded(as_matrix(self.target, self.model.answers(self.outputs.matrix)))

    def padded(self, matrix: Tensor) -> Tensor:
        """With zeros for the classes or tags that were added since it was made."""
        return torch.nn.functional.pad(matrix, (0, len(self.target.names) - matrix.shape[1]))

    def known_home(self) -> Home:
        if self.home is None:
            raise Declined("The run keeps no summary of its training data to compare the site with.")
        return self.home


class Adapter(ABC):
    """Changes a model for one site. `--adapt` names it."""

    name: ClassVar[str]

    def check(self, model: Predictor) -> None:  # noqa: B027
        """Raise `UsageError` for a model that it cannot serve, before any sample is read."""

    @abstractmethod
    def fit(self, model: Predictor, site: Site) -> Predictor:
        """A new predictor, which may share parts with `model` and leaves it as it is. Or raise `Declined`."""


ADAPTERS: Registry[Adapter] = Registry("adapter", "farshore.adapters")
register = ADAPTERS.register
