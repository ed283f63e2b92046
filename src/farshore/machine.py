"""The process that a run lives in: its device, its random generators and its allocator. It imports PyTorch on use."""

import ctypes
import hashlib
import os
import platform
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from farshore.errors import UsageError

if TYPE_CHECKING:
    import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def find_device(name: str) -> "torch.device":
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    if not present.get(name):
        raise UsageError(f"--device {name}: PyTorch finds no such device here. Use --device cpu or auto.")
    return torch.device(name)


@cache
def has_bfloat16(device_type: str = "cpu") -> bool:
    """Whether the processor has bfloat16 instructions. Without them bfloat16 is emulated, and slower than 32 bits."""
    if device_type != "cpu":
        import torch

        return device_type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    try:
        flags = Path("/proc/cpuinfo").read_text().split()
    except OSError:
        return False
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(flags)


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def reseed(device: "torch.device", *parts: object) -> None:
    """Make every global generator a function of `parts`, so that no random state needs saving."""
    import numpy as np
    import torch

    seed = derive_seed(*parts)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


@contextmanager
def keeping_global_state() -> Iterator[None]:
    """Puts back the host's random generators, thread count, warning filters and environment. Also a decorator."""
    import numpy as np

    with ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        undo.callback(_set_environment, dict(os.environ))
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if "torch" in sys.modules:  # Otherwise the host has no state in it.
            import torch

            undo.callback(_set_threads, torch.get_num_threads())
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            elif torch.cuda.is_available():  # Its generators are still as the host seeded them.
                undo.callback(torch.cuda.manual_seed_all, torch.initial_seed())
            if torch.backends.mps.is_available():
                undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        yield


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in variables.items() if os.environ.get(name) != value})


def _set_threads(count: int) -> None:
    import torch

    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse the large buffers of a step; by default it maps and faults them in anew each time.

    This cannot be undone, so it is for the command line and its worker processes, never for a host program.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def wait_passively() -> None:
    """Have idle threads sleep soon. Spinning, they starve the working ones on a busy machine.

    The libraries read these variables as they load, so it comes before importing PyTorch.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in {"GOMP_SPINCOUNT": "500", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "16"}.items():
            os.environ.setdefault(name, value)


def physical_gigabytes() -> float:
    """Infinite on Windows, where Python does not tell."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9 if hasattr(os, "sysconf") else float("inf")


def cache_root() -> Path:
    return Path(os.environ.get("FARSHORE_CACHE") or platformdirs.user_cache_dir("farshore"))


def gigabytes(variable: str, default: float) -> int:
    """A size limit in bytes, from an environment variable in GB."""
    value = os.environ.get(variable, default)
    try:
        return int(float(value) * 1e9)
    except (ValueError, OverflowError):
        raise UsageError(f"{variable} must be a number of gigabytes, not '{value}'.") from None
