"""What is left of a report's data in a run that keeps no samples."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.data.privacy import FEWEST_SAMPLES
from farshore.settings import Settings

SAMPLE_PARTS = ("mistakes", "errors", "masks", "gradcam")
"""The parts of `analysis/` that consist of samples."""
NOTE = (
    "This run keeps no samples, so none are shown here. To draw this page with them, from the data: "
    "farshore report RUN --samples --out samples.html"
)


def shows_samples(settings: Settings) -> bool:
    return settings.keep == "previews"


def without_samples(name: str, part: Any) -> Any:
    """A part of `analysis/` that is not in `SAMPLE_PARTS`, with nothing that belongs to one sample's input."""
    if name == "frequency":
        return part | {"images": {}}
    if name == "numbers":
        return part | {"domains": {domain: _sorted_pairs(each) for domain, each in part["domains"].items()}}
    if name == "tsne" and "domains" in part:
        colourings = {key: part[key] for key in ("labels", "values", "domains") if key in part}
        return {"maps": [_grouped_map(each, colourings) for each in part["maps"]]}
    return part


def _sorted_pairs(domain: dict[str, Any]) -> dict[str, Any]:
    """Their order would tell which sample each pair belongs to."""
    true, predicted = zip(*sorted(zip(domain["true"], domain["predicted"], strict=True)), strict=True)
    return domain | {"true": list(true), "predicted": list(predicted)}


def _grouped_map(stage: dict[str, Any], colourings: dict[str, list[Any]]) -> dict[str, Any]:
    """For each colouring, the centres of groups of neighbours of one colour, or with their mean value."""
    points, grouped = np.array(stage["points"]), {}
    for key, colours in colourings.items():
        cells = pd.Series(colours)
        parts = cells.groupby(cells.notna() if key == "values" else cells).indices.values()
        groups = [group for rows in parts for group in _neighbour_groups(points, rows)]
        if key == "values":
            groups = [rows for rows in groups if colours[rows[0]] is not None]
        if groups:
            labels = [float(cells[rows].mean()) if key == "values" else colours[rows[0]] for rows in groups]
            grouped[key] = {"points": [points[rows].mean(0).round(3).tolist() for rows in groups], "labels": labels}
    return {"stage": stage["stage"], "groups": grouped}


def _neighbour_groups(points: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Cut at the widest gap that leaves both sides large enough, until no such cut is left."""
    if len(rows) < 2 * FEWEST_SAMPLES:
        return [rows] if len(rows) >= FEWEST_SAMPLES else []
    along = points[rows, np.ptp(points[rows], axis=0).argmax()]
    gaps = np.diff(np.sort(along))[FEWEST_SAMPLES - 1 : len(rows) - FEWEST_SAMPLES]
    halves = np.split(rows[np.argsort(along)], [FEWEST_SAMPLES + gaps.argmax()])
    return [group for half in halves for group in _neighbour_groups(points, half)]


def places(names: Sequence[str], data: Index | None, settings: Settings) -> list[str]:
    """Where samples are, by file or line. An ID is a cell of the data, so it gives way to its row's number."""
    if settings.id_column is None or shows_samples(settings):
        return list(names)
    rows = {} if data is None else {name: row for row, name in enumerate(data.meta["name"], 1)}
    return [f"row {rows[name]}" if name in rows else "a row" for name in names]


def describe_skipped(skipped: Sequence[dict[str, str]], data: Index | None, settings: Settings) -> list[dict[str, str]]:
    """For `metrics.json`: without the cells that the messages quote."""
    if shows_samples(settings):
        return list(skipped)
    found = places([each["where"] for each in skipped], data, settings)
    return [
        {"where": place, "what": re.sub(r"""(?<!\w)(['"]).*\1""", "'…'", each["what"].replace(each["where"], place))}
        for place, each in zip(found, skipped, strict=True)
    ]
