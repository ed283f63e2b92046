"""The process that a run lives in: its device, its random generators and its allocator."""

import ctypes
import hashlib
import os
import platform
import random
from functools import cache

import numpy as np
import torch

from farshore.errors import UsageError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def find_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    if not present.get(name):
        raise UsageError(f"--device {name}: PyTorch finds no such device here. Use --device cpu or auto.")
    return torch.device(name)


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def reseed(device: torch.device, *parts: object) -> None:
    """Make every global generator a function of `parts`, so that no random state needs saving."""
    seed = derive_seed(*parts)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse the large buffers of a step; by default it maps and faults them in anew each time."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def gigabytes(variable: str, default: float) -> int:
    """A size limit in bytes, from an environment variable in GB."""
    value = os.environ.get(variable, default)
    try:
        return int(float(value) * 1e9)
    except (ValueError, OverflowError):
        raise UsageError(f"{variable} must be a number of gigabytes, not '{value}'.") from None
