"""Hashes of content: they find identical samples, order unlabeled ones and name cache entries."""

from dataclasses import replace

import pandas as pd

from farshore.data.hashing import hash_bytes
from farshore.data.index import Index
from farshore.data.registry import layout_of


def with_keys(index: Index) -> Index:
    """The index with `meta["key"]`, a hash of each sample's content and of nothing else."""
    if "key" in index.meta:
        return index
    keys = layout_of(index.modality).keys(index)
    return replace(index, meta=index.meta.assign(key=pd.array(keys, dtype="str")))


def fingerprint(index: Index) -> str:
    """A hash of the samples, their labels or masks, and their domains, in order."""
    meta = with_keys(index).meta
    columns = [meta[name].tolist() for name in ("key", "label", "domain")]
    if (targets := layout_of(index.modality).target_keys(index)) is not None:
        columns.append(list(targets))
    return hash_bytes(*(hash_bytes("\0".join(column).encode()).encode() for column in columns))
