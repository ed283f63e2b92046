"""The processes that train one run. With one process, every exchange is free."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed
from torch import Tensor, nn

Value = TypeVar("Value")


@dataclass(frozen=True)
class Group:
    """Averages each update's own gradients, since DistributedDataParallel allows only one update in a step."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def share(self, rows: Tensor) -> Tensor:
        """This process's part of `rows`; joining the parts by rank gives `rows` again."""
        return rows.tensor_split(self.size)[self.rank]

    def gather(self, value: Value) -> list[Value]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            torch.distributed.all_gather_object(values, value)
        return values

    def average(self, tensors: Iterable[Tensor]) -> None:
        """In place."""
        if self.size == 1 or not (tensors := [each for each in tensors if each.is_floating_point()]):
            return
        flat = torch.cat([each.reshape(-1) for each in tensors])
        torch.distributed.all_reduce(flat)
        for each, mean in zip(tensors, (flat / self.size).split([each.numel() for each in tensors]), strict=True):
            each.copy_(mean.view(each.shape))

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """A parameter that this process did not use counts as having a gradient of zero."""
        if self.size > 1:
            for parameter in parameters:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
            self.average(parameter.grad for parameter in parameters if parameter.grad is not None)
