"""What a run keeps of its training data, so that it can be audited and updated without that data."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farshore.data.index import Index
from farshore.modalities.shifting import shifted_copies
from farshore.nn.tensors import stack
from farshore.predictors import Predictor
from farshore.settings import Settings
from farshore.sites.columns import describe_columns
from farshore.sites.neighbours import log_distance
from farshore.sites.observations import Observations, observe, random_rows
from farshore.sites.previews import Preview, previews
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tree, save_tree

_TRAINING, _VALIDATION, _MASKS, _FEWEST = 1000, 500, 24, 100
_MOST_VALUES = 1_500_000
"""Wide features and many classes lower the number of samples, down to `_FEWEST`."""
_PREVIEWS, PREVIEW_SIDE = 120, 96


@dataclass
class Labeled:
    features: list[Tensor]
    """(N, D) for each member."""
    targets: Tensor
    """As `Target.encode` gives them; zeros for masks."""


@dataclass
class Kept:
    training: Labeled
    validation: Observations
    validation_targets: Tensor
    previews: list[Preview]
    """Of the first training samples."""
    columns: dict[str, dict[str, Any]]
    shifts: dict[str, dict[str, float]]
    """What each made-up shift added to the validation samples' mean `error`, `distance` and `doubt`."""
    added: Labeled | None = None
    """The samples that `update` has learned from."""
    added_keys: list[str] = field(default_factory=list)
    """The hashes of their content."""

    @cached_property
    def known(self) -> Labeled:
        """All kept samples that the model has learned from."""
        if self.added is None:
            return self.training
        pairs = zip(self.training.features, self.added.features, strict=True)
        return Labeled([torch.cat(pair) for pair in pairs], torch.cat([self.training.targets, self.added.targets]))

    def distance(self, samples: Observations) -> Tensor:
        return log_distance(samples.features, self.known.features)

    @cached_property
    def validation_distance(self) -> Tensor:
        return self.distance(self.validation)

    def unfamiliar(self, samples: Observations) -> Tensor:
        """For each sample, the share of validation samples that lie nearer to the training samples."""
        return torch.searchsorted(self.validation_distance.sort().values, self.distance(samples)) / len(self.validation)

    def save(self, folder: RunFolder) -> None:
        def stored(samples: Any) -> dict[str, Any]:
            return vars(samples) | {"features": [each.half() for each in samples.features]}

        samples = {name: stored(each) for name in ("training", "validation", "added") if (each := getattr(self, name))}
        save_tree(_path(folder), vars(replace(self)) | samples)

    @classmethod
    def load(cls, folder: RunFolder) -> "Kept | None":
        """None for a run of format 1, and for one that was told to keep nothing."""
        if not _path(folder).is_file():
            return None
        tree = load_tree(_path(folder))
        for name, kind in (("training", Labeled), ("validation", Observations), ("added", Labeled)):
            if tree[name]:
                tree[name] = kind(**tree[name] | {"features": [each.float() for each in tree[name]["features"]]})
        return cls(**tree)


def _path(folder: RunFolder) -> Path:
    return folder.preprocess / "samples.safetensors"


def keep(
    model: Predictor, train: Index, validation: Index, settings: Settings, folder: RunFolder, under_shifts: bool
) -> None:
    """Store a bounded part of a calibrated model's data. `under_shifts` also scores it under made-up shifts."""
    dense = model.target.dense
    if settings.keep == "nothing":
        return
    most = _MASKS if dense else min(max(_MOST_VALUES // len(model.classes), _FEWEST), _VALIDATION)
    held = validation.take(random_rows(len(validation), most))
    chosen = train.take(_in_turns(model.target.strata(train.meta["label"]), _MASKS if dense else _TRAINING))
    both = held.joined(chosen)
    seen = observe(model, both, "Keeping samples", labeled=True)
    targets = torch.zeros(len(both), dtype=torch.int64) if dense else stack(model.modality.targets(both))
    room = max(_MOST_VALUES // max(each.shape[1] for each in seen.features), _FEWEST)
    checking, training = random_rows(len(held), max(room // 2, _FEWEST)), slice(len(held), len(held) + room)
    columns = describe_columns(model.modality, train.take(random_rows(len(train), _TRAINING)))
    shown = settings.keep == "previews" and settings.report and not columns
    kept = Kept(
        Labeled(seen.take(training).features, targets[training]),
        seen.take(checking),
        targets[checking],
        previews(model.modality, chosen.take(slice(min(_PREVIEWS, room))), PREVIEW_SIDE) if shown else [],
        columns,
        {},
    )
    if under_shifts:
        kept.shifts = _shift_costs(model, validation, kept, settings.seed)
    kept.save(folder)


def _in_turns(strata: pd.Series, most: int) -> np.ndarray:
    """Random positions, such that any first few of them hold the strata in their true proportions."""
    order = np.random.default_rng(0).permutation(len(strata))
    codes = pd.factorize(strata.to_numpy()[order])[0]
    turn = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return order[np.argsort(turn / np.bincount(codes)[codes], kind="stable")[:most]]


def _shift_costs(model: Predictor, validation: Index, kept: Kept, seed: int) -> dict[str, dict[str, float]]:
    if not (copies := shifted_copies(model.modality, validation, seed)):
        return {}
    used = np.unique(np.concatenate([rows for rows, _ in copies.values()]))
    clean, costs = observe(model, validation.take(used), "Validating", labeled=True), {}
    for name, (rows, index) in copies.items():
        before, after = clean.take(np.searchsorted(used, rows)), observe(model, index, f"Trying {name}", labeled=True)
        changes = {
            "error": after.errors - before.errors,
            "distance": kept.distance(after) - kept.distance(before),
            "doubt": before.confidence - after.confidence,
        }
        costs[name] = {key: float(each.nanmean().nan_to_num()) for key, each in changes.items()}
    return costs
