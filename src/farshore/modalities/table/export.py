"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from farshore.data.columns import MISSING, known_text
from farshore.data.index import Index
from farshore.data.schema import WORD
from farshore.modalities.export_input import ExportInput, Feeds, Input
from farshore.modalities.table import example
from farshore.modalities.table.columns import ABSENT, Column

if TYPE_CHECKING:
    from farshore.modalities.table.modality import Table


class Cells(nn.Module):
    """The table's own layers. Only words arrive differently: as a list of their numbers, padded with `words`."""

    def __init__(self, table: "Table", words: int) -> None:
        super().__init__()
        self.encoder, self.expand, self.words = table.encoder, table.expand, words

    def forward(self, *parts: Tensor) -> Tensor:
        if self.words:
            listed = parts[-1]
            bag = torch.zeros(listed.shape[0], self.words + 1).scatter(1, listed, torch.ones_like(listed).float())
            parts = (*parts[:-1], bag[:, : self.words])
        return self.expand(self.encoder(*parts))


def _plain(column: Column, cells: pd.Series) -> list[str]:
    """The cells as the example expects them in a file."""
    if column.kind == "category":
        return np.array([*column.categories, "a new one", ""])[column.codes(cells)].tolist()
    return known_text(column.format.read(cells)).fillna("").tolist()


def _invented(column: Column, generator: np.random.Generator, count: int, size: int) -> Any:
    if column.kind == "number":
        low, high = column.format.low, column.format.high
        if low is None or high is None:
            return generator.normal(column.centre, column.scale, count)
        return generator.uniform(low, high, count)
    if column.kind == "date":
        return generator.integers(0, 2**31, count).astype("datetime64[s]")
    if column.kind == "text":
        return [" ".join(generator.choice([*column.categories, "unheard"], size + 1)) for _ in range(count)]
    return generator.choice([*column.categories, "a new one"], count)


def export_input(table: "Table") -> ExportInput:
    numeric, named, dated, texts = (
        table.encoder.groups.get(kind, []) for kind in ("number", "category", "date", "text")
    )
    about: dict[str, Any] = {"numbers": [each.name for each in numeric], "categories": [each.name for each in named]}
    if dated:
        about["dates"] = {each.name: each.format.pattern for each in dated}
    if texts:
        about |= {"words": [each.name for each in texts], "word": WORD}
    if dated or texts:
        about["empty"] = MISSING
    if declared := {each.name: given for each in table.columns if (given := table.placeholders(each.name))}:
        about["missing"] = declared
    missing = dict.fromkeys(map(example.category, MISSING), ABSENT)
    lookups = tuple(
        (missing | {name: code for code, name in enumerate(each.categories)}, len(each.categories)) for each in named
    )
    words = [f"{each.name}:{word}" for each in texts for word in each.categories]

    def feeds(index: Index) -> Feeds:
        cells = table.cells(index)
        plain = pd.DataFrame({each.name: _plain(each, cells[each.name]) for each in table.columns})
        return example.prepare(plain.to_dict("records"), about)

    def invent(generator: np.random.Generator, count: int, size: int) -> Any:
        cells = {each.name: _invented(each, generator, count, size) for each in table.columns}
        return pd.DataFrame(cells).mask(generator.random((count, len(cells))) < 0.15)

    listed = "The columns listed in `preprocessing`"
    vocabulary = ({word: code for code, word in enumerate(words)}, len(words))
    inputs = [
        Input("numbers", (len(numeric),), f"{listed}, unscaled. NaN is missing."),
        Input("categories", (len(named),), f"{listed}, in lower case or empty.", lookups),
        Input("dates", (len(dated),), f"{listed}, in seconds since 1970 on the local clock. NaN is missing."),
        Input("words", ("words",), "`column:word` for each word, in lower case; padded with ''.", (vocabulary,)),
    ]
    used = [each for each in inputs if about.get(each.name)]
    return ExportInput(Cells(table, len(words)), used, example, about, feeds, invent)
