"""A table's columns as a model from elsewhere knows them: as pandas reads them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from farshore.data.columns import as_text, known_text, read_numbers
from farshore.data.index import Index
from farshore.data.parts import suffix
from farshore.data.schema import Format
from farshore.errors import UsageError, listing
from farshore.spelling import fold

_PANDAS_MISSING = (
    *("", "#N/A", "#N/A N/A", "#NA", "-NaN", "-nan", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
)
"""Other words for a missing value, such as `?`, are categories to a model that was trained through `read_csv`."""


def find_columns(index: Index, wanted: Sequence[str]) -> list[str]:
    """The table's own names for the model's columns."""
    own = set(index.inputs.columns)
    folded = {} if own.issuperset(wanted) else {fold(name): name for name in index.inputs.columns}
    found = [name if name in own else folded.get(fold(name)) for name in wanted]
    if absent := [f"'{name}'" for name, each in zip(wanted, found, strict=True) if each is None]:
        raise UsageError(
            f"The table lacks columns that the model reads: {listing(absent)}. It has {listing(index.inputs, 30)}. "
            "Add them. A column that gives the label, domain, ID or group is no input."
        )
    return [str(name) for name in found]


def source_dtypes(data: Any) -> dict[str, Any]:
    """By folded name, where DATA stores types: in DataFrames and Parquet files."""
    if isinstance(data, Mapping):
        return {name: dtype for each in data.values() for name, dtype in source_dtypes(each).items()}
    if isinstance(data, str | os.PathLike) and suffix(os.fspath(data)) in (".parquet", ".pq") and os.path.isfile(data):
        data = pq.read_schema(data).empty_table().to_pandas()
    return {fold(str(name)): dtype for name, dtype in data.dtypes.items()} if isinstance(data, pd.DataFrame) else {}


def column_dtypes(index: Index, wanted: Sequence[str], stored: Mapping[str, Any]) -> dict[str, str]:
    """The dtype that DATA stores for each column, or else the one that pandas would infer."""
    names = zip(wanted, find_columns(index, wanted), strict=True)
    return {name: _dtype(index.inputs[own], stored.get(fold(own))) for name, own in names}


def _dtype(cells: pd.Series, stored: Any) -> str:
    if isinstance(stored, pd.CategoricalDtype):
        return f"category of {_dtype(cells, stored.categories.dtype if len(stored.categories) else None)}"
    if isinstance(stored, pd.StringDtype):
        return "str"
    if (kind := (cells.dtype if stored is None else stored).kind) in "biuM":
        return {"b": "bool", "M": "datetime"}.get(kind, "int64")
    if stored is not None and kind == "f":
        return "float32" if stored == np.float32 else "float64"
    texts = known_text(cells).dropna().drop_duplicates()
    if len(texts) and texts.str.lower().isin(("true", "false")).all():
        return "bool"
    if stored is not None or not texts.str.fullmatch(r"[-+.,\deE]+").all() or np.isnan(read_numbers(texts)).any():
        return "str"
    return "float64"


def as_frame(index: Index, dtypes: Mapping[str, str]) -> pd.DataFrame:
    cells = index.inputs[find_columns(index, list(dtypes))]
    if len(kinds := set(dtypes.values())) == 1 and kinds < {"float32", "float64"}:
        values = cells.to_numpy()
        if values.dtype.kind == "f" or set(map(type, values.flat)) <= {float, int}:
            return pd.DataFrame(values.astype(kinds.pop()), columns=list(dtypes))
    mark = index.extras.get("decimal_mark") or "."
    columns = zip(dtypes.items(), cells.reset_index(drop=True).items(), strict=True)
    return pd.DataFrame({name: _typed(each, dtype, mark) for (name, dtype), (_, each) in columns})


def _typed(cells: pd.Series, dtype: str, mark: str) -> pd.Series:
    """Whole numbers and booleans are floats where a cell is missing, as in pandas."""
    if dtype.startswith("category of "):
        return _typed(cells, dtype.removeprefix("category of "), mark).astype("category")
    if dtype == "str":
        texts = as_text(cells)
        return texts.mask(texts.isin(_PANDAS_MISSING))
    if dtype == "datetime":
        return Format("date").read(cells)
    values = pd.Series(Format("number", mark).numbers(cells))
    return values if dtype in ("int64", "bool") and not (values % 1 == 0).all() else values.astype(dtype)
