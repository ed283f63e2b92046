"""How the columns of a site's table differ from those of the training table."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from farshore.data.index import Index

_QUANTILES = (0.05, 0.5, 0.95)
_CATEGORIES = 30
_OTHER_UNITS = 5.0
"""A column is taken to be in other units if it moved by this many training spreads, or grew by this factor."""


@runtime_checkable
class HasColumns(Protocol):
    """A data type whose samples are rows."""

    columns: list[Any]

    def cells(self, index: Index) -> dict[str, pd.Series]: ...


@dataclass(frozen=True)
class Change:
    column: str
    size: float
    """About 1 for a move as large as the training values' spread."""
    training: str
    site: str
    other_units: bool = False


def describe_columns(modality: object, index: Index) -> dict[str, dict[str, Any]]:
    """Each column's share of empty cells, and its quantiles or its commonest categories."""
    if not isinstance(modality, HasColumns):
        return {}
    cells, described = modality.cells(index), {}
    for column in modality.columns:
        found: dict[str, Any] = {}
        if column.kind == "number":
            values = column.format.numbers(cells[column.name])
            if len(present := values[np.isfinite(values)]):
                found = {"quantiles": np.quantile(present, _QUANTILES).tolist()}
        elif column.kind == "category":
            codes = column.codes(cells[column.name])
            if len(present := codes[codes >= 0]):
                names = column.categories[:_CATEGORIES]
                counts = np.bincount(present.clip(max=len(names)), minlength=len(names) + 1)
                found = {"shares": (counts / len(present)).tolist(), "names": [*names, "others"]}
        else:
            continue
        described[column.name] = found | {"empty": 1 - len(present) / len(index)}
    return described


def changes(training: dict[str, dict[str, Any]], site: dict[str, dict[str, Any]]) -> list[Change]:
    """The largest first."""
    found = [_change(name, before, site[name]) for name, before in training.items() if name in site]
    return sorted(found, key=lambda change: (not change.other_units, -change.size))


def _change(name: str, before: dict[str, Any], now: dict[str, Any]) -> Change:
    size, other_units = 2 * abs(now["empty"] - before["empty"]), False
    if "shares" in before and "shares" in now:
        size = max(size, float(np.abs(np.subtract(now["shares"], before["shares"])).sum()))
    elif "quantiles" in before and "quantiles" in now and before["quantiles"][2] > before["quantiles"][0]:
        (low, middle, high), (new_low, new_middle, new_high) = before["quantiles"], now["quantiles"]
        moved = abs(new_middle - middle) / ((high - low) / 3.3)  # A normal variable's standard deviation.
        stretch = (new_high - new_low) / (high - low)
        size = min(max(size, moved, abs(np.log(stretch)) if stretch else 1.0), 1e6)
        other_units = moved > _OTHER_UNITS or stretch > _OTHER_UNITS or 0 < stretch < 1 / _OTHER_UNITS
    return Change(name, float(size), _in_words(before), _in_words(now), bool(other_units))


def _in_words(column: dict[str, Any]) -> str:
    parts = []
    if "quantiles" in column:
        low, middle, high = column["quantiles"]
        parts.append(f"{middle:.4g} ({low:.4g} to {high:.4g})")
    if "shares" in column:
        commonest = sorted(zip(column["shares"], column["names"], strict=True), reverse=True)[:2]
        parts += [f"{name} {share:.0%}" for share, name in commonest if share]
    if column["empty"] >= 0.005:
        parts.append(f"{column['empty']:.0%} empty")
    return ", ".join(parts)
