"""Starts the processes of a run on several devices, through Lightning Fabric."""

import logging
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from farshore.errors import UsageError
from farshore.machine import keep_freed_memory, keeping_global_state
from farshore.training.group import Group


def check_devices(count: int, device: torch.device) -> None:
    most = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device.type, count)
    if count > most:
        raise UsageError(f"--devices {count}: there are only {most} {device.type} devices here.")


def run_in_processes(work: Callable[[Group], None], count: int, device: torch.device) -> None:
    """Call `work` in so many new processes, and wait for them."""
    with keeping_global_state():  # Importing Fabric and launching it both set environment variables.
        from lightning_fabric import Fabric
        from lightning_fabric.plugins.environments import LightningEnvironment
        from lightning_fabric.strategies import DDPStrategy

        if loopback := next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), None):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
        # The plain environment keeps Fabric from taking a surrounding SLURM or MPI job for this run's.
        strategy, environment = DDPStrategy(start_method="spawn"), LightningEnvironment()
        Fabric(accelerator=device.type, strategy=strategy, devices=count, plugins=environment).launch(_Worker(work))


@dataclass
class _Worker:
    work: Callable[[Group], None]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Runs in a new process, before Fabric announces itself there."""
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        vars(self).update(state)

    def __call__(self, fabric: Any) -> None:
        keep_freed_memory()
        self.work(Group(fabric.device, fabric.global_rank, fabric.world_size))
        torch.distributed.destroy_process_group()
