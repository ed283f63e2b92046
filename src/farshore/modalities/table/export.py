"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from farshore.data.columns import MISSING as MISSING_WORDS
from farshore.data.index import Index
from farshore.files import read_json
from farshore.modalities.export_input import ExportInput, Feeds, Input
from farshore.modalities.table import example
from farshore.modalities.table.modality import LIMIT, MISSING


class Cells(nn.Module):
    """From float64 numbers, category codes, or both in that order. `expand` is the table's step to one-hot."""

    centres: Tensor
    scales: Tensor
    order: Tensor

    def __init__(self, columns: list[dict], expand: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        numeric = [column for column in columns if not column["categories"]]
        for name in ("centre", "scale"):
            self.register_buffer(f"{name}s", torch.tensor([column[name] for column in numeric], dtype=torch.float64))
        joined = torch.tensor([bool(column["categories"]) for column in columns]).byte().argsort(stable=True)
        self.register_buffer("order", joined.argsort())
        self.expand = expand

    def forward(self, *parts: Tensor) -> Tensor:
        cells = [self._scale(part) if part.is_floating_point() else part.float() for part in parts]
        return self.expand(torch.cat(cells, 1).index_select(1, self.order))

    def _scale(self, numbers: Tensor) -> Tensor:
        scaled = ((numbers - self.centres) / self.scales).float().clamp(-1e6, 1e6)
        return torch.where((numbers - numbers).isnan(), MISSING, scaled / (1 + (scaled / LIMIT).square()).sqrt())


def export_input(modality: Any, folder: Path) -> ExportInput:
    columns = read_json(folder / "table.json")["columns"]
    numeric, named = ([each for each in columns if bool(each["categories"]) == kind] for kind in (False, True))
    about = {"numbers": [each["name"] for each in numeric], "categories": [each["name"] for each in named]}
    missing = dict.fromkeys(map(example.category, MISSING_WORDS), int(MISSING))
    lookups = tuple(
        (missing | {name: code for code, name in enumerate(each["categories"])}, len(each["categories"]))
        for each in named
    )

    def feeds(index: Index) -> Feeds:
        cells = pd.DataFrame({column.name: cells for column, cells in modality.cells(index)})
        return example.prepare(cells.astype("str").fillna("").to_dict("records"), about)

    def invent(generator: np.random.Generator, count: int, _: int) -> Any:
        cells = {each["name"]: generator.normal(each["centre"], each["scale"], count) for each in numeric}
        cells |= {each["name"]: generator.choice([*each["categories"], "a new one"], count) for each in named}
        return pd.DataFrame(cells).mask(generator.random((count, len(cells))) < 0.15)

    inputs = [
        Input("numbers", (len(numeric),), "The columns listed in `preprocessing`, unscaled. NaN is missing."),
        Input("categories", (len(named),), "The columns listed in `preprocessing`, in lower case or empty.", lookups),
    ]
    layer = Cells(columns, modality.inputs)
    return ExportInput(layer, [each for each in inputs if about[each.name]], example, about, feeds, invent)
