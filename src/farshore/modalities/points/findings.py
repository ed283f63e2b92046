"""What users should hear about their clouds: their sizes, and arrays that look like recordings."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.errors import UsageError, listing
from farshore.modalities.points.clouds import read_cloud

MEASURED_CLOUDS = 200
FAR = 3.0
"""A cloud is far outside a range of radii if it is this many times the largest, or as much below the smallest."""
SCALE_ADVICE = "Convert them to the unit of the training clouds, or train without points.keep_scale."


def sources(index: Index) -> list[tuple[object, int, bool, str | None]]:
    """The arguments of `read_cloud` for each sample."""
    absent = pd.Series(np.nan, index=index.inputs.index)
    rows = index.inputs.get("row", absent).astype(float).fillna(-1).astype(int)
    turns = index.inputs.get("turn", absent).astype(float) == 1
    encodings = [each if isinstance(each, str) and each else None for each in index.inputs.get("encoding", absent)]
    return list(zip(index.inputs["source"], rows, turns, encodings, strict=True))


def radius(cloud: np.ndarray) -> float:
    return float(np.linalg.norm(cloud, axis=1).max())


def some(index: Index) -> Index:
    """Enough samples, evenly spread, to measure a range."""
    return index.take(slice(None, None, len(index) // MEASURED_CLOUDS + 1))


def sizes(index: Index) -> pd.DataFrame:
    """The `points` and the `radius` of each readable cloud, by its position."""
    found = {}
    for position, source in enumerate(sources(index)):
        with suppress(UsageError):  # `Modality.check` names it.
            cloud = read_cloud(*source)
            found[position] = len(cloud), radius(cloud)
    return pd.DataFrame(list(found.values()), index=list(found), columns=["points", "radius"], dtype=float)


def out_of_scale(index: Index, low: float, high: float) -> str | None:
    """A warning that counts the clouds whose radius is far outside that of the training clouds."""
    radii = sizes(index)["radius"]
    if (far := radii[(radii > FAR * high) | (radii < low / FAR)]).empty:
        return None
    names = [name for name in index.meta["name"].iloc[far.index] if name]
    return (
        f"{len(far):,} of {len(index):,} clouds are far outside the training scale"
        f"{f' ({listing(names, 3)})' if names else ''}: their median radius is {far.median():.3g}, "
        f"and that of the training clouds is {low:.3g} to {high:.3g}."
    )


def is_ordered(rows: np.ndarray) -> bool:
    """Whether each row's correlation with the next, of either sign, is three standard errors from 0 in most columns."""
    rows = rows[:, rows.std(axis=0) > 0]
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    correlations = (rows[1:] * rows[:-1]).mean(axis=0)
    return bool(rows.size and np.median(np.abs(correlations)) > max(0.15, 3 / np.sqrt(len(rows))))


def look_ordered_in_time(paths: Sequence[str]) -> bool:
    """Whether the rows of most of a few npy files do."""
    votes = []
    for path in paths[:: len(paths) // 9 + 1]:
        try:
            rows = np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError):  # `Modality.check` names it.
            continue
        if isinstance(rows, np.ndarray) and rows.ndim == 2 and len(rows) >= 16 and rows.dtype.kind in "fiu":
            votes.append(is_ordered(np.nan_to_num(rows[:20_000, :64].astype(np.float64), posinf=0, neginf=0)))
    return 2 * sum(votes) > len(votes)
