"""Where sparse features are found."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from farshore.data.hashing import hash_bytes
from farshore.data.index import Index
from farshore.data.layout import Content, Layout
from farshore.data.registry import register
from farshore.data.tables import Table
from farshore.errors import UsageError
from farshore.modalities.sparse.svmlight import read_sparse
from farshore.settings import Settings


@register
class SparseLayout(Layout):
    """`Index.inputs` has `indices` (int32 arrays) and `values` (float32 arrays), and `Index.extras` their `width`."""

    name = "sparse"
    suffixes = packed_suffixes = (".svmlight", ".libsvm", ".svm")
    sample_per_file = lazy = False
    file_columns = header_words = ()

    def modality(self) -> type[Any]:
        from farshore.modalities.sparse.modality import Sparse

        return Sparse

    def toy(self) -> Any:
        from farshore.modalities.sparse.toy import TOY

        return TOY

    def score_value(self, value: Any) -> float:
        return 0.0

    def from_values(self, values: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        raise UsageError(f"Sparse features are read from svmlight files, and {names[0]} is none. Give such a file.")

    def from_table(self, table: Table) -> Index:
        """Only `farshore.sklearn` makes such a table: each row has arrays of its `indices` and `values`."""
        rows = table.columns.frame.reindex(columns=["indices", "values"])
        if not all(isinstance(cell, np.ndarray) for cell in rows.iloc[0]):
            raise UsageError(
                f"{table.columns.where} is a table, not sparse features. Give svmlight files, or drop --modality."
            )
        table.extras["width"] = max(int(indices.max(initial=0)) for indices in rows["indices"]) + 1
        return table.index(self, rows, "sparse rows")

    def read_file(self, path: Path, name: str, settings: Settings, **meta: str) -> Index:
        return read_sparse(path, name, encoding=settings.encoding, **meta)

    def align(self, parts: Sequence[Index], deciding: Sequence[bool]) -> list[Index]:
        width = max(part.extras["width"] for part in parts)
        return [replace(part, extras=part.extras | {"width": width}) for part in parts]

    def describe(self, index: Index, settings: Settings) -> dict[str, str]:
        values = np.concatenate(index.inputs["values"].tolist())
        found = {
            "features": f"{index.extras['width']:,}, of which a sample has {len(values) / len(index):,.0f} on average"
        }
        return found | ({"values": f"{values.min():g} to {values.max():g}"} if len(values) else {})

    def keys(self, index: Index) -> Sequence[str]:
        rows = zip(index.inputs["indices"], index.inputs["values"], strict=True)
        return [hash_bytes(indices.tobytes(), values.tobytes()) for indices, values in rows]
