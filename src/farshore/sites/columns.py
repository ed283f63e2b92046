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
_SHRUNK_IN_PLACE = 50
"""Within the training range it must shrink by this factor, since a site with few classes has a small spread too."""
_CORRELATED_COLUMNS, _LEAST_CORRELATION_LEFT = 40, 0.35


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
    unrelated: bool = False
    """Of all columns together: they have lost the correlations that they had in training."""


def describe_columns(modality: object, index: Index) -> dict[str, dict[str, Any]]:
    """Each column's share of empty cells, and its quantiles and correlations or its commonest categories."""
    if not isinstance(modality, HasColumns):
        return {}
    cells, described, numbers = modality.cells(index), {}, {}
    for column in modality.columns:
        found: dict[str, Any] = {}
        if column.kind == "number":
            values = column.format.numbers(cells[column.name])
            if len(present := values[np.isfinite(values)]):
                found = {"quantiles": np.quantile(present, _QUANTILES).tolist()}
                numbers[column.name] = np.clip(values, *np.quantile(present, (0.02, 0.98)))
        elif column.kind == "category":
            codes = column.codes(cells[column.name])
            if len(present := codes[codes >= 0]):
                names = column.categories[:_CATEGORIES]
                counts = np.bincount(present.clip(max=len(names)), minlength=len(names) + 1)
                found = {"shares": (counts / len(present)).tolist(), "names": [*names, "others"]}
        else:
            continue
        described[column.name] = found | {"empty": 1 - len(present) / len(index)}
    spaced = list(numbers)[:: len(numbers) // (_CORRELATED_COLUMNS + 1) + 1]
    table = pd.DataFrame({name: numbers[name] for name in spaced})
    for place, (name, row) in enumerate(table.corr().items()):
        described[str(name)] |= {"count": int(table[name].count()), "correlations": row[:place].dropna().to_dict()}
    return described


def changes(training: dict[str, dict[str, Any]], site: dict[str, dict[str, Any]]) -> list[Change]:
    """The largest first."""
    found = [_change(name, before, site[name]) for name, before in training.items() if name in site]
    return _unrelated(training, site) + sorted(found, key=lambda change: (not change.other_units, -change.size))


def _unrelated(training: dict[str, dict[str, Any]], site: dict[str, dict[str, Any]]) -> list[Change]:
    """Noise can match each column's values, but not how the columns move together."""
    pairs = [
        (before, now, 1 / min(site[name]["count"], site[other]["count"]))
        for name, column in training.items()
        for other, before in column.get("correlations", {}).items()
        if abs(before) > 4 / min(column["count"], training[other]["count"]) ** 0.5
        and (now := site.get(name, {}).get("correlations", {}).get(other)) is not None
    ]
    if not pairs:
        return []
    old, new, variances = np.transpose(pairs)
    left, error = old @ new / (old @ old), (old**2 @ variances) ** 0.5 / (old @ old)
    if left > min(_LEAST_CORRELATION_LEFT, 1 - 3 * error):
        return []
    return [Change("(all columns)", 1 - left, "correlated", f"{max(left, 0):.0%} as correlated", unrelated=True)]


def _change(name: str, before: dict[str, Any], now: dict[str, Any]) -> Change:
    size, other_units = 2 * abs(now["empty"] - before["empty"]), False
    if "shares" in before and "shares" in now:
        size = max(size, float(np.abs(np.subtract(now["shares"], before["shares"])).sum()))
    elif "quantiles" in before and "quantiles" in now and before["quantiles"][2] > before["quantiles"][0]:
        (low, middle, high), (new_low, new_middle, new_high) = before["quantiles"], now["quantiles"]
        moved = abs(new_middle - middle) / ((high - low) / 3.3)  # A normal variable's standard deviation.
        stretch = (new_high - new_low) / (high - low)
        size = min(max(size, moved, abs(np.log(stretch)) if stretch else 1.0), 1e6)
        shrunk = 0 < stretch < 1 / (_SHRUNK_IN_PLACE if low <= new_middle <= high else _OTHER_UNITS)
        other_units = moved > _OTHER_UNITS or stretch > _OTHER_UNITS or shrunk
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
