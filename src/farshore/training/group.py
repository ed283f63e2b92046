"""The processes that train one run, through Lightning Fabric. With one process, every exchange is free."""

import os
import socket
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.strategies import DDPStrategy
from torch import Tensor, nn

from farshore.errors import UsageError
from farshore.settings import Settings

Value = TypeVar("Value")


def make_fabric(settings: Settings, device: torch.device) -> Fabric:
    most = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device.type, settings.devices)
    if settings.devices > most:
        raise UsageError(f"--devices {settings.devices}: there are only {most} {device.type} devices here.")
    bits = settings.precision
    if bits == "auto":
        bits = "32" if device.type != "cuda" else "bf16" if torch.cuda.is_bf16_supported(False) else "16"
    precision: Any = "32-true" if bits == "32" else f"{bits}-mixed"
    strategy: Any = "auto"
    if settings.devices > 1:
        strategy = DDPStrategy(start_method="spawn")
        if loopback := next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), None):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
    # The plain environment keeps Fabric from taking a surrounding SLURM or MPI job for this run's.
    return Fabric(
        accelerator=device.type,
        strategy=strategy,
        devices=settings.devices,
        precision=precision,
        plugins=LightningEnvironment(),
    )


class Group:
    """Averages each update's own gradients; DDP's wrapper cannot serve several updates in a step."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric, self.device = fabric, fabric.device
        self.rank, self.size = fabric.global_rank, fabric.world_size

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
