"""What a new run keeps of its training data: a summary, and some samples only for those who ask."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farshore.data.index import Index
from farshore.nn.tensors import stack
from farshore.predictors import Predictor
from farshore.settings import Settings
from farshore.sites.columns import describe_columns
from farshore.sites.observations import observe, random_rows
from farshore.sites.previews import Preview, previews
from farshore.sites.reference import DomainSummary, ReferenceSummary, as_labels
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tree, save_tree

_TRAINING, _VALIDATION, _MASKS, _FEWEST = 1000, 500, 24, 100
_MOST_VALUES = 1_500_000
"""Wide features and many classes lower the number of samples, down to `_FEWEST`."""
_PREVIEWS, PREVIEW_SIDE = 120, 96


@dataclass
class KeptSamples:
    """Only under `keep=features` and `keep=previews`."""

    features: list[Tensor]
    """(N, D) of training samples, for each member."""
    targets: Tensor
    validation_features: list[Tensor]
    """Beside the reference's `home.validation`."""
    previews: list[Preview]
    """Of the first training samples."""

    def save(self, folder: RunFolder) -> None:
        training = {"features": [each.half() for each in self.features], "targets": self.targets}
        validation = {"features": [each.half() for each in self.validation_features]}
        save_tree(folder.samples, {"training": training, "validation": validation, "previews": self.previews})

    @classmethod
    def load(cls, folder: RunFolder) -> "KeptSamples | None":
        if not folder.samples.is_file():
            return None
        tree = load_tree(folder.samples)
        training, validation = (
            [each.float() for each in tree[name]["features"]] for name in ("training", "validation")
        )
        return cls(training, tree["training"]["targets"], validation, tree["previews"])


def keep(
    model: Predictor, train: Index, validation: Index, settings: Settings, folder: RunFolder, under_shifts: bool = False
) -> None:
    """Summarize a bounded part of a calibrated model's data."""
    target = model.target
    if settings.keep == "nothing":
        return
    most = _MASKS if target.dense else min(max(_MOST_VALUES // len(model.classes), _FEWEST), _VALIDATION)
    held = validation.take(random_rows(len(validation), most))
    chosen = train.take(_in_turns(target.strata(train.meta["label"]), _MASKS if target.dense else _TRAINING))
    both = held.joined(chosen)
    seen = observe(model, both, "Summarizing the data", labeled=True)
    targets = torch.zeros(len(both), dtype=torch.int64) if target.dense else stack(model.modality.targets(both))
    first, rest = slice(len(held)), slice(len(held), None)
    columns = describe_columns(model.modality, train.take(random_rows(len(train), _TRAINING)))
    folds = torch.where(torch.arange(len(both)) < len(held), 0, -1)
    home = DomainSummary.of(
        target,
        seen.features,
        as_labels(target, targets),
        seen.take(first),
        targets[first],
        folds=folds,
        columns=columns,
    )
    if home is None:
        return
    ReferenceSummary(home).save(folder)
    if settings.keep != "summaries":
        shown = chosen.take(slice(_PREVIEWS * (settings.keep == "previews" and settings.report and not columns)))
        pictures = previews(model.modality, shown, PREVIEW_SIDE) if len(shown) else []
        KeptSamples(seen.take(rest).features, targets[rest], seen.take(first).features, pictures).save(folder)


def _in_turns(strata: pd.Series, most: int) -> np.ndarray:
    """Random positions, such that any first few of them hold the strata in their true proportions."""
    order = np.random.default_rng(0).permutation(len(strata))
    codes = pd.factorize(strata.to_numpy()[order])[0]
    turn = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return order[np.argsort(turn / np.bincount(codes)[codes], kind="stable")[:most]]
