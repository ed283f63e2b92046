"""Real samples to check a graph on. A run stores none."""

import numpy as np

from farshore import targets
from farshore.data.index import Index
from farshore.data.keys import fingerprint
from farshore.data.read import read_index
from farshore.data.registry import layout_of
from farshore.data.roles import assign_roles
from farshore.errors import UsageError
from farshore.storage.folder import Config

_MOST_SAMPLES = 256
_MOST_MASKS = 16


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
