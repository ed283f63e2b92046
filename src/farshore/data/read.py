"""Whatever users give becomes one index."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from farshore.data.benchmarks import apply_lists, read_hdf5
from farshore.data.clouds import HDF5
from farshore.data.columns import align_features
from farshore.data.datasets import from_values, read_dataset
from farshore.data.encoding import printable
from farshore.data.folders import contents
from farshore.data.index import Index
from farshore.data.labels import settle_labels
from farshore.data.masks import is_mask
from farshore.data.names import NO_DOMAIN
from farshore.data.parts import MODALITIES, build, join, suffix
from farshore.data.places import existing, read_place
from farshore.data.sparse import read_sparse
from farshore.data.tables import read_table
from farshore.data.tree import SUFFIXES, Tree
from farshore.errors import UsageError, listing, unknown
from farshore.settings import Settings


def _read_source(source: Any, domain: str | None, settings: Settings) -> list[Index]:
    if isinstance(source, str | os.PathLike):
        return read_place(existing(os.fspath(source)), settings, domain)
    if isinstance(source, pd.DataFrame):
        return [read_table(source, domain or "data", settings, domain or "data", fixed=domain is not None)]
    domain = domain or "data"
    unlabeled = domain in settings.unlabeled and domain not in settings.labeled
    return [read_dataset(source, domain, settings.modality, unlabeled)]


def _read_parts(data: Any, settings: Settings) -> list[Index]:
    """Sources that are trained on are read first: they say what kind of data the others hold."""
    sources: list[tuple[str | None, Any]] = [] if data is None else [(None, data)]
    if isinstance(data, Mapping):
        sources = [(str(domain), source) for domain, source in data.items()]
    sources += settings.domains.items()
    if not sources:
        raise UsageError("There is no data. Give DATA, or --domain NAME=PATH.")
    if any(domain is not None and not domain.strip() for domain, _ in sources):
        raise UsageError("A domain has no name. Write --domain NAME=PATH.")
    others = {*settings.unlabeled, *(settings.test or ())}
    read: dict[int, list[Index]] = {}
    ranks = [(domain not in settings.labeled, domain in others) for domain, _ in sources]
    for place in sorted(range(len(sources)), key=ranks.__getitem__):
        domain, source = sources[place]
        read[place] = _read_source(source, domain, settings)
        settings = settings.model_copy(update={"modality": read[place][0].modality})
    seen: set[str] = set()
    for parts in read.values():
        domains = {domain for part in parts for domain in part.domains}
        if twice := sorted(domains & seen):
            raise UsageError(f"The domain '{twice[0]}' is in both DATA and --domain. Give the second another name.")
        seen |= domains
    return [part for place in sorted(read) for part in read[place]]


def _with_groups(index: Index, settings: Settings) -> Index:
    if settings.group_column and settings.group_regex:
        raise UsageError("--group-column and --group-regex both make groups. Give one of them.")
    trained = index.meta["domain"].isin(settings.labeled or index.domains).to_numpy() & index.has_label
    if settings.group_column and trained.any() and (index.meta["group"] == "").all():
        raise UsageError(
            f"The data has no values in a column '{settings.group_column}'. For folders, use --group-regex."
        )
    if not settings.group_regex:
        return index
    try:
        pattern = re.compile(settings.group_regex)
    except re.error as error:
        raise UsageError(
            f"--group-regex '{settings.group_regex}' is no regular expression: {error}. Mend it."
        ) from None
    matches = map(pattern.search, index.meta["name"].tolist())
    groups = pd.array(["/".join(match.groups("") or [match[0]]) if match else "" for match in matches], dtype="str")
    if trained.any() and (groups[trained] == "").all():
        raise UsageError(
            f"--group-regex '{settings.group_regex}' matches no labeled sample. "
            f"It is searched in names such as '{index.meta['name'][trained].iloc[0]}'."
        )
    return replace(index, meta=index.meta.assign(group=groups))


def read_index(data: Any, settings: Settings, run_classes: Sequence[str] | None = None) -> Index:
    """Read DATA and `settings.domains`.

    `data` is a path, a DataFrame, a mapping from domain to Dataset, DataFrame or path, or `None`.
    To score a finished run, give its `run_classes`: labels are then spelled as they are, and the classes, columns
    and sheet that its settings name may be absent.
    """
    if run_classes is not None:
        kept = tuple(run_classes) if settings.classes else ()
        settings = settings.model_copy(update={"labeled": (NO_DOMAIN,), "classes": kept})
    if settings.modality not in (None, *MODALITIES):
        raise unknown("modality", str(settings.modality), MODALITIES)
    parts = _read_parts(data, settings)
    if len(parts) > 1 and all(part.modality == "table" for part in parts):
        others = {*settings.unlabeled, *(settings.test or ())}
        labeled = set(settings.labeled) or {domain for part in parts for domain in part.domains} - others
        parts = align_features(parts, [bool(labeled & set(part.domains)) for part in parts])
    index = join(parts)
    if not len(index):
        raise UsageError(f"No sample was found ({index.layout}). Check the paths.")
    if settings.splits:
        index = apply_lists(index, Path(settings.splits).expanduser())
    index = _with_groups(settle_labels(index, settings, run_classes), settings)
    return replace(index, meta=index.meta.reset_index(drop=True), inputs=index.inputs.reset_index(drop=True))


def _read_input_files(paths: Sequence[str], modality: str, settings: Settings) -> list[Index]:
    def kind(path: str) -> str:
        if suffix(path) in SUFFIXES["table"] or modality == "table":
            return "table"
        return "hdf5" if modality == "points" and suffix(path) in HDF5 else "sparse" if modality == "sparse" else ""

    parts = []
    for whole, run in groupby(paths, kind):
        files = list(run)
        names = [printable(path) for path in files]
        pairs = zip(map(Path, files), names, strict=True)
        if whole == "table":
            parts += [read_table(path, name, settings, predicting=True) for path, name in pairs]
        elif whole:
            parts += [(read_hdf5 if whole == "hdf5" else read_sparse)(path, name) for path, name in pairs]
        else:
            inputs, problems = contents(modality, files, names)
            parts.append(build(modality, inputs, "files", problems, name=names))
    return parts


def input_files(given: str, modality: str) -> list[str]:
    """The file itself, or the samples below a folder."""
    path = existing(given)
    given = os.path.expanduser(given)
    if not path.is_dir():
        return [given]
    tree = Tree.scan(path)
    files = tree.of(modality).files or tree.of("table").files
    if modality == "segmentation":
        files = tuple(file for file in files if not is_mask(file))
    if not files:
        raise UsageError(f"{printable(given)} holds no {modality} data. Give {listing(SUFFIXES[modality], 8)} files.")
    return [os.path.join(given, *file) for file in files]


def _is_path(value: Any, modality: str) -> bool:
    """Among texts, a string is a path if it exists, or is one word that ends as a readable file does."""
    if not isinstance(value, str) or modality != "text":
        return isinstance(value, str | os.PathLike)
    named = suffix(value) in SUFFIXES["table"] + SUFFIXES["text"] and len(value.split()) == 1
    return named or (bool(value.strip("./ ")) and os.path.exists(value))


def _is_matrix(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 2 and not isinstance(value, pd.DataFrame)


def read_inputs(inputs: Sequence[Any], modality: str, settings: Settings) -> Index:
    """One unlabeled row for each thing to predict, in order: files, folders, tables, images, arrays or texts."""
    if isinstance(inputs, str | os.PathLike | pd.DataFrame):
        inputs = [inputs]
    if modality == "table":  # A matrix is one input for each row.
        inputs = [row for each in inputs for row in (each if _is_matrix(each) else [each])]
    settings = settings.model_copy(update={"modality": modality})

    def kind(numbered: tuple[int, Any]) -> str:
        value = numbered[1]
        return "frame" if isinstance(value, pd.DataFrame) else "path" if _is_path(value, modality) else "value"

    parts = []
    for held, run in groupby(enumerate(inputs), kind):
        places, values = zip(*run, strict=True)
        if held == "frame":
            parts += [read_table(frame, "data", settings, predicting=True) for frame in values]
        elif held == "path":
            paths = [path for value in values for path in input_files(os.fspath(value), modality)]
            parts += _read_input_files(paths, modality, settings)
        elif modality == "table" and all(isinstance(value, Mapping) for value in values):
            parts.append(read_table(pd.DataFrame(list(values)), "input", settings, predicting=True))
        else:
            parts.append(from_values(values, modality, [f"input:{place}" for place in places]))
    if not parts:
        raise UsageError("There is nothing to predict. Give files, folders or a table.")
    index = join(align_features(parts, [True] * len(parts)) if modality == "table" and len(parts) > 1 else parts)
    return replace(index, meta=index.meta.assign(label="", domain=""))
