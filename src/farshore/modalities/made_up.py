"""A made-up input that a fitted data type accepts. It follows the shape of the training data, and holds no sample."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from farshore.modalities.base import Modality


def _cell(column: Any) -> Any:
    """A number is the middle of its range, to two digits."""
    if column.kind == "number":
        middle = float(f"{((column.format.low or 0) + (column.format.high or 0)) / 2:.2g}")
        return round(middle) if column.format.whole else middle
    return "2024-01-31" if column.kind == "date" else next(iter(column.categories), None)


def _waves(length: int, channels: int) -> np.ndarray:
    return np.sin(np.arange(length)[:, None] * np.arange(1, channels + 1) / 4)


def _readings(modality: Any) -> Any:
    schema = modality.schema
    readings = schema.mean + schema.scale * _waves(max(schema.length, modality.settings.window or 0), len(schema.mean))
    return [[float(f"{value:.3g}") for value in row] for row in readings]


def _pixels(modality: Any) -> Any:
    bands = max([3, *map(int, modality.settings.bands)])
    side = max(bands, 8)
    return (128 + 100 * _waves(side**2, bands)).astype(int).reshape(side, side, bands).tolist()


_INPUTS: dict[str, Callable[[Any], Any]] = {
    "table": lambda table: {column.name: _cell(column) for column in table.columns},
    "text": lambda _: "This is an example of a short text.",
    "series": _readings,
    "image": _pixels,
    "segmentation": _pixels,
    "points": lambda _: _waves(32, 3).round(2).tolist(),
    "audio": lambda _: {"array": _waves(800, 1)[:, 0].round(1).tolist(), "sampling_rate": 8000},
}


def made_up_input(modality: Modality, columns: Iterable[str] = ()) -> Any:
    """As JSON can hold it; None for a data type that is read from files alone. A row also has these `columns`."""
    made = _INPUTS.get(modality.name, lambda _: None)(modality)
    return dict.fromkeys(columns, 0) | made if columns else made
