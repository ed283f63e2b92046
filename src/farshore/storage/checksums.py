"""Checksums of stored files. They show damage; they are no defence against someone who edits a run on purpose."""

import zlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from farshore.errors import UsageError

_BLOCK = 2**20


def damaged(path: Path, how: str) -> UsageError:
    return UsageError(f"{path} is damaged: {how}. Restore it from a copy, or train again.")


def checksum(blocks: Iterable[Any]) -> str:
    """CRC-32 of some buffers, which takes about as long as reading them from a fast disk."""
    value = 0
    for block in blocks:
        value = zlib.crc32(block, value)
    return f"{value:08x}"


def file_checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return checksum(iter(partial(file.read, _BLOCK), b""))
    except FileNotFoundError:
        raise damaged(path, "the file is missing") from None
