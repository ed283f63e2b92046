"""Each data type's preprocessing as layers that ONNX can hold. Export checks them against the data type itself."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from farshore.modalities.table import LIMIT, MISSING


def _bicubic(length: int, side: int) -> Tensor:
    """Pillow's weights from `length` pixels to `side`, as a matrix. Runtimes differ in what ONNX's Resize does."""
    sources, targets = 2 * torch.arange(length) + 1, 2 * torch.arange(side)[:, None] + 1
    span = sources[-1] + 1
    # Whole numbers up to the division, or rounding would move some pixels by a level.
    d = (sources * 2 * side - targets * span).abs().float() / (2 * span.float().clamp(min=2 * side))
    weights = torch.where(d < 1, (1.5 * d - 2.5) * d * d + 1, (((d - 5) * d + 8) * d - 4) * -0.5 * (d < 2))
    return weights / weights.sum(1, keepdim=True)


class Pixels(nn.Module):
    """From uint8 (N, H, W, 3), resized to a square if there is a `side`. Pillow rounds after each axis."""

    def __init__(self, side: int | None) -> None:
        super().__init__()
        self.side = side

    def forward(self, images: Tensor) -> Tensor:
        x = images.permute(0, 3, 1, 2).float()
        if self.side:
            for _ in range(2):
                x = (x @ _bicubic(x.shape[3], self.side).T + 0.5).floor().clamp(0, 255).transpose(2, 3)
        return x / 255


class Tokens(nn.Module):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return (input_ids + 1) * attention_mask


class Bag(nn.Module):
    """From (N, L) input numbers, where one past the last is no input, and their values, which default to one."""

    weights: Tensor

    def __init__(self, weights: Sequence[float], raw: bool) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))
        self.raw = raw

    def forward(self, inputs: Tensor, values: Tensor | None = None) -> Tensor:
        values = torch.ones_like(inputs, dtype=torch.float32) if values is None else values
        x = values.new_zeros(inputs.shape[0], len(self.weights) + 1).scatter_add(1, inputs, values)[:, :-1]
        if self.raw:
            return x * (self.weights > 0)
        x = x.sign() * x.abs().log1p() * self.weights
        return x / x.square().sum(1, keepdim=True).sqrt().clamp(min=1e-30)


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


class Cloud(nn.Module):
    """From shuffled points (N, P, 3). The first `measured` set the size, unless there is a fixed `unit`."""

    def __init__(self, measured: int, unit: float | None, select: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.measured, self.unit, self.select = measured, unit, select

    def forward(self, points: Tensor) -> Tensor:
        rows = torch.arange(self.measured) % (torch.arange(points.shape[1])[-1] + 1)
        sample = (points - points.mean(1, keepdim=True)).index_select(1, rows)
        radius = sample.square().sum(2, keepdim=True).amax(1, keepdim=True).sqrt().clamp(min=1e-30)
        return self.select(sample / (self.unit or radius))
