"""Hashes of content: they find identical samples, order unlabeled ones and name cache entries."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from farshore.data.index import Index
from farshore.data.items import DatasetItem, as_array

_THREADS = 8


def _hash(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


def _source_key(source: Any) -> str:
    try:
        return _content_key(source.load() if isinstance(source, DatasetItem) else source)
    except (OSError, ValueError):  # The check of the samples names it; until then it equals no other.
        return _hash(b"unreadable ", repr(source).encode())


def _content_key(value: Any) -> str:
    if isinstance(value, bytes):
        return _hash(value)
    if isinstance(value, str | os.PathLike):
        with open(value, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    if isinstance(value, Image.Image):
        look = (value.mode, value.size, value.getpalette(), value.info.get("transparency"), value.info.get("exif"))
        return _hash(repr(look).encode(), value.tobytes())
    array = as_array(value)
    return _hash(repr((array.dtype.str, array.shape)).encode(), array.tobytes())


def _source_keys(sources: Iterable[Any]) -> list[str]:
    """Each file is read once, in threads; a user's data set is only called from this thread."""
    sources = list(sources)
    paths = list(dict.fromkeys(source for source in sources if isinstance(source, str)))
    shares = [paths[start::_THREADS] for start in range(_THREADS)]
    known: dict[str, str] = {}
    with ThreadPoolExecutor(_THREADS) as pool:
        for keys in pool.map(lambda share: {path: _source_key(path) for path in share}, shares):
            known.update(keys)
    return [known[source] if isinstance(source, str) else _source_key(source) for source in sources]


def _row_keys(features: pd.DataFrame) -> np.ndarray:
    """The order of the columns does not matter, nor the sign of a zero or of a NaN."""
    total = np.zeros(len(features), np.uint64)
    for name in sorted(features.columns):
        column = features[name]
        if column.dtype.kind == "f":
            hashed = pd.util.hash_array(np.where(column.isna(), np.nan, column.to_numpy() + 0.0))
        else:
            codes, values = pd.factorize(column)
            hashed = np.append(pd.util.hash_array(values.to_numpy(object), categorize=False), np.uint64(0))[codes]
        total = pd.util.hash_array(total + np.uint64(1)) ^ hashed
    return np.frombuffer(total.astype(">u8").tobytes().hex().encode(), "S16").astype(str)


def with_keys(index: Index) -> Index:
    """The index with `meta["key"]`, a hash of each sample's content and of nothing else."""
    if "key" in index.meta:
        return index
    inputs = index.inputs
    keys: Any
    if index.modality == "table":
        keys = _row_keys(inputs)
    elif index.modality == "text":
        keys = [_hash(text.encode()) for text in inputs["text"]]
    elif index.modality == "sparse":
        keys = [_hash(i.tobytes(), v.tobytes()) for i, v in zip(inputs["indices"], inputs["values"], strict=True)]
    else:
        keys = _source_keys(inputs["source"])
        rows, turns = inputs.get("row", [-1] * len(keys)), inputs.get("turn", [False] * len(keys))
        keys = [
            _hash(f"{key} {int(row)} {bool(turn)}".encode()) if row >= 0 or turn else key
            for key, row, turn in zip(keys, rows, turns, strict=True)
        ]
    return replace(index, meta=index.meta.assign(key=pd.array(keys, dtype="str")))


def fingerprint(index: Index) -> str:
    """A hash of the samples, their labels or masks, and their domains, in order."""
    meta = with_keys(index).meta
    columns = [meta[name].tolist() for name in ("key", "label", "domain")]
    if index.modality == "segmentation":
        columns.append(_source_keys(index.inputs["mask"]))
    return _hash(*(_hash("\0".join(column).encode()).encode() for column in columns))
