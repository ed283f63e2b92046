"""Real samples to check a graph on. A run stores none."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from farshore import targets
from farshore.data.index import Index
from farshore.data.keys import fingerprint
from farshore.data.read import input_files, read_index
from farshore.data.registry import layout_of
from farshore.data.roles import assign_roles
from farshore.errors import UsageError
from farshore.storage.folder import Config

_MOST_SAMPLES = 256
_MOST_MASKS = 16


@dataclass(frozen=True)
class Samples:
    index: Index | None
    origin: str
    """In words."""
    files: list[str]
    """Raw files, for the example script to read."""


def raw_files(places: Iterable[Any], index: Index | None) -> list[str]:
    """The files of these samples, and those at the places that they came from, in a fixed random order."""
    if index is None:
        return []
    sources = index.inputs.get("source", ()) if layout_of(index.modality).sample_per_file else ()
    found = [each for each in sources if isinstance(each, str)]
    for place in places:
        if isinstance(place, str | os.PathLike) and os.path.exists(place):
            with suppress(UsageError):
                found += input_files(os.fspath(place), index.modality)
    return np.random.default_rng(0).permutation(list(dict.fromkeys(found))).tolist()


def validation_samples(config: Config) -> Index | None:
    """The run's validation data, if it is unchanged and still where it was."""
    settings = config.settings.model_copy(update={"unlabeled": (), "test": ()})
    try:
        samples = assign_roles(read_index(config.data, config.settings), settings).validation
    except (UsageError, OSError):
        return None
    return samples if fingerprint(samples) == config.fingerprints.get("validation data") else None


def few(index: Index) -> Index:
    """A fixed random choice: the first samples may all be of one class."""
    most = _MOST_MASKS if (fixed := layout_of(index.modality).target) and targets.find(fixed).dense else _MOST_SAMPLES
    return index.take(np.random.default_rng(0).permutation(len(index))[:most])
