"""What users should hear about their clouds: their sizes, and arrays that look like recordings."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.errors import UsageError, listing
from farshore.modalities.points.clouds import read_cloud

MEASURED_CLOUDS = 200
FAR = 3.0
"""A cloud is far outside a range of radii if it is this many times the largest, or as much below the smallest."""
SCALE_ADVICE = "Convert them to the unit of the training clouds, or train without points.keep_scale."


def sources(index: Index) -> list[tuple[object, int, bool]]:
    """The arguments of `read_cloud` for each sample."""
    absent = pd.Series(np.nan, index=index.inputs.index)
    rows = index.inputs.get("row", absent).astype(float).fillna(-1).astype(int)
    turns = index.inputs.get("turn", absent).astype(float) == 1
    return list(zip(index.inputs["source"], rows, turns, strict=True))


def radius(cloud: np.ndarray) -> float:
    return float(np.linalg.norm(cloud, axis=1).max())


def some(index: Index) -> Index:
    """Enough samples, evenly spread, to measure a range."""
    return index.take(slice(None, None, len(index) // MEASURED_CLOUDS + 1))


def _readable(arguments: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, np.ndarray]]:
    for position, each in enumerate(arguments):
        try:
            yield position, read_cloud(*each)
        except UsageError:  # `Modality.check` names it.
            continue


def sizes(index: Index) -> pd.DataFrame:
    """The `points` and the `radius` of each readable cloud, by its position."""
    found = {position: (len(cloud), radius(cloud)) for position, cloud in _readable(sources(index))}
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


def look_ordered_in_time(paths: Sequence[Any]) -> bool:
    """Whether, in most of a few arrays, each row is much like the one before it in most columns."""
    votes = []
    for _, rows in _readable([(path,) for path in paths[:: len(paths) // 9 + 1]]):
        rows = rows[:100_000, rows.std(axis=0) > 0].astype(np.float64)
        if len(rows) >= 16 and rows.size:
            correlations = 1 - (np.diff(rows, axis=0) ** 2).mean(axis=0) / (2 * rows.var(axis=0) + 1e-300)
            votes.append(np.median(correlations) > max(0.3, 3 / np.sqrt(len(rows))))
    return 2 * sum(votes) > len(votes)
