"""One spelling for each class, and the classes that a run keeps."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from farshore.data.index import Index, Problem
from farshore.data.limits import MAX_CLASSES
from farshore.errors import UsageError, listing, unknown
from farshore.settings import Settings

NO_DOMAIN = "\0"
"""Stands for the labeled domain while a finished run is evaluated: what only training needs may then be absent."""
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\xad]")
_WHOLE_NUMBER = re.compile(r"\+?(-?)(0*)([0-9]+?)(?:[.,]0+)?")


def tidy(name: str) -> str:
    """A name without stray spaces, and a whole number without its decimals."""
    name = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", name)).split())
    number = _WHOLE_NUMBER.fullmatch(name)
    return "".join(number.groups()) if number else name


def fold(name: str) -> str:
    """What all spellings of a name share."""
    name = tidy(unicodedata.normalize("NFKC", name)).casefold()
    name = name.rstrip(".") or name
    number = _WHOLE_NUMBER.fullmatch(name)
    return number[1] + number[3] if number else name


def spellings(names: pd.Series, rank: np.ndarray | int = 0, preferred: Collection[str] = ()) -> dict[str, str]:
    """Each name's one spelling: a preferred one, or else the commonest among the rows of the lowest rank."""
    counts = pd.DataFrame({"rank": rank, "name": names}).value_counts()
    ordered = sorted((level, -count, len(name), name) for (level, name), count in counts.items())
    best = {tidy(name) for level, *_, name in ordered if level == ordered[0][0]}
    letters = {name for name in best if len(name) == 1 and name.swapcase() in best}  # `A` and `a` of an alphabet
    chosen: dict[str, str] = {}
    for name in [*preferred, *(name for *_, name in ordered)]:
        chosen.setdefault(fold(name), tidy(name))
    return {name: tidy(name) if tidy(name) in letters else chosen[fold(name)] for *_, name in ordered}


def respell(names: pd.Series, spelled: dict[str, str]) -> pd.Series:
    changes = {old: new for old, new in spelled.items() if old != new}
    return names.mask(names.isin(list(changes)), names.map(changes)).astype("str") if changes else names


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
        return set(_find(settings.classes, set(index.meta["label"].unique()), strict).values())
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
    if index.modality == "segmentation":
        if settings.rename or settings.classes:
            raise UsageError("--rename and --classes do not apply to masks. Edit classes.txt or the masks instead.")
        return index
    domains, labels = index.meta["domain"], index.meta["label"]
    labeled = domains.isin(settings.labeled).to_numpy()
    counted = labeled | ~domains.isin(settings.unlabeled).to_numpy()
    strict = bool(labeled.any()) or not settings.labeled
    if (count := labels[counted].nunique()) > MAX_CLASSES + 1:
        raise UsageError(
            f"There are {count:,} classes, past the limit of {MAX_CLASSES:,}. "
            "Labels must be classes, not IDs or measurements: check --label-column."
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
