"""t-SNE (van der Maaten and Hinton, 2008) of the features that the head sees, after each stage."""

import functools
import math
import time
from typing import Any

import numpy as np
import torch

from farshore.data.index import Index
from farshore.learners.resolve import make_learner
from farshore.methods.combine import reads_unlabeled
from farshore.nn.tensors import stack
from farshore.report.answers import is_one_number
from farshore.report.inputs import (
    FigureNotApplicable,
    FigureOmitted,
    ReportInputs,
    interleave,
    shuffled_rows,
    using_snapshot,
)

_SMALL, _LARGE, _FEWEST = 300, 2000, 60
_SECONDS = 2.0
"""What the features of all stages may take, unless users ask for the figure."""
_CHUNK, _TEST_DOMAINS = 8, 12


def collect_embedding(source: ReportInputs) -> dict[str, Any] | None:
    model, folder, asked = source.model, source.folder, source.requested("tsne")
    if model.target.dense:
        raise FigureNotApplicable("t-SNE needs one feature vector a sample, which segmentation does not have.")
    names = [record["stage"] for record in source.records if record["event"] == "stage"] or ["train"]
    stages = [(name, path) for number, name in enumerate(names[:-1]) if (path := folder.stage_end(number)).is_file()]
    index = _sample(source, _LARGE if asked else min(_SMALL, 2 * _SMALL // (len(stages) + 1)))
    final = _features(source, index, math.inf if asked else _SECONDS / (len(stages) + 1))
    if len(final) < min(_FEWEST, len(index)):
        raise FigureOmitted("This model is too slow for the default report's t-SNE. Train with --set figures=tsne.")
    if len(final) < 5:
        raise FigureOmitted("There are too few samples for t-SNE.")
    index, maps = index.take(slice(len(final))), []
    for name, path in stages:
        with using_snapshot(model, path):
            maps.append({"stage": name, "points": _tsne(_features(source, index, math.inf), asked)})
    maps.append({"stage": names[-1], "points": _tsne(final, asked)})
    found: dict[str, Any] = {"maps": maps, "domains": index.meta["domain"].tolist()}
    if model.target.has_classes:
        found["labels"] = index.meta["label"].tolist()
    elif is_one_number(model.target):
        values = model.target.truth(stack(model.modality.targets(index)))[:, 0].tolist()
        found["values"] = [value if math.isfinite(value) else None for value in values]
    return found


def _sample(source: ReportInputs, most: int) -> Index:
    """Domains take turns, so that any first part is a fair sample."""
    roles, settings = source.roles, source.settings
    pools = [roles.train, *(each.index for each in list(source.tests.values())[:_TEST_DOMAINS])]
    if len(roles.unlabeled) and reads_unlabeled(make_learner(settings).parts):
        pools.append(roles.unlabeled)
    index = functools.reduce(Index.joined, [pool.take(shuffled_rows(len(pool), 4 * most)) for pool in pools])
    domains = index.meta["domain"].to_numpy()
    return index.take(interleave([np.flatnonzero(domains == name).tolist() for name in index.domains], most))


@torch.no_grad()
def _features(source: ReportInputs, index: Index, seconds: float) -> np.ndarray:
    """Of the first samples, as many as the time allows. It stops early if those would be too few."""
    net, reader, started = source.model.net, source.model.reader, time.monotonic()
    found: list[np.ndarray] = []
    while len(found) < len(index):
        size = min(max(len(found), _CHUNK), 4 * _CHUNK)
        samples = reader.read(index.take(slice(len(found), len(found) + size)))
        found += list(net.features(reader.inputs(samples)).float().cpu().numpy())
        if time.monotonic() - started > seconds * np.clip(2 * len(found) / _FEWEST, 0.5, 1):
            break
    return np.stack(found)


def _tsne(features: np.ndarray, thorough: bool) -> list[list[float]]:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(features) - 1) / 3)
    start: Any = "pca" if features.shape[1] > 1 and np.ptp(features, axis=0).any() else "random"
    tsne = TSNE(perplexity=perplexity, init=start, max_iter=1000 if thorough else 400, random_state=0)
    return tsne.fit_transform(features).astype(float).round(3).tolist()
