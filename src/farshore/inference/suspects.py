"""The training samples whose labels are probably wrong."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farshore.data.index import Index
from farshore.inference.decisions import without_guarantees
from farshore.predictors import Predictor
from farshore.predictors.evidence import Evidence

_LISTED_SHARE, _MOST_LISTED = 0.2, 10_000
_MOST_SAMPLES, _MOST_VALUES = 50_000, 20_000_000
"""Of those that the evidence lacks, so many are searched at most; fewer where there are many classes."""
_NEIGHBOURS, _REFERENCES, _CHUNK = 10, 4000, 512
_UNLIKELY, _RADII = 0.8, 3
"""A label is likely wrong if its probability is off by more than this, or a number by so many interval radii."""


def label_suspects(model: Predictor, evidence: Evidence, train: Index) -> pd.DataFrame:
    """The samples whose labels the answers contradict most, in order: `input`, `label`, `answer`, `likely_wrong`.

    Answers are out of fold. A network has those for its hold-out alone, so for the samples that it trained on they
    are the mean of its own and of the labels of their nearest neighbours in its features.
    """
    target = model.target
    meta, answers, truth = evidence.samples.meta, model.answers(evidence.outputs), target.truth(evidence.targets)
    rest = train.take(~train.meta["name"].isin(meta["name"]).to_numpy())
    most = min(_MOST_SAMPLES, _MOST_VALUES // len(model.classes))
    if len(rest := rest.take(np.random.default_rng(0).permutation(len(rest))[:most])) > _NEIGHBOURS:
        seen, labels = model.read(rest, "Checking labels"), target.truth(target.encode(rest.meta["label"]))
        guesses = (model.answers(seen.matrix) + _neighbours_labels(seen.features, labels)) / 2
        meta, answers, truth = pd.concat([meta, rest.meta]), torch.cat([answers, guesses]), torch.cat([truth, labels])
    errors = (answers - truth).abs().amax(1).numpy()
    rows = np.argsort(-errors, kind="stable")[: min(int(np.ceil(_LISTED_SHARE * len(errors))), _MOST_LISTED)]
    answered = next(iter(target.columns(answers[rows].numpy(), without_guarantees(model.calibration), 0).values()))
    limit = _RADII * model.calibration.get("radius", np.inf) if target.link == "identity" else _UNLIKELY
    found = {"input": meta["name"].iloc[rows].tolist(), "label": meta["label"].iloc[rows].tolist()}
    return pd.DataFrame(found | {"answer": answered, "likely_wrong": errors[rows] > limit})


def _neighbours_labels(features: Tensor, labels: Tensor) -> Tensor:
    """(N, K): the mean label of each sample's nearest others among the first ones."""
    references, means = features[:_REFERENCES], []
    for start in range(0, len(features), _CHUNK):
        distances = torch.cdist(features[start : start + _CHUNK], references)
        distances.diagonal(start).fill_(torch.inf)
        nearest = distances.topk(_NEIGHBOURS, largest=False).indices
        means.append(labels[nearest].mean(1))
    return torch.cat(means)
