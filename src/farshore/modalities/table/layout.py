"""Rows of features, from tables and from vectors."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.columns import known_text
from farshore.data.index import Index, Problem
from farshore.data.items import as_array, numeric_shape
from farshore.data.layout import Content, Layout
from farshore.data.parts import TABLES
from farshore.data.registry import register
from farshore.data.tables import Columns, Table
from farshore.errors import UsageError
from farshore.modalities.table.description import describe_columns
from farshore.modalities.table.findings import suspect_columns
from farshore.modalities.table.reading import align_features, read_features
from farshore.settings import Settings


@register
class TableLayout(Layout):
    """`Index.inputs` has one column for each feature, of float64, datetime64 or strings; see `reading`."""

    name = "table"
    suffixes = TABLES
    weight = 0.45
    sample_per_file = lazy = False
    file_columns = header_words = ()
    equal_by_chance = True

    def modality(self) -> type[Any]:
        from farshore.modalities.table.modality import Table as TableModality

        return TableModality

    def toy(self) -> Any:
        from farshore.modalities.table.toy import TOY

        return TOY

    def score_table(self, columns: Columns, settings: Settings) -> float:
        """Any table that no other data type claims."""
        return 0.1

    def score_value(self, value: Any) -> float:
        return 0.5 * (len(numeric_shape(value)) == 1)

    def from_values(self, values: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        try:
            rows = np.stack([as_array(value) for value in values]).astype(np.float64).reshape(len(values), -1)
        except (ValueError, TypeError):
            raise UsageError(f"The samples from {names[0]} on are not vectors of one length. Make them so.") from None
        return pd.DataFrame(np.where(np.isfinite(rows), rows, np.nan)).rename(columns=str), []

    def from_table(self, table: Table) -> Index:
        features, problems, extras = read_features(table)
        table.extras |= extras
        content = f"{features.shape[1]:,} feature columns"
        if "Unnamed: 0" in table.columns.left:
            content += ", after a first column without a name, which is not used"
        return table.index(self, features, content, problems)

    def align(self, parts: Sequence[Index], deciding: Sequence[bool]) -> list[Index]:
        return align_features(parts, deciding)

    def split_value(self, value: Any) -> Iterable[Any]:
        """A matrix is one input for each row."""
        return value if getattr(value, "ndim", 0) == 2 and not isinstance(value, pd.DataFrame) else [value]

    def keys(self, index: Index) -> Any:
        """The order of the columns does not matter, nor the sign of a zero or of a NaN."""
        total = np.zeros(len(index.inputs), np.uint64)
        for name in sorted(index.inputs.columns):
            column = index.inputs[name]
            if column.dtype.kind == "f":
                hashed = pd.util.hash_array(np.where(column.isna(), np.nan, column.to_numpy() + 0.0))
            elif column.dtype.kind == "M":
                hashed = pd.util.hash_array(column.to_numpy("datetime64[s]").view(np.int64))
            else:
                codes, values = pd.factorize(known_text(column))
                hashed = np.append(pd.util.hash_array(values.to_numpy(object), categorize=False), np.uint64(0))[codes]
            total = pd.util.hash_array(total + np.uint64(1)) ^ hashed
        return np.frombuffer(total.astype(">u8").tobytes().hex().encode(), "S16").astype(str)

    def findings(self, index: Index) -> Iterable[Problem]:
        return suspect_columns(index)

    def describe(self, index: Index, settings: Settings) -> dict[str, str]:
        return describe_columns(index, settings)
