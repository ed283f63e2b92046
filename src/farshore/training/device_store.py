"""Decoded samples in a GPU's memory, so that a step copies only row numbers and labels to it."""

import torch
from torch import Tensor

from farshore.features.store import Store
from farshore.nn.tensors import Samples, send

_MEMORY_SHARE = 0.125
"""Of the card's free memory, for one role's samples. The rest is for the network, and for runs that share the card."""


class DeviceStore(Store):
    """Samples that do not fit on the device stay in main memory, or are streamed."""

    def load(self, title: str, budget: int) -> int:
        size, device = super().load(title, budget), self.reader.device
        if self._samples is not None and size <= _free_memory(device) * _MEMORY_SHARE:
            held = self._samples
            self._samples = held.to(device) if isinstance(held, Tensor) else [sample.to(device) for sample in held]
        return size

    def samples(self, rows: Tensor) -> Samples:
        if isinstance(self._samples, Tensor):
            rows = send(rows, self._samples.device)
        return super().samples(rows)


def _free_memory(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
