"""All that a learner is given. There is no test domain and no hidden label in it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from farshore.data.index import Index
from farshore.machine import find_device, reseed
from farshore.modalities.base import Modality
from farshore.models.backbone import Backbone
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.targets import Target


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
