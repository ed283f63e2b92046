"""What a path holds: one domain or several, and of which kind."""

import os
import re
from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from farshore.data.benchmarks import apply_lists
from farshore.data.encoding import printable
from farshore.data.folders import are_splits
from farshore.data.index import Index, Problem
from farshore.data.layout import Layout
from farshore.data.names import NO_DOMAIN, fold, tidy
from farshore.data.parts import SPLITS, TABLES, join, suffix
from farshore.data.registry import best_layout, layout_of, layouts
from farshore.data.tables import read_table
from farshore.data.tree import File, Tree
from farshore.errors import UsageError, listing
from farshore.settings import Settings

_SPLIT_FILE = re.compile(rf"(?:(.+)[-_.])?({'|'.join(SPLITS)})(?:-\d+-of-\d+.*)?", re.IGNORECASE)
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".bz2", ".xz")


def existing(path: str | Path) -> Path:
    """The path, or an error with the nearest name beside it."""
    found = Path(path).expanduser()
    try:
        if str(path) and found.exists():
            return found
        beside = [printable(each.name) for each in found.parent.iterdir()] if found.parent.is_dir() else []
    except (OSError, ValueError):
        beside = []
    nearest = get_close_matches(printable(found.name), beside, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else "Check the path."
    raise UsageError(f"'{printable(str(path))}' does not exist. {hint}")


def _named(settings: Settings) -> list[str]:
    """The domains with a role that must be found in DATA."""
    names = (*settings.labeled, *settings.unlabeled, *(settings.test or ()))
    return [name for name in names if name not in (*settings.domains, NO_DOMAIN)]


def _domain_name(folder: str, settings: Settings) -> str:
    """As the settings spell it, where they differ only as NFC and NFD do."""
    name = printable(folder)
    return next((given for given in _named(settings) if tidy(given) == tidy(name) and not name.isascii()), name)


def read_file(
    path: Path,
    name: str,
    settings: Settings,
    domain: str = "",
    fixed: bool = False,
    split: str = "",
    predicting: bool = False,
) -> Index:
    """A file of many samples: a table, or a format of one data type's own."""
    ending, known = suffix(path.name), layouts()
    owner = next((layout for layout in known.values() if ending in layout.packed_suffixes), None)
    if (chosen := known.get(settings.modality or "")) and chosen.packed_suffixes and ending not in TABLES:
        owner = chosen if ending in chosen.packed_suffixes else owner or (None if chosen.sample_per_file else chosen)
    if owner:
        return owner.read_file(path, name, settings, domain=domain, split=split)
    if ending in _ARCHIVES:
        raise UsageError(f"{path} is an archive. Unpack it, and give what it holds.")
    if not predicting and ending not in (".txt", *TABLES) and any(ending in each.suffixes for each in known.values()):
        raise UsageError(f"{path} is a single sample. Give the folder that holds the class folders.")
    return read_table(path, name, settings, domain, fixed=fixed, split=split, predicting=predicting)


def _read_files(tree: Tree, settings: Settings, own_name: str, fixed: bool) -> list[Index]:
    """Tables or svmlight files named `<domain>`, `<domain>_<split>`, `<split>` or `<domain>/<split>`."""
    parts = []
    for file in tree.files:
        stem = Path(file[-1]).stem
        match = None if stem in _named(settings) else _SPLIT_FILE.fullmatch(stem)
        domain, split = (match[1], SPLITS[match[2].lower()]) if match else (stem, "")
        if len(file) > 1 and are_splits(file[:1]):
            split = SPLITS.get(file[0].casefold(), split)
        elif len(file) > 1 and file[0] != "data":
            domain = file[0]
        domain = own_name if fixed or not domain else _domain_name(domain, settings)
        parts.append(read_file(Path(tree.path(file)), tree.name(file), settings, domain, fixed, split))
    return parts


def _detect(tree: Tree, settings: Settings) -> tuple[Layout | None, Tree]:
    """The data type, as the labeled domains show it, and its files; or `None` and files that hold many samples each."""
    labeled = tree.keep(file for file in tree.files if len(file) > 1 and file[0] in settings.labeled)
    others = tree.keep(file for file in tree.files if file[0] not in settings.unlabeled)
    judged = labeled if labeled.files else others if others.files else tree
    if settings.modality:
        layout: Layout | None = layout_of(settings.modality)
    else:
        layout = best_layout(lambda each: each.score_folder(judged, settings))
    if layout and (kept := layout.select(tree, settings)).files:
        return layout if layout.sample_per_file else None, kept
    if layout and (tables := tree.with_suffixes(TABLES)).files:
        return None, tables
    endings = Counter(suffix(file[-1]) or "no extension" for file in tree.files)
    found = f"only {listing(f'{printable(e)} ({n:,})' for e, n in endings.most_common())}" if endings else "no files"
    kinds = listing(layout.suffixes, 20) if layout else f"one of these kinds of data: {listing(layouts(), 20)}"
    fix = "Unpack the archives" if set(endings) & set(_ARCHIVES) else f"Give a folder of {kinds}"
    raise UsageError(
        f"{printable(str(tree.root))} holds no {layout.name if layout else 'readable'} data: {found}. {fix}."
    )


def _unread(tree: Tree, used: Tree, layout: Layout) -> list[Problem]:
    """Files in class folders that look like samples of another format, and are no notes beside a sample."""
    if layout.target:
        return []
    stems = {(*file[:-1], file[-1].rpartition(".")[0]) for file in used.files}
    folders = {file[:-1] for file in used.files}
    left: list[File] = [
        file
        for file in tree.files
        if file[:-1] in folders
        and (*file[:-1], file[-1].rpartition(".")[0]) not in stems
        and suffix(file[-1]) not in (".txt", ".md", ".json", ".xml", ".csv", ".db", ".ini", ".mtl")
        and file[-1].casefold() not in ("readme", "license")
    ]
    if not left:
        return []
    what = f"{len(left):,} files are not {layout.name} data and were not read: {listing(map(tree.name, left), 3)}."
    return [Problem(printable(str(tree.root)), what, "Convert them if they are samples.")]


def _by_split_then_domain(tree: Tree, settings: Settings) -> dict[tuple[str, str], Tree]:
    """`<split>/<domain>/<class>/<file>`, where the roles name those domains."""
    splits = tree.folders()
    if not are_splits(splits):
        return {}
    inside = {(split, name): each for split, folder in splits.items() for name, each in folder.folders().items()}
    nested = any(each.folders() for each in inside.values())
    named = {fold(name) for name in _named(settings)} & {fold(name) for _, name in inside}
    return inside if nested and named else {}


def _read_domains(tree: Tree, layout: Layout, settings: Settings, own_name: str, fixed: bool) -> list[Index]:
    shown = printable(str(tree.root)).rstrip("/")

    def read(folder: Tree, name: str, pattern: str) -> Index:
        return layout.read_domain(folder, _domain_name(name, settings), settings, f"{shown}/{pattern}/", tree.root)

    if not fixed and (inside := _by_split_then_domain(tree, settings)):
        parts = []
        for (split, name), folder in inside.items():
            part = read(folder, name, "<split>/<domain>")
            parts.append(replace(part, meta=part.meta.assign(split=SPLITS.get(split.casefold(), ""))))
        return parts
    if fixed or not layout.holds_domains(tree, _named(settings), own_name):
        place = f"domain '{own_name}' in {shown}/"
        return [layout.read_domain(tree, own_name, settings, place, tree.root.absolute().parent)]
    parts = [read(folder, name, "<domain>") for name, folder in tree.folders().items()]
    if loose := [tree.name(file) for file in tree.files if len(file) == 1 and suffix(file[0]) != ".txt"]:
        note = Problem(shown, f"Files in no domain were not read: {listing(loose, 3)}.", "Move them into a domain.")
        parts[0] = replace(parts[0], problems=(*parts[0].problems, note))
    return parts


def read_place(path: Path, settings: Settings, domain: str | None = None) -> list[Index]:
    """The parts of DATA, or of the path of one `domain`."""
    fixed = domain is not None
    if not path.is_dir():
        name = printable(f"{domain}/{path.name}" if fixed else path.name)
        return [read_file(path, name, settings, domain or _domain_name(path.stem, settings), fixed)]
    if not fixed and (path / "images").is_dir() and any((path / "splits").glob("*_kfold.txt")):
        index = join(read_place(path / "images", settings))
        return [index if settings.splits else apply_lists(index, path / "splits", settings)]
    own_name = domain or _domain_name(os.path.basename(os.path.abspath(path)) or "data", settings)
    whole = Tree.scan(path, f"{domain}/" if fixed else "")
    layout, tree = _detect(whole, settings)
    if layout is None:
        return _read_files(tree, settings, own_name, fixed)
    parts = _read_domains(tree, layout, settings, own_name, fixed)
    return [replace(parts[0], problems=(*parts[0].problems, *_unread(whole, tree, layout))), *parts[1:]]
