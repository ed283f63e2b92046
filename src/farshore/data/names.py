"""One spelling for each class, and the classes that a run keeps."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from farshore.data.domain_names import rejoin
from farshore.data.index import Index, Problem
from farshore.data.limits import MAX_CLASSES
from farshore.errors import UsageError, listing, unknown
from farshore.settings import Settings
from farshore.spelling import fold, respell, spellings

NO_DOMAIN = "\0"
"""Stands for the labeled domain while a finished run is evaluated: what only training needs may then be absent."""
WRAPPED = "wrapped"
"""The method of a run whose model is from elsewhere."""


def merged(kind: str, spelled: dict[str, str]) -> list[Problem]:
    """A note for each name that was written in several ways."""
    ways: dict[str, list[str]] = {}
    for old, new in spelled.items():
        ways.setdefault(new, []).append(old)
    return [
        Problem(new, f"{listing(map(repr, olds))} are read as one {kind}.", "Rename one if they differ.")
        for new, olds in ways.items()
        if new and len(olds) > 1
    ]


def _with_labels(index: Index, labels: pd.Series) -> Index:
    return replace(index, meta=index.meta.assign(label=labels))


def match_classes(index: Index, classes: Sequence[str]) -> Index:
    """Spell labels as a trained run spells its classes."""
    known = {fold(name): name for name in classes}
    labels = index.meta["label"]
    spelled = {name: known.get(fold(name), name) for name in set(labels.unique()) - set(classes)}
    return _with_labels(index, respell(labels, spelled))


def _find(names: Iterable[str], labels: Collection[str], strict: bool) -> dict[str, str]:
    """The label that each name in the settings means."""
    known = {fold(label): label for label in labels if label}
    for name in names:
        if strict and fold(name) not in known:
            raise unknown("class", name, known.values())
    return {name: name if name in labels else known[fold(name)] for name in names if fold(name) in known}


def _kept_classes(index: Index, settings: Settings, counted: np.ndarray, strict: bool) -> set[str]:
    if settings.classes != ("shared",):
        labels = set(index.meta["label"].unique())
        return set(_find(rejoin(settings.classes, labels), labels, strict).values())
    meta = index.meta[counted & index.has_label]
    if settings.labeled and settings.test is not None:
        meta = meta[meta["domain"].isin([*settings.labeled, *settings.test])]
    spread = meta.groupby("label")["domain"].nunique()
    shared = set(spread.index[spread == meta["domain"].nunique()])
    if len(meta) and not shared:
        raise UsageError("No class is in every domain. Join classes with --rename OLD=NEW, or list them in --classes.")
    return shared


def settle_classes(index: Index, settings: Settings) -> Index:
    """Join spellings, rename, and apply `classes`. Unlabeled domains keep only labels that other domains have."""
    domains, labels = index.meta["domain"], index.meta["label"]
    labeled = domains.isin(settings.labeled).to_numpy()
    counted = labeled | ~domains.isin(settings.unlabeled).to_numpy()
    strict = bool(labeled.any()) or not settings.labeled
    if (count := labels[counted].nunique()) > MAX_CLASSES + 1:
        raise UsageError(
            f"There are {count:,} classes, past the limit of {MAX_CLASSES:,}. "
            "Labels must be classes, not IDs or measurements: check --label-column, or add --target-type number."
        )
    tested = domains.isin(settings.test or ()).to_numpy()
    rank = np.select([labeled, counted & ~tested, counted], [0, 1, 2], 3)
    spelled = spellings(labels, rank)
    notes = merged("class", {name: spelled[name] for name in sorted(labels[counted].unique())})
    labels = respell(labels, spelled)
    if settings.rename:
        found = _find(settings.rename, set(spelled.values()), strict)
        labels = respell(labels, {label: settings.rename[name] for name, label in found.items()})
        labels = respell(labels, spellings(labels, rank, list(settings.rename.values())))
    index = _with_labels(replace(index, problems=(*index.problems, *notes)), labels)
    keep = np.ones(len(index), bool)
    if settings.classes:
        inside = labels.isin(list(_kept_classes(index, settings, counted, strict))).to_numpy()
        sorted_by_class = counted | domains.isin(domains[inside].unique()).to_numpy()
        keep = inside | ~index.has_label | ~sorted_by_class
    index = _with_labels(index, labels.where(labels.isin(labels[counted & keep].unique()), ""))
    if keep.all():
        return index
    dropped = set(index.meta["name"][~keep])
    problems = tuple(problem for problem in index.problems if not (problem.fatal and problem.where in dropped))
    return replace(index.take(keep), problems=problems)
