"""Rows of numbers, categories, dates and free text."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from farshore import settings as config
from farshore.console import log
from farshore.data.columns import read_numbers
from farshore.data.index import Index
from farshore.data.schema import Format, without_placeholders
from farshore.errors import UsageError, listing, unknown
from farshore.files import read_json, write_json
from farshore.modalities.base import FROZEN, Defaults, Modality, Trait
from farshore.modalities.export_input import ExportInput
from farshore.modalities.table import mismatch, portfolio
from farshore.modalities.table.backbones import SelectingMlp, identity
from farshore.modalities.table.columns import Column, Scaling, fit_column
from farshore.modalities.table.encoding import Encoder, Expand, Input, varying_inputs, width
from farshore.modalities.table.reading import decide, most_categories
from farshore.modalities.table.rows import RowReader
from farshore.models import own
from farshore.models.backbone import Backbone
from farshore.models.mlp import Hidden, mlp
from farshore.nn.tensors import Samples, send, stack
from farshore.settings import Tune
from farshore.spelling import fold

FIXED = "columns"
"""The backbone that passes the inputs on as they are."""
_ENCODED_CELLS = 100_000


def _encode(encoder: Encoder, cells: dict[str, pd.Series]) -> Tensor:
    read = {
        "number": lambda column: column.format.numbers(cells[column.name]),
        "category": lambda column: column.codes(cells[column.name]),
        "date": lambda column: column.seconds(cells[column.name]),
        "text": lambda column: column.bag(cells[column.name]),
    }
    parts = (np.column_stack([read[kind](each) for each in group]) for kind, group in encoder.groups.items())
    return encoder(*map(torch.from_numpy, parts))


def _in_order(form: Format, cells: pd.Series) -> pd.Series:
    """The dates of a file that shows its order, in ISO 8601. Other cells stay, to be named in a warning."""
    read = form.read(cells)
    return cells.mask(read.notna(), read.astype("str"))


class Table(Modality):
    """A decoded sample has one value for a number or a category, several for a date, and one for each known word."""

    name = "table"
    traits = frozenset({"one-label", "mixable", "features"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    reading_options = ("date_order",)
    eval_batch_size = 4096

    class Options(config.Options):
        hidden: Hidden = (256, 128)
        """The widths of the MLP's two layers."""
        dropout: float = Field(0.1, ge=0, lt=1)
        """After each layer."""
        blank: float = Field(0.2, ge=0, lt=1)
        """The share of cells that training replaces by the column's average."""
        max_categories: int | None = Field(None, ge=1, le=100_000)
        """A column keeps its commonest categories, up to this many; by default all that five rows have."""
        max_words: int = Field(500, ge=1, le=20_000)
        """A column of free text keeps its commonest words, up to this many."""
        lasso: float = Field(0.4, ge=0)
        """The MLP's penalty on each word and each part of a date, divided by the root of the number of rows."""
        scaling: Scaling | None = None
        """How numbers are scaled; by default `robust`, but `standard` for the backbone `columns`."""
        date_order: Literal["day-first", "month-first"] | None = None
        """How to read `01/02/2024`, where no training date shows it."""

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return FIXED if "features" in needs else "mlp"

    def pretrained(self) -> bool:
        return False

    def tunes(self) -> tuple[Tune, ...]:
        return ("head",) if self.settings.backbone == FIXED else ("all",)

    def defaults(self) -> Defaults:
        return FROZEN if self.settings.backbone == FIXED else Defaults(epochs=60, batch_size=256, lr=4e-3, warmup=0.2)

    def fit(self, train: Index) -> Backbone:
        options = self.options
        scaling: Scaling = options.scaling or ("standard" if self.settings.backbone == FIXED else "robust")
        columns: list[Column] = []
        inputs: list[Input] = []
        start = 0
        for column, encoded in self._fitted_columns(train, scaling):
            if found := varying_inputs(column, encoded, start):
                columns.append(column)
                inputs += found
                start += width(column)
        used = {column.name for column in columns}
        unused = [name for name in map(str, train.inputs) if name not in used]
        if not columns:
            raise UsageError(
                f"No feature column varies usefully over the training rows: {listing(unused)}. "
                "A category or a number needs five rows. If a column holds sentences, name it with --text-column."
            )
        if unused:
            log.warning(
                "These columns are not used, since their training cells are all alike, hardly repeat or are "
                "nearly all empty: %s.",
                listing(unused),
            )
        backbone, self._unused, self._pooled = self._build(columns, inputs, scaling), unused, True
        many = torch.tensor([each.kind in ("date", "text") for each in columns])[self._owners]
        if many.any() and self.module is None and self.settings.backbone != FIXED:
            return SelectingMlp(backbone, many * options.lasso / len(train) ** 0.5)
        return backbone

    def _fitted_columns(self, train: Index, scaling: Scaling) -> Iterator[tuple[Column, np.ndarray]]:
        """The columns that hold something, each with its encoded cells. For speed, several are encoded at once."""
        options, items = self.options, iter(train.inputs.items())
        most = options.max_categories or most_categories(train)
        while group := list(islice(items, max(_ENCODED_CELLS // len(train), 1))):
            cells = {str(name): without_placeholders(each, self.placeholders(str(name))) for name, each in group}
            columns = []
            for name, each in cells.items():
                read = train.extras.get("formats", {}).get(name)
                form = decide(name, each, self.settings, **(Format(**read).spelling() if read else {}))
                if column := fit_column(Column(name, form), each, scaling, most, options.max_words):
                    columns.append(column)
            if columns:
                encoded = _encode(Encoder(columns, scaling), cells).split(list(map(width, columns)), 1)
                yield from zip(columns, map(Tensor.numpy, encoded), strict=True)

    def save(self, folder: Path) -> None:
        own.save(self.module, folder)
        saved = {"columns": list(map(asdict, self.columns)), "inputs": list(map(asdict, self._inputs))}
        write_json(
            folder / "table.json", saved | {"scaling": self._scaling, "unused": self._unused, "pooled": self._pooled}
        )

    def restore(self, folder: Path) -> Backbone:
        self.module = own.restore(self.module, folder)
        saved = read_json(folder / "table.json")
        columns, inputs = list(map(Column.load, saved["columns"])), [Input(**each) for each in saved["inputs"]]
        self._unused, self._pooled = saved.get("unused", []), saved.get("pooled", False)
        return self._build(columns, inputs, saved.get("scaling", "robust"))

    def _build(self, columns: list[Column], inputs: list[Input], scaling: Scaling) -> Backbone:
        self.columns, self._inputs, self._scaling = columns, inputs, scaling
        self.encoder, self.expand = Encoder(columns, scaling), Expand(inputs)
        self._rows = RowReader(columns, self.placeholders)
        owners = torch.arange(len(columns)).repeat_interleave(torch.tensor([width(each) for each in columns]))
        self._owners = owners[self.expand.source]
        if self.module is not None:
            return own.wrap(self.module, len(inputs))
        if self.settings.backbone == FIXED:
            return identity(len(inputs))
        if self.settings.backbone not in (None, "mlp"):
            raise unknown("backbone for tables", str(self.settings.backbone), ["mlp", FIXED])
        return mlp(len(inputs), self.options.hidden, self.options.dropout)

    def fingerprint(self) -> object:
        return [super().fingerprint(), [*map(asdict, self.columns), *map(asdict, self._inputs)], self._scaling]

    def placeholders(self, name: str) -> list[str]:
        return [each for column, given in self.settings.missing.items() if fold(column) == fold(name) for each in given]

    def _prepared(self, column: Column, cells: pd.Series, index: Index) -> pd.Series:
        """Runs of format 1 stored no decimal mark, so each file shows its own, as it did when they were trained."""
        if column.kind == "number" and not column.format.limits and cells.dtype == "str":
            values = read_numbers(cells, index.extras.get("decimal_mark") or ".")
            cells = cells.astype(object).mask(~np.isnan(values), values)
        order = index.extras.get("day_first", {}).get(cells.name)
        cells = without_placeholders(cells, self.placeholders(column.name), column.format)
        if column.kind == "date" and order is not None:
            return _in_order(column.format.in_order(order), cells)
        return cells

    def cells(self, index: Index) -> dict[str, pd.Series]:
        """The cells of each trained column; a name may differ in case and outer spaces."""
        names = {str(name).strip().casefold(): name for name in index.inputs.columns}
        found = {
            each.name: each.name if each.name in index.inputs else names.get(each.name.strip().casefold())
            for each in self.columns
        }
        if absent := [f"'{name}'" for name, given in found.items() if given is None]:
            raise UsageError(
                f"The table lacks columns that the model was trained on: {listing(absent)}. "
                f"It has {listing(index.inputs.columns, 30)}. Add them, with empty cells if the values are unknown."
            )
        return {each.name: self._prepared(each, index.inputs[found[each.name]], index) for each in self.columns}

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.table.export import export_input

        return export_input(self)

    def parts(self, train: Index) -> list[np.ndarray]:
        strata = train.meta["label"].to_numpy() if self.target.has_classes else np.zeros(len(train))
        return portfolio.parts(train, strata)

    def decode(self, index: Index) -> Samples:
        if rows := self._rows.read(index):
            return self.encoder(*map(torch.from_numpy, self._rows.parts(rows)))
        return _encode(self.encoder, self.cells(index))

    def notes(self, index: Index) -> list[str]:
        cells = self.cells(index)
        notes = [note for column in self.columns for note in mismatch.notes(column, cells[column.name])]
        known = {name.strip().casefold() for name in (*cells, *self._unused)}
        if extra := [name for name in index.inputs if str(name).strip().casefold() not in known]:
            notes.append(f"The model was not trained on these columns, and does not use them: {listing(extra)}.")
        return notes

    def warnings(self, index: Index) -> list[str]:
        if rows := self._rows.read(index):
            return self._rows.warnings(rows)
        return mismatch.warnings(self.columns, self.cells(index))

    def inputs(self, samples: Samples) -> Tensor:
        return self.expand(stack(samples))

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        x, y = super().augment(samples, targets)
        return self._blank(x, self.options.blank), y

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        share, noise = (0.3, 0.2) if strong else (0.05, 0.05)
        return self._blank(x + noise * torch.randn_like(x), share)

    def _blank(self, x: Tensor, share: float) -> Tensor:
        kept = torch.rand(len(x), len(self.columns), device=x.device) >= share
        return x * kept[:, send(self._owners, x.device)]

    def preview(self, index: Index) -> list[str]:
        def text(cell: object) -> str:
            return "?" if pd.isna(cell) else f"{cell:.6g}" if isinstance(cell, float) else str(cell)[:200]

        shown = index.inputs.iloc[:, :20]
        return [
            ", ".join(f"{name}: {text(cell)}" for name, cell in zip(shown.columns, row, strict=True))
            for row in shown.itertuples(index=False)
        ]
