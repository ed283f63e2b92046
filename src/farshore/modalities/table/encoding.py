"""From cells to a model's inputs, as layers: prediction and the exported graph run the same code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from farshore.data.privacy import FEWEST_SAMPLES
from farshore.modalities.table.columns import ABSENT, DAY, LOG_GAIN, Column, Scaling
from farshore.nn.tensors import send

LIMIT = 3.0
"""Under robust scaling, numbers approach this size and never pass it."""
_LARGEST_LOGARITHM = 6.0
"""In standard deviations. The logarithm of a placeholder 0 lies so far off that it would overrule all other columns."""
MISSING = -1e9
"""An encoded value that is unknown."""
IS_MISSING = -9.0
"""The `code` of the input that says whether its value is missing."""
KINDS = ("number", "category", "date", "text")
_DAYS_BEFORE_1970 = 719_468
"""Since 1 March of the year 0, a Wednesday. Counted from a March, a leap day is the last of its year."""
_LARGEST = 1e4
_DATE_CODES, _DATE_NUMBERS = 3, 8


def width(column: Column) -> int:
    """How many encoded values the column has."""
    return {"date": _DATE_CODES + _DATE_NUMBERS, "text": len(column.categories)}.get(column.kind, 1)


class _Numbers(nn.Module):
    centres: Tensor
    scales: Tensor
    gains: Tensor
    knots: Tensor

    def __init__(self, columns: Sequence[Column], scaling: Scaling) -> None:
        super().__init__()
        self.scaling = scaling
        stored = {
            "centres": [each.centre for each in columns],
            "scales": [each.scale for each in columns],
            "gains": [LOG_GAIN / (each.format.typical or 1) for each in columns],
            "knots": list(zip(*(each.knots for each in columns), strict=True)),
        }
        for name, values in stored.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64))

    def forward(self, numbers: Tensor) -> Tensor:
        missing = (numbers - numbers).isnan()
        if self.scaling == "quantile":
            return torch.where(missing, MISSING, self._ranks(numbers))
        if self.scaling == "log":
            size = ((numbers * self.gains).abs() + 1).log()
            numbers = torch.where(numbers < 0, -size, size)
        largest = _LARGEST_LOGARITHM if self.scaling == "log" else _LARGEST
        scaled = ((numbers - self.centres) / self.scales).float().clamp(-largest, largest)
        if self.scaling == "robust":
            scaled = scaled / (1 + (scaled / LIMIT).square()).sqrt()
        return torch.where(missing, MISSING, scaled)

    def _ranks(self, numbers: Tensor) -> Tensor:
        """The share of training values below each number, with unit variance. A tie gets the middle of its run."""
        ranks = torch.zeros_like(numbers, dtype=torch.float32)
        for low, high in zip(self.knots[:-1], self.knots[1:], strict=True):
            passed = ((numbers - low) / (high - low)).float().clamp(0, 1)
            ranks = ranks + torch.where((numbers >= high) & (numbers <= low), 0.5, passed)
        return (ranks / (len(self.knots) - 1) - 0.5) * math.sqrt(12)


class _Dates(nn.Module):
    """Hour, weekday and month as codes for one-hot inputs, as ordered numbers for trees and as angles; and the trend.

    A month that training did not see is missing, and the trend stops at both ends of the training period.
    """

    centres: Tensor
    scales: Tensor
    yearly: Tensor
    seen: Tensor
    starts: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.register_buffer("centres", torch.tensor([each.centre for each in columns]))
        self.register_buffer("scales", torch.tensor([each.scale for each in columns]))
        self.register_buffer("yearly", torch.tensor([float(each.yearly) for each in columns]))
        self.register_buffer("seen", torch.tensor([float(m in each.months) for each in columns for m in range(12)]))
        self.register_buffer("starts", 12 * torch.arange(len(columns)))

    def forward(self, seconds: Tensor) -> Tensor:
        missing = (seconds - seconds).isnan()
        seconds = torch.where(missing, 0, seconds).long() + _DAYS_BEFORE_1970 * DAY
        days = seconds // DAY
        hour, clock = (seconds % DAY // 3600).float(), (seconds % DAY).float() / 3600
        weekday = ((days + 2) % 7).float()
        year, month = _year_and_month(days)
        trend = torch.where(self.yearly > 0, year.float(), (days - _DAYS_BEFORE_1970).float())
        unseen, number = self.seen[self.starts + month] < 0.5, month.float()
        of_day, of_year = clock * (math.pi / 12), number * (math.pi / 6)
        code, *seasons = (
            torch.where(unseen, MISSING, each) for each in (number, number / 3.5, of_year.sin(), of_year.cos())
        )
        ordered = [clock / 7, weekday / 2, ((trend - self.centres) / self.scales).clamp(-1, 1)]
        parts = torch.stack([hour, weekday, code, *ordered, of_day.sin(), of_day.cos(), *seasons], 2)
        return torch.where(missing[..., None], MISSING, parts).flatten(1)


def _year_and_month(days: Tensor) -> tuple[Tensor, Tensor]:
    """The Gregorian calendar in whole numbers, by Howard Hinnant's formulas. January is 0."""
    era = days // 146_097
    day = days - era * 146_097
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    month = (5 * (day - 365 * year - year // 4 + year // 100) + 2) // 153 + 2
    next_year = month // 12
    return era * 400 + year + next_year, month - 12 * next_year


class Encoder(nn.Module):
    """Takes one tensor for each of the `KINDS` that the table has, and gives the encoded values in column order.

    They are float64 numbers, category codes, float64 seconds since 1970, and whether each word occurs.
    """

    order: Tensor

    def __init__(self, columns: Sequence[Column], scaling: Scaling) -> None:
        super().__init__()
        self.groups = {kind: found for kind in KINDS if (found := [each for each in columns if each.kind == kind])}
        self.numbers = _Numbers(self.groups.get("number", []), scaling)
        self.dates = _Dates(self.groups.get("date", []))
        kinds = np.repeat([KINDS.index(each.kind) for each in columns], [width(each) for each in columns])
        self.register_buffer("order", torch.from_numpy(kinds.argsort(kind="stable").argsort()))

    def forward(self, *parts: Tensor) -> Tensor:
        steps = {"number": self.numbers, "category": _codes, "date": self.dates, "text": Tensor.float}
        values = [steps[kind](part) for kind, part in zip(self.groups, parts, strict=True)]  # type: ignore[operator]
        return torch.cat(values, 1).index_select(1, self.order)


def _codes(codes: Tensor) -> Tensor:
    return torch.where(codes == ABSENT, MISSING, codes.float())


@dataclass(frozen=True)
class Input:
    """One of the model's inputs, less its mean. A value that is missing gives zeros, as the average row has."""

    column: int
    """The place of its encoded value."""
    code: float | None
    """It is 1 where the encoded value equals this; with None it is the value itself."""
    mean: float


def varying_inputs(column: Column, encoded: np.ndarray, start: int) -> list[Input]:
    """The inputs that vary over a column's encoded training rows, (rows, width), which begin at the place `start`."""
    inputs = []
    coded = {"category": 1, "date": _DATE_CODES}.get(column.kind, 0)
    for place, values in enumerate(encoded.T):
        present = values[values != MISSING].astype(np.float64)
        if len(present) < FEWEST_SAMPLES or np.ptp(present) == 0:
            continue
        if place < coded:
            counts = np.bincount(present.astype(np.int64))[: len(column.categories) or None]
            codes = np.flatnonzero(counts >= FEWEST_SAMPLES).tolist()
            inputs += [Input(start + place, code, float(counts[code] / len(present))) for code in codes]
        else:
            inputs.append(Input(start + place, None, float(present.mean())))
    # A flag that training hardly saw would swamp a domain that lacks the column.
    missing = int((encoded[:, 0] == MISSING).sum())
    if min(missing, len(encoded) - missing) >= max(10, 0.02 * len(encoded)):
        inputs.append(Input(start, IS_MISSING, missing / len(encoded)))
    return inputs


class Expand(nn.Module):
    """From encoded values to centred inputs. Categories become one-hot only here, a batch at a time."""

    source: Tensor
    code: Tensor
    mean: Tensor

    def __init__(self, inputs: Sequence[Input]) -> None:
        super().__init__()
        codes = [
            math.nan if each.code is None else MISSING if each.code == IS_MISSING else each.code for each in inputs
        ]
        self.register_buffer("source", torch.tensor([each.column for each in inputs]))
        self.register_buffer("code", torch.tensor(codes, dtype=torch.float32))
        self.register_buffer("mean", torch.tensor([each.mean for each in inputs]))

    def forward(self, rows: Tensor) -> Tensor:
        source, code, mean = (send(each, rows.device) for each in (self.source, self.code, self.mean))
        values = rows[:, source]
        centred = torch.where(code.isnan(), values, (values == code).float()) - mean
        return torch.where((values != MISSING) | (code == MISSING), centred, 0.0)
