"""Hashes of bytes, files, images and arrays."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from PIL import Image

from farshore.data.items import DatasetItem, as_array

_THREADS = 8


def hash_bytes(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


def _source_key(source: Any) -> str:
    try:
        return _content_key(source.load() if isinstance(source, DatasetItem) else source)
    except (OSError, ValueError):  # The check of the samples names it; until then it equals no other.
        return hash_bytes(b"unreadable ", repr(source).encode())


def _content_key(value: Any) -> str:
    if isinstance(value, bytes):
        return hash_bytes(value)
    if isinstance(value, str | os.PathLike):
        with open(value, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    if isinstance(value, Image.Image):
        look = (value.mode, value.size, value.getpalette(), value.info.get("transparency"), value.info.get("exif"))
        return hash_bytes(repr(look).encode(), value.tobytes())
    array = as_array(value)
    return hash_bytes(repr((array.dtype.str, array.shape)).encode(), array.tobytes())


def source_keys(sources: Iterable[Any]) -> list[str]:
    """Each file is read once, in threads; a user's data set is only called from this thread."""
    sources = list(sources)
    paths = list(dict.fromkeys(source for source in sources if isinstance(source, str)))
    shares = [paths[start::_THREADS] for start in range(_THREADS)]
    known: dict[str, str] = {}
    with ThreadPoolExecutor(_THREADS) as pool:
        for keys in pool.map(lambda share: {path: _source_key(path) for path in share}, shares):
            known.update(keys)
    return [known[source] if isinstance(source, str) else _source_key(source) for source in sources]
