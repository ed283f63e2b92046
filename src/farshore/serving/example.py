"""A made-up request that a run accepts. It is built from the shape of the run's inputs, and holds no sample."""

from collections.abc import Callable
from typing import Any

import numpy as np

from farshore.predictors import Predictor


def table_columns(model: Predictor) -> dict[str, Any]:
    """The columns that any member reads, by name; none for other data."""
    return {each.name: each for _, member in model.members for each in getattr(member.modality, "columns", ())}


def _cell(column: Any) -> Any:
    """A number is the middle of its range, to two digits."""
    if column.kind == "number":
        middle = float(f"{((column.format.low or 0) + (column.format.high or 0)) / 2:.2g}")
        return round(middle) if column.format.whole else middle
    return "2024-01-31" if column.kind == "date" else next(iter(column.categories), None)


def _waves(length: int, channels: int) -> np.ndarray:
    return np.sin(np.arange(length)[:, None] * np.arange(1, channels + 1) / 4)


def _readings(model: Any) -> Any:
    schema = model.modality.schema
    readings = schema.mean + schema.scale * _waves(max(schema.length, model.settings.window or 0), len(schema.mean))
    return [[float(f"{value:.3g}") for value in row] for row in readings]


def _pixels(model: Any) -> Any:
    bands = max([3, *map(int, model.settings.bands)])
    side = max(bands, 8)
    return (128 + 100 * _waves(side**2, bands)).astype(int).reshape(side, side, bands).tolist()


_INPUTS: dict[str, Callable[[Predictor], Any]] = {
    "table": lambda model: {name: _cell(column) for name, column in table_columns(model).items()},
    "text": lambda model: "This is an example of a short text.",
    "series": _readings,
    "image": _pixels,
    "segmentation": _pixels,
    "points": lambda model: _waves(32, 3).round(2).tolist(),
    "audio": lambda model: {"array": _waves(800, 1)[:, 0].round(1).tolist(), "sampling_rate": 8000},
}


def example_body(model: Predictor) -> dict[str, Any] | None:
    """None for a data type that is read from files alone."""
    make = _INPUTS.get(model.modality.name)
    return {"inputs": [make(model)]} if make else None
