"""An `input` that leads back to its sample from any working folder.

It is a file's absolute path, followed by `:ROW` for a row of a table and by `@START` for a window of a recording.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from farshore import targets
from farshore.data.index import Index
from farshore.data.read import input_files, read_index, read_inputs
from farshore.data.registry import layout_of
from farshore.settings import Settings


def _absolute(path: Any) -> str:
    return os.path.abspath(os.path.expanduser(path))


def file_of(address: str, folders: Sequence[Path] = (Path(),)) -> tuple[str, str] | None:
    """The existing file that an address starts with, and the rest. Relative paths are tried in each of `folders`."""
    for end in [len(address), *reversed([mark.start() for mark in re.finditer("[:@]", address)])]:
        for start in dict.fromkeys((address[:end], address[:end].replace("\\", "/"))):
            for folder in folders:
                if os.path.isfile(path := _absolute(os.path.join(folder, os.path.expanduser(start)))):
                    return path, address[end:]
    return None


def read_addressed(inputs: Sequence[Any], modality: str, settings: Settings) -> Index:
    """As `read_inputs`, with `meta["address"]`. Samples that were given in memory have only their names."""
    layout, parts = layout_of(modality), []
    paths = [_absolute(each) for each in inputs if _is_path(each, modality)]
    files = list(dict.fromkeys(file for path in paths for file in input_files(path, modality)))
    samples = [file for file in files if layout.is_sample_file(file, settings)]
    for given in samples, [each for each in inputs if not _is_path(each, modality)]:
        if given or not inputs:
            index = read_inputs(given, modality, settings)
            parts.append(_with_addresses(index, index.meta["name"]))
    parts += [_read_table(table, modality, settings) for table in sorted(set(files) - set(samples))]
    if len(parts) == 1:
        return parts[0]
    parts = layout.align(parts, [True] * len(parts))
    meta, content = (pd.concat([getattr(part, name) for part in parts]) for name in ("meta", "inputs"))
    return replace(parts[0], meta=meta, inputs=content, problems=tuple(p for part in parts for p in part.problems))


def _is_path(value: Any, modality: str) -> bool:
    return isinstance(value, str | os.PathLike) and layout_of(modality).is_path(value)


def _with_addresses(index: Index, addresses: Any) -> Index:
    return replace(index, meta=index.meta.assign(address=pd.array(list(addresses), dtype="str")))


def _read_table(path: str, modality: str, settings: Settings) -> Index:
    """A row is addressed by the file that it lists, else by its ID if no other row has that, else by its line."""
    index = read_inputs([path], modality, settings)
    if settings.id_column and index.meta["name"].duplicated().any():
        plain = {"id_column": None, "ignore_columns": (*settings.ignore_columns, settings.id_column)}
        index = read_inputs([path], modality, settings.model_copy(update=plain))
    names = index.meta["name"]
    addresses = names.where(names.str.startswith(path), f"{path}:" + names)
    if layout_of(modality).lazy and "source" in index.inputs:
        listed = zip(index.inputs["source"], addresses, strict=True)
        return _with_addresses(index, (_absolute(file) if isinstance(file, str) else row for file, row in listed))
    return _with_addresses(index, addresses)


def read_sites(data: Any, settings: Settings, classes: list[str]) -> Index:
    """DATA and `--domain` without their labels, and with `meta["address"]`."""
    index = read_index(data, settings.model_copy(update={"classes": (), "rename": {}}), classes)
    given = (dict(data) if isinstance(data, Mapping) else {}) | settings.domains
    roots = {}
    for domain in index.domains:
        if isinstance(place := given.get(domain, data), str | os.PathLike):
            roots[domain] = _absolute(place) if os.path.isdir(_absolute(place)) else os.path.dirname(_absolute(place))
    addresses = (
        os.path.join(roots.get(domain, ""), name.removeprefix(f"{domain}/") if domain in given else name)
        for name, domain in zip(index.meta["name"].tolist(), index.meta["domain"].tolist(), strict=True)
    )
    inputs = index.inputs.assign(mask="") if targets.find(index.target).dense else index.inputs
    return _with_addresses(replace(index, meta=index.meta.assign(label=""), inputs=inputs), addresses)
