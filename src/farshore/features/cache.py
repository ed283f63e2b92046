"""Outputs of frozen backbones, kept on disk across runs: a folder per model, a checksummed file per sample."""

import contextlib
import hashlib
import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from farshore.console import log
from farshore.files import atomic
from farshore.machine import cache_root, gigabytes

_HEADER = struct.Struct("<I4i")
"""A CRC-32 of the key and of all that follows, and the shape, filled up with -1. Then float32 values."""
_BLOCK = 4096


def weights_digest(module: nn.Module) -> str:
    hasher = hashlib.sha256()
    for name, value in module.state_dict().items():
        hasher.update(f"{name}{tuple(value.shape)}".encode())
        hasher.update(value.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()[:32]


class FeatureCache:
    """A damaged entry reads as a missing one. A full cache drops the models used longest ago, then stops growing."""

    def __init__(self, model: str) -> None:
        self.folder = cache_root() / "features" / model
        self._room: int | None = None
        self._full = False
        with contextlib.suppress(OSError):
            os.utime(self.folder)

    def get(self, key: str) -> Tensor | None:
        try:
            with open(self._path(key), "rb") as file:
                content = bytearray(file.read())
            checksum, *shape = _HEADER.unpack_from(content)
        except (OSError, struct.error):
            return None
        if checksum != zlib.crc32(memoryview(content)[4:], zlib.crc32(key.encode())):
            return None
        values = np.frombuffer(content, "<f4", offset=_HEADER.size)
        return torch.from_numpy(values.reshape([size for size in shape if size >= 0]))

    def put(self, key: str, value: Tensor) -> None:
        body = _HEADER.pack(0, *value.shape, *[-1] * (4 - value.ndim))[4:] + value.numpy().astype("<f4").tobytes()
        try:
            if self._reserve(len(body) + 4):
                with atomic(Path(self._path(key)), sync=False) as temporary:
                    temporary.write_bytes(struct.pack("<I", zlib.crc32(body, zlib.crc32(key.encode()))) + body)
        except OSError as error:
            self._give_up(f"cannot be written ({error.strerror})")

    def _path(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key}"

    def _reserve(self, size: int) -> bool:
        if self._full:
            return False
        if self._room is None:
            self._room = gigabytes("FARSHORE_CACHE_GB", 20) - _size(self.folder.parent)
        size = _on_disk(size)
        if self._room < size and self.folder.parent.is_dir():
            others = [folder for folder in self.folder.parent.iterdir() if folder != self.folder]
            for oldest in sorted(others, key=os.path.getmtime):
                if self._room < size:
                    self._room += _size(oldest)
                    shutil.rmtree(oldest, ignore_errors=True)
        if self._room < size:
            self._give_up("is full (FARSHORE_CACHE_GB raises its limit)")
        self._room -= size
        return not self._full

    def _give_up(self, reason: str) -> None:
        self._full = True
        log.warning("The cache in %s %s. Features that it lacks are computed when needed.", cache_root(), reason)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):  # Another run may be moving or dropping it.
                total += _on_disk(os.path.getsize(f"{parent}/{name}"))
    return total
