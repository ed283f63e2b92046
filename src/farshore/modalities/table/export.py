"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from farshore.data.columns import MISSING
from farshore.data.index import Index
from farshore.modalities.export_input import ExportInput, Feeds, Input
from farshore.modalities.table import example
from farshore.modalities.table.columns import ABSENT, Column, category_name

if TYPE_CHECKING:
    from farshore.modalities.table.modality import Table

_READING = ("name", "format", "categories", "has_hashes")
"""What the example needs of a column. Models that scale their numbers differently agree in these."""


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


def _invented(column: Column, generator: np.random.Generator, count: int, size: int) -> Any:
    if column.kind == "number":
        low, high = column.format.low, column.format.high
        if low is None or high is None:
            return generator.normal(column.centre, column.scale, count)
        return generator.uniform(low, high, count)
    if column.kind == "date":
        return generator.integers(0, 2**31, count).astype("datetime64[s]")
    if column.kind == "text":
        return np.array([" ".join(generator.choice([*column.categories, "unheard"], size + 1)) for _ in range(count)])
    return generator.choice([*column.categories, "a new one"], count)


def _spelled(column: Column, cell: Any, row: int) -> str:
    """A made-up cell in one of the ways in which users write it."""
    form = column.format
    if column.kind == "number":
        number = f"{cell:.4f}".replace(".", form.mark)
        return (f"{number} {form.unit}", f"${number}", f"{number}%", f"<{number}", "n/a")[row % 5]
    if column.kind == "date":
        return f"{cell:{form.pattern}}" if form.pattern and row % 2 else cell.isoformat()
    return (cell, f" {cell.upper()} ", "")[row % 3]


def export_input(table: "Table") -> ExportInput:
    numeric, named, dated, texts = (
        table.encoder.groups.get(kind, []) for kind in ("number", "category", "date", "text")
    )
    kinds = {"numbers": numeric, "categories": named, "dates": dated, "words": texts}
    about: dict[str, Any] = {name: [each.name for each in group] for name, group in kinds.items()}
    about["missing"] = {each.name: given for each in table.columns if (given := table.placeholders(each.name))}
    about["columns"] = [
        {key: value for key, value in asdict(each).items() if key in _READING} for each in table.columns
    ]
    missing = dict.fromkeys(map(category_name, MISSING), ABSENT)
    lookups = tuple(
        (missing | {name: code for code, name in enumerate(each.categories)}, len(each.categories)) for each in named
    )
    words = [f"{each.name}:{word}" for each in texts for word in each.categories]

    def feeds(index: Index) -> Feeds:
        cells = table.cells(index)
        read = {
            "numbers": [each.format.numbers(cells[each.name]) for each in numeric],
            "categories": [each.keys(each.codes(cells[each.name])) for each in named],
            "dates": [each.seconds(cells[each.name]) for each in dated],
            "words": [each.bag(cells[each.name]) for each in texts],
        }
        found = {name: np.column_stack(columns) for name, columns in read.items() if columns}
        if texts:
            found["words"] = example.padded([[words[at] for at in np.flatnonzero(row)] for row in found["words"]])
        return found

    def invent(generator: np.random.Generator, count: int, size: int) -> Any:
        cells = {each.name: _invented(each, generator, count, size) for each in table.columns}
        return pd.DataFrame(cells).mask(generator.random((count, len(cells))) < 0.15)

    def invent_file(folder: Path) -> Path:
        generator = np.random.default_rng(0)
        cells = {
            each.name: [
                _spelled(each, cell, row) for row, cell in enumerate(_invented(each, generator, 15, 3).tolist())
            ]
            for each in table.columns
        }
        pd.DataFrame(cells).to_csv(folder / "made-up.csv", index=False)
        return folder / "made-up.csv"

    listed = "The columns listed in `preprocessing`"
    vocabulary = ({word: code for code, word in enumerate(words)}, len(words))
    inputs = [
        Input("numbers", (len(numeric),), f"{listed}, unscaled. NaN is missing."),
        Input("categories", (len(named),), f"{listed}, in lower case or empty.", lookups),
        Input("dates", (len(dated),), f"{listed}, in seconds since 1970 on the local clock. NaN is missing."),
        Input("words", ("words",), "`column:word` for each word, in lower case; padded with ''.", (vocabulary,)),
    ]
    used, raw = [each for each in inputs if about[each.name]], (".csv", ".tsv", ".tab")
    layer = Cells(table, len(words))
    return ExportInput(layer, used, example, about, feeds, invent, suffixes=raw, batched=True, invent_file=invent_file)
