"""What a run keeps of each column of a table. Every figure rests on at least five rows, and no cell is among them."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy import stats

from farshore.adapters.summary import FEWEST_SAMPLES
from farshore.data.columns import known_text
from farshore.data.index import Index

Description = dict[str, Any]
"""`empty`, a share. A category has `shares`, by its codes, and the last is of all others. A number or a date has its
`count` and `quantiles`, the means of equal parts of its sorted values. A number has `partners`, some correlations."""

_PARTS, _CLIPPED_SHARE = 20, 0.02
_PARTNERS, _NEIGHBOURING_COLUMNS = 3, 1000


@runtime_checkable
class HasColumns(Protocol):
    """A data type whose samples are rows."""

    columns: list[Any]

    def cells(self, index: Index) -> dict[str, pd.Series]: ...


def read_columns(modality: HasColumns, index: Index) -> dict[str, np.ndarray]:
    """Numbers, the codes of categories, or dates in seconds; for text only zeros. An empty cell is NaN."""
    cells, found = modality.cells(index), {}
    for column in modality.columns:
        own = cells[column.name]
        if column.kind == "number":
            found[column.name] = column.format.numbers(own)
        elif column.kind == "category":
            found[column.name] = np.where((codes := column.codes(own)) >= 0, codes, np.nan)
        else:
            found[column.name] = (
                column.seconds(own) if column.kind == "date" else np.where(known_text(own).isna(), np.nan, 0.0)
            )
    return found


def describe_columns(modality: object, index: Index) -> dict[str, Description]:
    """Nothing for data that is no table."""
    if not isinstance(modality, HasColumns) or len(index) < FEWEST_SAMPLES:
        return {}
    values = read_columns(modality, index)
    described = {column.name: describe(column, values[column.name]) for column in modality.columns}
    numbers = [each.name for each in modality.columns if each.kind == "number" and "count" in described[each.name]]
    for start in range(0, len(numbers), _NEIGHBOURING_COLUMNS):
        names = numbers[start : start + _NEIGHBOURING_COLUMNS]
        scores = np.stack([standard_ranks(values[name]) for name in names])
        for name, row in zip(names, scores @ scores.T - np.eye(len(names)), strict=True):
            closest = np.argsort(-np.abs(row))[:_PARTNERS]
            described[name]["partners"] = {names[at]: round(float(row[at]), 3) for at in closest if names[at] != name}
    return described


def describe(column: Any, values: np.ndarray) -> Description:
    """From what `read_columns` gives, and without `partners`."""
    present = np.sort(values[~np.isnan(values)])
    found: Description = {"empty": 1 - len(present) / len(values)}
    if len(present) < FEWEST_SAMPLES:
        return found
    if column.kind == "category":
        found["shares"] = (
            np.bincount(present.astype(int), minlength=len(column.categories) + 1) / len(present)
        ).tolist()
    elif column.kind != "text":
        clipped = max(round(_CLIPPED_SHARE * len(present)), 1)  # One far value would be all that its part's mean shows.
        parts = np.array_split(
            present.clip(present[clipped], present[-clipped - 1]), min(len(present) // FEWEST_SAMPLES, _PARTS)
        )
        found |= {"count": len(present), "quantiles": [float(part.mean()) for part in parts]}
    return found


def quantiles_at(quantiles: Any, levels: np.ndarray) -> np.ndarray:
    """Between the middles of a description's parts."""
    return np.interp(levels, middles(len(quantiles)), quantiles)


def middles(parts: int = _PARTS) -> np.ndarray:
    return (np.arange(parts) + 0.5) / parts


def standard_ranks(values: np.ndarray) -> np.ndarray:
    """Centred and of length 1, so that a dot product is a rank correlation. Empty cells are 0."""
    ranks, present = np.zeros(len(values)), ~np.isnan(values)
    ranks[present] = stats.rankdata(values[present]) - (present.sum() + 1) / 2
    return ranks / (np.linalg.norm(ranks) or 1)


def from_format_2(columns: dict[str, dict[str, Any]]) -> dict[str, Description]:
    """It kept the names of categories, three quantiles, and each correlation at one of its two columns."""
    converted: dict[str, Description] = {}
    for name, old in columns.items():
        new: Description = {key: old[key] for key in ("empty", "shares") if key in old}
        converted[name] = new
        if "quantiles" in old:
            low, median, high = old["quantiles"]
            reach = stats.norm.ppf(middles()) / stats.norm.ppf(0.95)
            new["quantiles"] = (median + reach * np.where(reach < 0, median - low, high - median)).tolist()
            correlations = old.get("correlations", {}) | {
                other: each["correlations"][name]
                for other, each in columns.items()
                if name in each.get("correlations", ())
            }
            closest = sorted(correlations.items(), key=lambda pair: -abs(pair[1]))[:_PARTNERS]
            new |= {"count": old.get("count", 1000), "partners": dict(closest)}
    return converted
