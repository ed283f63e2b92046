"""What a new run keeps of its training data: a summary, and some samples only for those who ask."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farshore.data.index import Index, random_rows
from farshore.nn.tensors import stack
from farshore.predictors import Outputs, Predictor
from farshore.predictors.evidence import Evidence
from farshore.settings import Settings
from farshore.sites.columns import describe_columns
from farshore.sites.observations import ModelOutputs, observe, of_outputs
from farshore.sites.previews import Preview, previews
from farshore.sites.reference import DomainSummary, ReferenceSummary, as_labels
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tree, save_tree
from farshore.targets import Target

_TRAINING, _VALIDATION, _MASKS, _FEWEST = 1000, 2000, 24, 100
_MOST_VALUES, _MOST_FEATURES = 1_500_000, 10_000_000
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


def keep(model: Predictor, train: Index, evidence: Evidence, settings: Settings, folder: RunFolder) -> None:
    """Summarize a bounded part of a calibrated model's data."""
    target = model.target
    if settings.keep == "nothing":
        return
    train = train if len(train) else evidence.samples  # A wrapped model has only those.
    most = _MASKS if target.dense else min(max(_MOST_VALUES // len(model.classes), _FEWEST), _VALIDATION)
    most = min(most, max(_MOST_FEATURES // _width(model, train), _FEWEST))
    rows = random_rows(len(evidence.samples), most)
    held = evidence.samples.take(rows)
    others = train.take(~train.meta["key"].isin(held.meta["key"]).to_numpy())
    both = held.joined(others.take(_in_turns(target, others, _MASKS if target.dense else _TRAINING)))
    seen = observe(model, both, "Summarizing the data", labeled=True)
    targets = torch.zeros(len(both), dtype=torch.int64) if target.dense else stack(model.modality.targets(both))
    validation, folds = seen.take(slice(len(held))), torch.where(torch.arange(len(both)) < len(held), 0, -1)
    if evidence.refitted:
        validation, folds[: len(held)] = _out_of_fold(model, evidence.take(rows), validation.features)
    columns = describe_columns(model.modality, train.take(random_rows(len(train), _TRAINING)))
    labels = as_labels(target, targets)
    home = DomainSummary.of(
        target, seen.features, labels, validation, targets[: len(held)], folds=folds, columns=columns
    )
    if home is None:
        return
    ReferenceSummary(home).save(folder)
    if settings.keep != "summaries":
        learned = _in_turns(target, both, _TRAINING) if evidence.refitted else np.arange(len(held), len(both))
        shown = both.take(learned[: _PREVIEWS * (settings.keep == "previews" and settings.report and not columns)])
        pictures = previews(model.modality, shown, PREVIEW_SIDE) if len(shown) else []
        KeptSamples(seen.take(learned).features, targets[learned], validation.features, pictures).save(folder)


def _width(model: Predictor, samples: Index) -> int:
    batch = next(model.batches(samples.take(slice(1))))
    return sum(each.features.shape[1] for each in batch.members or [batch])


def _out_of_fold(model: Predictor, evidence: Evidence, features: list[Tensor]) -> tuple[ModelOutputs, Tensor]:
    """The answers of the fits that lacked each sample, and its fold: -1 where it has shaped a network's features."""
    rows = np.arange(len(evidence))
    members = [Outputs(rows, each.nan_to_num(), own) for each, own in zip(evidence.members, features, strict=True)]
    answered = torch.stack([~each.isnan().any(1) for each in evidence.members], 1)
    batch = Outputs(rows, evidence.outputs, features[0], members if model.lead is not model else ())
    found = of_outputs(model, batch, evidence.targets)
    return found, torch.where(answered.all(1), torch.from_numpy(evidence.folds), -1)


def _in_turns(target: Target, samples: Index, most: int) -> np.ndarray:
    """Random positions, such that any first few of them hold the strata in their true proportions."""
    if not len(samples):
        return np.arange(0)
    strata, order = target.strata(samples.meta["label"]), np.random.default_rng(0).permutation(len(samples))
    codes = pd.factorize(strata.to_numpy()[order])[0]
    turn = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return order[np.argsort(turn / np.bincount(codes)[codes], kind="stable")[:most]]
