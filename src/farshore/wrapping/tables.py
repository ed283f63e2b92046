"""A table's columns as a model from elsewhere knows them: as pandas reads them."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from farshore.data.columns import as_text, cell_text, known_text, read_numbers
from farshore.data.index import Index
from farshore.data.parts import suffix
from farshore.data.schema import Format
from farshore.errors import UsageError, listing
from farshore.modalities.table.reading import PANDAS_MISSING
from farshore.spelling import fold

_MARKED = "marked numbers"
"""The dtype of numbers among which a word such as `?` stands for a missing one. To pandas they are all strings."""


def _key(name: str) -> str:
    """Converters to ONNX write `_` for the signs in a name."""
    return re.sub(r"[\W_]+", "_", fold(name)).strip("_")


def find_columns(index: Index, wanted: Sequence[str]) -> list[str]:
    """The table's own names for the model's columns."""
    own = set(index.inputs.columns)
    others = () if own.issuperset(wanted) else index.inputs.columns
    folded = {key(name): name for key in (_key, fold) for name in others}
    found = [name if name in own else folded.get(fold(name), folded.get(_key(name))) for name in wanted]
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
    if stored is None and kind == "f":
        return "int64" if (cells % 1 == 0).all() else "float64"
    texts = known_text(cells).dropna().drop_duplicates()
    if len(texts) and texts.str.lower().isin(("true", "false")).all():
        return "bool"
    if stored is not None or not texts.str.fullmatch(r"[-+.,\deE]+").all() or np.isnan(read_numbers(texts)).any():
        return "str"
    return _MARKED if _marks(cells).any() else "float64"


def _marks(cells: pd.Series) -> pd.Series:
    return cells.notna() & known_text(cells).isna()


def unclean_rows(index: Index, dtypes: Mapping[str, str]) -> list[int]:
    """For each column that `clean` changes, the first row where it does."""
    columns = (index.inputs[name] for name in find_columns(index, list(dtypes)))
    changed = [
        _marks(cells) if dtype == _MARKED else cells.notna() & (cells != as_text(cells))
        for dtype, cells in zip(dtypes.values(), columns, strict=True)
        if cells.dtype == "str" and dtype.endswith(("str", _MARKED))
    ]
    return sorted({int(rows.argmax()) for rows in changed if rows.any()})


def as_frame(index: Index, dtypes: Mapping[str, str], clean: bool) -> pd.DataFrame:
    cells = index.inputs[find_columns(index, list(dtypes))]
    if len(kinds := set(dtypes.values())) == 1 and kinds < {"float32", "float64", "int64"}:
        values = cells.to_numpy()
        plain = values.dtype.kind == "f" or set(map(type, values.flat)) <= {float, int}
        if plain and (kinds != {"int64"} or (values % 1 == 0).all()):
            return pd.DataFrame(values.astype(kinds.pop()), columns=list(dtypes))
    mark = index.extras.get("decimal_mark") or "."
    columns = zip(dtypes.items(), cells.reset_index(drop=True).items(), strict=True)
    return pd.DataFrame({name: _typed(each, dtype, mark, clean) for (name, dtype), (_, each) in columns})


def _typed(cells: pd.Series, dtype: str, mark: str, clean: bool) -> pd.Series:
    """Whole numbers and booleans are floats where a cell is missing, as in pandas."""
    if dtype.startswith("category of "):
        return _typed(cells, dtype.removeprefix("category of "), mark, clean).astype("category")
    if dtype == "str" or (dtype == _MARKED and not clean):
        texts = cells if cells.dtype == "str" else cells.astype(object).map(cell_text).astype("str")
        texts = texts.str.strip() if clean else texts
        return texts.mask(texts.isin(PANDAS_MISSING if clean else [""]))
    if dtype == "datetime":
        return Format("date").read(cells)
    values = pd.Series(Format("number", mark).numbers(cells))
    stays_float = dtype == _MARKED or (dtype in ("int64", "bool") and not (values % 1 == 0).all())
    return values if stays_float else values.astype(dtype)
