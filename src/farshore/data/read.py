"""Whatever users give becomes one index."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from farshore.data.benchmarks import apply_lists
from farshore.data.datasets import read_dataset
from farshore.data.domain_names import with_existing_names
from farshore.data.encoding import printable
from farshore.data.index import Index, Problem
from farshore.data.labels import settle_labels
from farshore.data.layout import Layout
from farshore.data.names import NO_DOMAIN
from farshore.data.parts import TABLES, join
from farshore.data.places import existing, read_file, read_place
from farshore.data.registry import layout_of
from farshore.data.tables import read_table
from farshore.data.tree import Tree
from farshore.data.unused import other_files
from farshore.errors import UsageError, listing
from farshore.settings import Settings


def _read_source(source: Any, domain: str | None, settings: Settings) -> list[Index]:
    if isinstance(source, str | os.PathLike):
        return read_place(existing(os.fspath(source)), settings, domain)
    if isinstance(source, pd.DataFrame):
        return [read_table(source, domain or "data", settings, domain or "data", fixed=domain is not None)]
    return [read_dataset(source, domain or "data", settings)]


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
        if not settings.target_type and any(part.extras.get("label_lists") for part in read[place]):
            settings = settings.model_copy(update={"target_type": "multilabel"})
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


def _join_aligned(parts: Sequence[Index], deciding: Sequence[bool]) -> Index:
    if len(parts) > 1 and len({part.modality for part in parts}) == 1:
        parts = layout_of(parts[0].modality).align(parts, deciding)
    return join(parts)


def read_index(data: Any, settings: Settings, run_classes: Sequence[str] | None = None) -> Index:
    """Read DATA and `settings.domains`.

    `data` is a path, a DataFrame, a mapping from domain to Dataset, DataFrame or path, or `None`.
    To score a finished run, give its `run_classes`: labels are then spelled as they are, and the classes, columns
    and sheet that its settings name may be absent.
    """
    if run_classes is not None:
        kept = tuple(run_classes) if settings.classes else ()
        settings = settings.model_copy(update={"labeled": (NO_DOMAIN,), "classes": kept})
    if settings.modality:
        layout_of(settings.modality)
    settings = with_existing_names(
        settings, [*settings.domains, *(map(str, data) if isinstance(data, Mapping) else ())]
    )
    parts = _read_parts(data, settings)
    if (named := with_existing_names(settings, {domain for part in parts for domain in part.domains})) != settings:
        settings, parts = named, _read_parts(data, named)  # The roles decide how a table is read.
    others = {*settings.unlabeled, *(settings.test or ())}
    labeled = set(settings.labeled) or {domain for part in parts for domain in part.domains} - others
    index = _join_aligned(parts, [bool(labeled & set(part.domains)) for part in parts])
    if not len(index):
        raise UsageError(f"No sample was found ({index.layout}). Check the paths.")
    if settings.splits:
        index = apply_lists(index, Path(settings.splits).expanduser(), settings)
    index = layout_of(index.modality).expand(_with_groups(index, settings), settings)
    index = settle_labels(index, settings, run_classes)
    return replace(index, meta=index.meta.reset_index(drop=True), inputs=index.inputs.reset_index(drop=True))


def _read_input_files(paths: Sequence[str], layout: Layout, settings: Settings) -> list[Index]:
    parts = []
    for are_samples, run in groupby(paths, lambda path: layout.is_sample_file(path, settings)):
        files = list(run)
        names = [printable(path) for path in files]
        if are_samples:
            inputs, problems = layout.from_files(files, names, settings)
            parts.append(layout.build(inputs, "files", problems, name=names))
        else:
            parts += [
                read_file(Path(path), name, settings, predicting=True) for path, name in zip(files, names, strict=True)
            ]
    return parts


def _find_inputs(given: str, layout: Layout, settings: Settings) -> tuple[list[str], list[Problem]]:
    path = existing(given)
    given = os.path.expanduser(given)
    if not path.is_dir():
        return [given], []
    tree = Tree.scan(path)
    files = layout.select_inputs(tree, settings).files or tree.with_suffixes(TABLES).files
    if not files:
        raise UsageError(f"{printable(given)} holds no {layout.name} data. Give {listing(layout.suffixes, 8)} files.")
    used = {*files, *layout.select(tree, settings).files}
    return [os.path.join(given, *file) for file in files], other_files(tree, used, layout.name)


def input_files(given: str, modality: str) -> list[str]:
    """The file itself, or the samples below a folder."""
    return _find_inputs(given, layout_of(modality), Settings(modality=modality))[0]


def read_inputs(inputs: Sequence[Any], modality: str, settings: Settings) -> Index:
    """One unlabeled row for each thing to predict, in order: files, folders, tables, images, arrays or texts."""
    if isinstance(inputs, str | os.PathLike | pd.DataFrame):
        inputs = [inputs]
    layout, settings = layout_of(modality), settings.model_copy(update={"modality": modality})
    inputs = [sample for value in inputs for sample in layout.split_value(value)]

    def kind(numbered: tuple[int, Any]) -> str:
        value = numbered[1]
        if isinstance(value, pd.DataFrame | Mapping):
            return "row" if isinstance(value, Mapping) else "frame"
        return "path" if layout.is_path(value) else "value"

    parts, passed_over = [], []
    for held, run in groupby(enumerate(inputs), kind):
        places, values = zip(*run, strict=True)
        if held == "frame":
            parts += [read_table(frame, "data", settings, predicting=True) for frame in values]
        elif held == "path":
            found = [_find_inputs(os.fspath(value), layout, settings) for value in values]
            parts += _read_input_files([path for paths, _ in found for path in paths], layout, settings)
            passed_over += [problem for _, problems in found for problem in problems]
        elif held == "row":
            parts.append(read_table(pd.DataFrame(list(values)), "input", settings, predicting=True))
        else:
            names = [f"input:{place}" for place in places]
            content, problems = layout.from_values(values, names, settings)
            parts.append(layout.build(content, "", problems, name=names))
    if not parts:
        raise UsageError("There is nothing to predict. Give files, folders or a table.")
    index = layout.expand(_join_aligned(parts, [True] * len(parts)), settings)
    return replace(index, meta=index.meta.assign(label="", domain=""), problems=(*index.problems, *passed_over))
