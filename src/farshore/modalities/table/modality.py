"""Rows of numbers and categories."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from farshore import settings as config
from farshore.data.index import Index
from farshore.errors import UsageError, listing, unknown
from farshore.files import read_json, write_json
from farshore.modalities.base import Defaults, Modality, Trait
from farshore.modalities.export_input import ExportInput
from farshore.modalities.table import portfolio
from farshore.models import own
from farshore.models.backbone import Backbone
from farshore.models.mlp import Hidden, mlp
from farshore.nn.tensors import Samples, stack

LIMIT = 3.0
"""Scaled numbers approach this size and never pass it."""
MISSING = -9.0
"""A decoded cell with no usable value: neither a scaled number nor a category's code."""


def _numbers(cells: pd.Series) -> np.ndarray:
    """Each cell as a finite number, or NaN."""
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        codes, distinct = pd.factorize(cells)
        parsed = pd.to_numeric(pd.Series(distinct, dtype="str").str.strip(), errors="coerce")
        values = np.append(parsed.to_numpy(np.float64, na_value=np.nan), np.nan)[codes]
    return np.where(np.isfinite(values), values, np.nan)


def _are_codes(cells: pd.Series) -> bool:
    """Digits with leading zeros, such as postcodes, name things and measure nothing."""
    return not pd.api.types.is_numeric_dtype(cells) and bool(cells.astype("str").str.fullmatch(r"0\d+").any())


def _names(cells: pd.Series) -> pd.Categorical:
    """Each cell as a category. `1`, `01` and 1.0 are one, and so are `Red` and `red `."""
    codes, distinct = pd.factorize(cells)
    numbers = pd.Series(_numbers(pd.Series(distinct)))
    words = pd.Series(distinct).astype("str").str.strip().str.normalize("NFC").str.lower()
    names = words.where(numbers.isna(), numbers.astype("str").str.removesuffix(".0"))
    merged, categories = pd.factorize(names, sort=True)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], categories)


@dataclass(frozen=True)
class _Column:
    """How one column is read. It is numeric unless it has categories."""

    name: str
    categories: list[str] = field(default_factory=list)
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, name: str, cells: pd.Series, most: int) -> "_Column":
        numbers = _numbers(cells)
        numbers = numbers[~np.isnan(numbers)]
        if len(numbers) < 0.9 * cells.count() or _are_codes(cells):
            counts = pd.Series(_names(cells)).value_counts(sort=False).sort_values(ascending=False, kind="stable")
            if repeated := list(counts.index[counts > 1][:most]):
                return cls(name, repeated)
            return cls(name, scale=0.0)
        if not len(numbers):
            return cls(name, scale=0.0)
        centre = np.median(numbers)
        distances = np.abs(numbers - centre)
        # Ties are left out, or a flag or a mostly empty count would have no spread.
        return cls(name, [], float(centre), float(1.5 * np.median(distances[distances > 0])) if distances.any() else 1)

    def encode(self, cells: pd.Series) -> np.ndarray:
        """A category's code, where one past the last is any other; or a scaled number."""
        if self.categories:
            names = _names(cells)
            codes = pd.Index(self.categories).get_indexer(names.categories)
            return np.append(np.where(codes < 0, len(self.categories), codes), MISSING)[names.codes]
        with np.errstate(over="ignore"):
            scaled = np.clip((_numbers(cells) - self.centre) / self.scale, -1e6, 1e6)
        return np.nan_to_num(scaled / np.hypot(1, scaled / LIMIT), nan=MISSING)


@dataclass(frozen=True)
class _Input:
    """One of the model's inputs, less its mean. A cell that is missing gives zeros, the average row's values."""

    column: int
    code: float | None
    """It is 1 where the decoded cell equals this; with None it is the cell itself."""
    mean: float


def _inputs(number: int, column: _Column, cells: np.ndarray) -> list[_Input]:
    """The inputs that vary over a column's decoded training cells."""
    present = cells[cells != MISSING]
    inputs = []
    if len(present) and np.ptp(present) > 0:
        if column.categories:
            shares = np.bincount(present.astype(np.int64)) / len(present)
            inputs = [_Input(number, code, float(shares[code])) for code in range(len(column.categories))]
        else:
            inputs = [_Input(number, None, float(present.mean()))]
    # A flag that training hardly saw would swamp a domain that lacks the column.
    if min(len(present), len(cells) - len(present)) >= max(10, 0.02 * len(cells)):
        inputs.append(_Input(number, MISSING, 1 - len(present) / len(cells)))
    return inputs


class Table(Modality):
    """A decoded sample has one number per column; categories become one-hot only in a batch."""

    name = "table"
    traits = frozenset({"one-label", "mixable"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    eval_batch_size = 4096

    class Options(config.Options):
        hidden: Hidden = (256, 128)
        """The widths of the MLP's two layers."""
        dropout: float = Field(0.1, ge=0, lt=1)
        """After each layer."""
        blank: float = Field(0.2, ge=0, lt=1)
        """The share of cells that training replaces by the column's average."""
        max_categories: int = Field(100, ge=1, le=10_000)
        """A column keeps its commonest categories, up to this many."""

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return "mlp"

    def pretrained(self) -> bool:
        return False

    def defaults(self) -> Defaults:
        return Defaults(epochs=60, batch_size=256, lr=4e-3, warmup=0.2)

    def fit(self, train: Index) -> Backbone:
        columns: list[_Column] = []
        inputs: list[_Input] = []
        for name, cells in train.inputs.items():
            column = _Column.fit(str(name), cells, self.options.max_categories)
            if column.scale and (found := _inputs(len(columns), column, column.encode(cells))):
                columns.append(column)
                inputs += found
        if not columns:
            raise UsageError(
                f"No feature column varies usefully over the training rows: {listing(train.inputs.columns)}. "
                "If a column holds sentences, name it with --text-column."
            )
        return self._build(columns, inputs)

    def save(self, folder: Path) -> None:
        own.save(self.module, folder)
        saved = {"columns": list(map(asdict, self._columns)), "inputs": list(map(asdict, self._inputs))}
        write_json(folder / "table.json", saved)

    def restore(self, folder: Path) -> Backbone:
        self.module = own.restore(self.module, folder)
        saved = read_json(folder / "table.json")
        return self._build([_Column(**each) for each in saved["columns"]], [_Input(**each) for each in saved["inputs"]])

    def _build(self, columns: list[_Column], inputs: list[_Input]) -> Backbone:
        self._columns, self._inputs = columns, inputs
        self._source = torch.tensor([each.column for each in inputs])
        self._code = torch.tensor([np.nan if each.code is None else float(each.code) for each in inputs])
        self._mean = torch.tensor([each.mean for each in inputs])
        if self.module is not None:
            return own.wrap(self.module, len(inputs))
        if self.settings.backbone not in (None, "mlp"):
            raise unknown("backbone for tables", str(self.settings.backbone), ["mlp"])
        return mlp(len(inputs), self.options.hidden, self.options.dropout)

    def cells(self, index: Index) -> list[tuple[_Column, pd.Series]]:
        """Each trained column with its cells; a name may differ in case and outer spaces."""
        names = {str(name).strip().casefold(): name for name in index.inputs.columns}
        found = [
            each.name if each.name in index.inputs else names.get(each.name.strip().casefold())
            for each in self._columns
        ]
        if absent := [f"'{each.name}'" for each, name in zip(self._columns, found, strict=True) if name is None]:
            raise UsageError(
                f"The table lacks columns that the model was trained on: {listing(absent)}. "
                f"It has {listing(index.inputs.columns, 30)}. Add them, with empty cells if the values are unknown."
            )
        return [(column, index.inputs[name]) for column, name in zip(self._columns, found, strict=True)]

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.table.export import export_input

        return export_input(self, folder)

    def decode(self, index: Index) -> Samples:
        decoded = np.empty((len(index), len(self._columns)), np.float32)
        for number, (column, cells) in enumerate(self.cells(index)):
            decoded[:, number] = column.encode(cells)
        return torch.from_numpy(decoded)

    def notes(self, index: Index) -> list[str]:
        notes = []
        for column, cells in self.cells(index):
            odd = column.encode(cells) == (len(column.categories) or MISSING)
            odd &= cells.notna().to_numpy()
            if odd.any():
                what = "a category that is new, or was rare in training" if column.categories else "no number"
                fate = "other" if column.categories else "missing"
                notes.append(
                    f"Column '{column.name}': {odd.sum():,} of {len(cells):,} rows hold {what} "
                    f"({listing(cells[odd].unique(), 3)}), and are read as {fate}."
                )
        return notes

    def inputs(self, samples: Samples) -> Tensor:
        rows = stack(samples)
        source, code, mean = (
            each.to(rows.device, non_blocking=True) for each in (self._source, self._code, self._mean)
        )
        cells = rows[:, source]
        values = torch.where(code.isnan(), cells, (cells == code).float()) - mean
        return values * ((cells != MISSING) | (code == MISSING))

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        x, y = super().augment(samples, targets)
        return self._blank(x, self.options.blank), y

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        share, noise = (0.3, 0.2) if strong else (0.05, 0.05)
        return self._blank(x + noise * torch.randn_like(x), share)

    def _blank(self, x: Tensor, share: float) -> Tensor:
        kept = torch.rand(len(x), len(self._columns), device=x.device) >= share
        return x * kept[:, self._source.to(x.device, non_blocking=True)]

    def preview(self, index: Index) -> list[str]:
        def text(cell: object) -> str:
            return "?" if pd.isna(cell) else f"{cell:.6g}" if isinstance(cell, float) else str(cell)

        shown = index.inputs.iloc[:, :20]
        return [
            ", ".join(f"{name}: {text(cell)}" for name, cell in zip(shown.columns, row, strict=True))
            for row in shown.itertuples(index=False)
        ]
