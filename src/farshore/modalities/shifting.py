"""Validation samples under a data type's made-up shifts."""

import numpy as np

from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.machine import derive_seed
from farshore.modalities.base import Modality

MOST_COPIES = {"masks": 12, "pretrained": 80, "other": 2500}
"""Over all shifts, since a pretrained backbone takes long over each; and at most 500 for one."""


def shifted_copies(modality: Modality, samples: Index, seed: int) -> dict[str, tuple[np.ndarray, Index]]:
    """For each shift, the positions of some samples and their shifted copies.

    The shifts take turns through the samples, in which the labels take turns. The result depends only on the
    arguments, so a second run finds its features in the cache.
    """
    kind = "masks" if modality.target.dense else "pretrained" if "pretrained" in modality.traits else "other"
    size = min(max(MOST_COPIES[kind] // max(len(modality.shifts), 2), 1), 500)
    samples = with_keys(samples)
    order = np.argsort(samples.meta["key"].to_numpy(), kind="stable")
    if modality.target.has_classes:
        labels = samples.meta["label"].iloc[order]
        turn = labels.groupby(labels.to_numpy()).cumcount().to_numpy()
        order = order[np.argsort((turn + 0.5) / labels.map(labels.value_counts()).to_numpy(), kind="stable")]
    copies = {}
    for number, (name, shift) in enumerate(modality.shifts.items()):
        rows = np.roll(order, -number * size)[:size]
        generator = np.random.default_rng(derive_seed(seed, name))
        copies[name] = rows, with_keys(shift(modality.plain(samples.take(rows)), generator))
    return copies
