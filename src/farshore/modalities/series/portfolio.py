"""The models that `auto` tries, and the made-up shifts that it judges them under."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from farshore.data.index import Index
from farshore.modalities.portfolio import Candidate, Shift
from farshore.modalities.series import augment
from farshore.modalities.series.augment import Draw
from farshore.modalities.series.recording import Recording, filled, find_vectors
from farshore.models.temporal import marked

CANDIDATES: tuple[Candidate, ...] = (
    Candidate("statistics-linear", {"method": "linear", "backbone": "statistics", "linear.shrinkage": 0.7}),
    Candidate("statistics-trees", {"method": "trees", "backbone": "statistics", "trees.kind": "extra"}),
    Candidate("shape-trees", {"method": "trees", "backbone": "shape", "trees.kind": "extra"}),
    Candidate("shape-linear", {"method": "linear", "backbone": "shape"}),
    Candidate("minirocket-linear", {"method": "linear", "backbone": "minirocket"}, cost=5, costly=True),
    Candidate("cnn", {"method": "erm", "backbone": "cnn"}, cost=6, costly=True),
)
"""Where the first four hold, the others are not tried: at another site, they are often wrong with confidence."""


def site_draws(generator: np.random.Generator) -> Callable[[], Draw]:
    """Makes each sample's `Draw`. Half of the variance is the site's, which all samples share, and half their own."""
    seed = generator.integers(2**32)

    def for_sample() -> Draw:
        site = np.random.default_rng(seed)
        return lambda *shape: torch.from_numpy(site.normal(size=shape) + generator.normal(size=shape))[None] / 2**0.5

    return for_sample


def _shift(change: Callable[[Tensor, Draw, Recording], Tensor]) -> Shift:
    def shifted(index: Index, generator: np.random.Generator) -> Index:
        draws, recordings = site_draws(generator), []
        for each in index.inputs["source"]:
            values = torch.from_numpy(filled(each.values, np.full(each.values.shape[1], np.nan)))
            recordings.append(replace(each, values=change(marked(values[None]), draws(), each)[0, :, :-1].numpy()))
        return index.with_inputs({"source": recordings})

    return shifted


def _offset(batch: Tensor, draw: Draw, _: Recording) -> Tensor:
    return augment.offset(batch, draw, 0.3 * batch[0, :, :-1].std(0, correction=0)[:, None])


def _rotation(batch: Tensor, draw: Draw, recording: Recording) -> Tensor:
    return augment.rotation(batch, draw, 20, find_vectors(recording.channels, recording.values.shape[1]))


SHIFTS: dict[str, Shift] = {
    "gain": _shift(lambda batch, draw, _: augment.gain(batch, draw, 0.35)),
    "offset": _shift(_offset),
    "rotation": _shift(_rotation),
    "time warp": _shift(lambda batch, draw, _: augment.time_warp(batch, draw, 0.15)),
    "noise": _shift(lambda batch, draw, _: augment.noise(batch, draw, 0.15)),
}
