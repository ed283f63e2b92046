"""What all readers share: making an index, and joining several."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.index import Index, Problem
from farshore.errors import UsageError, listing

TABLES = (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".xlsm")
"""The suffixes of tables, which can hold or list samples of any data type."""
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "crossval", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_META = ("name", "domain", "label", "split", "group")


def _column(values: Any, rows: int, dtype: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        return (values if dtype is None else values.astype(dtype)).reset_index(drop=True)
    if dtype is object and not isinstance(values, str):
        values = np.fromiter(values, object, rows)  # Arrays of equal shape must not be stacked.
    return pd.Series(values, index=pd.RangeIndex(rows), dtype=dtype)


def build(
    modality: str,
    inputs: Mapping[str, Any] | pd.DataFrame,
    layout: str = "",
    problems: Iterable[Problem] = (),
    extras: Mapping[str, Any] | None = None,
    **meta: Any,
) -> Index:
    """An index from columns, of which only `name` is needed. A single value stands for a whole column."""
    rows = len(meta["name"])
    if not isinstance(inputs, pd.DataFrame):
        inputs = pd.DataFrame(
            {
                name: _column(each, rows, None if isinstance(each, pd.Series) else object)
                for name, each in inputs.items()
            }
        )
    frame = pd.DataFrame({name: _column(meta.get(name, ""), rows, "str") for name in _META})
    return Index(modality, frame, inputs.reset_index(drop=True), layout, dict(extras or {}), tuple(problems))


def join(parts: Sequence[Index]) -> Index:
    """The samples of all parts, in order."""
    if len(parts) == 1:
        return parts[0]
    kinds = {part.modality: part.layout for part in parts}
    if len(kinds) > 1:
        found = listing(f"{kind} ({layout})" for kind, layout in kinds.items())
        raise UsageError(f"The data is of several kinds: {found}. Use one kind, or choose with --modality.")
    extras: dict[str, Any] = {}
    for part in parts:
        for key, value in part.extras.items():
            if extras.setdefault(key, value) != value:
                raise UsageError(
                    f"The domains list different {key}: {listing(extras[key], 5)} against {listing(value, 5)}. "
                    "Give all of them the same classes.txt."
                )
    return Index(
        parts[0].modality,
        pd.concat([part.meta for part in parts], ignore_index=True),
        pd.concat([part.inputs for part in parts], ignore_index=True),
        "; ".join(dict.fromkeys(part.layout for part in parts if part.layout)),
        extras,
        tuple(dict.fromkeys(problem for part in parts for problem in part.problems)),
    )


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()
