"""What a path holds: one domain or several, and of which kind."""

import os
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from farshore.data.benchmarks import SPLIT_LIST, apply_lists
from farshore.data.domain_names import with_existing_names
from farshore.data.encoding import printable
from farshore.data.file_lists import label_lists
from farshore.data.file_names import domain_and_split
from farshore.data.folders import are_splits
from farshore.data.index import Index, Problem
from farshore.data.layout import Layout
from farshore.data.metadata import Metadata, metadata_files
from farshore.data.names import NO_DOMAIN
from farshore.data.parts import SPLITS, TABLES, join, suffix
from farshore.data.registry import best_layout, layout_of, layouts
from farshore.data.tables import read_table
from farshore.data.tree import Tree
from farshore.data.unused import count_suffixes, misplaced_files, other_files
from farshore.errors import UsageError, listing
from farshore.settings import Settings
from farshore.spelling import fold, tidy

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
    chosen = known.get(settings.modality or "")
    if not owner and chosen and chosen.packed_suffixes and not chosen.sample_per_file and ending not in TABLES:
        owner = chosen  # With --modality, its files may have any suffix.
    alone = Tree(path.parent, ((path.name,),))
    takers = (each for each in ([chosen] if chosen else known.values()) if each.select_packed(alone, settings).files)
    if owner := owner or next(takers, None):
        return owner.read_file(path, name, settings, domain=domain, split=split)
    if ending in _ARCHIVES:
        raise UsageError(f"{path} is an archive. Unpack it, and give what it holds.")
    if not predicting and ending not in (".txt", *TABLES) and any(ending in each.suffixes for each in known.values()):
        raise UsageError(f"{path} is a single sample. Give the folder that holds the class folders.")
    return read_table(path, name, settings, domain, fixed=fixed, split=split, predicting=predicting)


def _read_files(tree: Tree, settings: Settings, own_name: str, fixed: bool) -> list[Index]:
    """Files of many samples each, whose paths may show a domain and a split."""
    parts = []
    for file in tree.files:
        domain, split = domain_and_split(file, _named(settings))
        domain = own_name if fixed or not domain else _domain_name(domain, settings)
        parts.append(read_file(Path(tree.path(file)), tree.name(file), settings, domain, fixed, split))
    return parts


def _read_lists(lists: Tree, settings: Settings, own_name: str, fixed: bool) -> list[Index]:
    """A folder that holds all the lists, such as `meta/`, is no domain, and neither is the name of the only list."""
    if len(lists.files) == 1:
        return [read_file(Path(lists.path(lists.files[0])), lists.name(lists.files[0]), settings, own_name, fixed)]
    if len(folders := lists.folders()) == 1 and all(len(file) > 1 for file in lists.files):
        (lists,) = folders.values()
    return _read_files(lists, settings, own_name, fixed)


def _without_metadata(tree: Tree) -> Tree:
    tables = set(metadata_files(tree))
    return tree.keep([file for file in tree.files if file not in tables] or tree.files)


def _detect(tree: Tree, settings: Settings) -> tuple[Layout | None, Tree]:
    """The data type, as the labeled domains show it, and its files; or `None` and files that hold many samples each."""
    labeled = tree.keep(file for file in tree.files if len(file) > 1 and file[0] in settings.labeled)
    others = tree.keep(file for file in tree.files if file[0] not in settings.unlabeled)
    judged = labeled if labeled.files else others if others.files else tree
    judged = _without_metadata(judged)
    if settings.modality:
        layout: Layout | None = layout_of(settings.modality)
    else:
        layout = best_layout(lambda each: each.score_folder(judged, settings))
    if layout and (kept := layout.select_packed(tree, settings)).files:
        return None, kept
    if layout and (kept := layout.select(_without_metadata(tree) if layout.sample_per_file else tree, settings)).files:
        return layout if layout.sample_per_file else None, kept
    if layout and (kept := tree.with_suffixes(TABLES)).files:
        return None, kept
    found = f"only {count_suffixes(tree.files)}" if tree.files else "no files"
    kinds = listing(layout.suffixes, 20) if layout else f"one of these kinds of data: {listing(layouts(), 20)}"
    fix = "Unpack the archives" if tree.with_suffixes(_ARCHIVES).files else f"Give a folder of {kinds}"
    raise UsageError(
        f"{printable(str(tree.root))} holds no {layout.name if layout else 'readable'} data: {found}. {fix}."
    )


def _by_split_then_domain(tree: Tree, settings: Settings) -> dict[tuple[str, str], Tree]:
    """`<split>/<domain>/<class>/<file>`, where the roles name those domains."""
    splits = tree.folders()
    if not are_splits(splits):
        return {}
    inside = {(split, name): each for split, folder in splits.items() for name, each in folder.folders().items()}
    nested = any(each.folders() for each in inside.values())
    named = {fold(name) for name in _named(settings)} & {fold(name) for _, name in inside}
    return inside if nested and named else {}


def _holds_domains(tree: Tree, layout: Layout, metadata: Metadata, settings: Settings, own_name: str) -> bool:
    """Where a table gives the labels, the folders that hold the files need not be classes."""
    if metadata.in_domain_folders:
        return True
    if metadata.gives("domain"):
        return False
    try:
        return layout.holds_domains(tree, _named(settings), own_name)
    except UsageError:
        if metadata.gives("label"):
            return False
        raise


def _read_domains(
    tree: Tree, layout: Layout, metadata: Metadata, settings: Settings, own_name: str, fixed: bool
) -> list[Index]:
    shown = printable(str(tree.root)).rstrip("/")

    def read(folder: Tree, name: str, pattern: str) -> Index:
        return layout.read_domain(folder, _domain_name(name, settings), settings, f"{shown}/{pattern}/", tree.root)

    if not fixed and (inside := _by_split_then_domain(tree, settings)):
        parts = []
        for (split, name), folder in inside.items():
            part = read(folder, name, "<split>/<domain>")
            parts.append(replace(part, meta=part.meta.assign(split=SPLITS.get(split.casefold(), ""))))
        return parts
    if fixed or not _holds_domains(tree, layout, metadata, settings, own_name):
        place = f"domain '{own_name}' in {shown}/"
        return [layout.read_domain(tree, own_name, settings, place, tree.root.absolute().parent)]
    return [read(folder, name, "<domain>") for name, folder in tree.folders().items()]


def _without_lists(tree: Tree, settings: Settings) -> Tree:
    """The lists of --splits may lie among the data."""
    if not settings.splits:
        return tree
    lists = Path(os.path.relpath(os.path.expanduser(settings.splits), tree.root)).parts
    return tree.keep(file for file in tree.files if not (file[:-1] == lists and SPLIT_LIST.fullmatch(file[-1])))


def _read_folder(whole: Tree, settings: Settings, own_name: str, fixed: bool) -> list[Index]:
    layout, tree = _detect(whole, settings)
    used = set(tree.files)
    if layout is None:
        parts, notes = _read_files(tree, settings, own_name, fixed), []
    elif (settings.label_column or not fixed) and (found := label_lists(whole, tree, layout, settings))[0].files:
        lists, unlisted = found
        parts = _read_lists(lists, settings.model_copy(update={"modality": layout.name}), own_name, fixed)
        notes = misplaced_files(unlisted, [])
        used.update(lists.files)
    else:
        beside = whole.keep(()) if layout.target else whole
        metadata = Metadata.read(beside, layout, settings, fixed)
        parts = _read_domains(tree, layout, metadata, settings, own_name, fixed)
        notes = misplaced_files(layout.select_inputs(tree, settings), parts)
        if tables := metadata_files(beside):
            parts = [metadata.apply(join(parts), tree, settings)]
        used.update(tables, (file for file in whole.files if file[-1] in layout.companions))
    notes += other_files(whole, used, parts[0].modality)
    return [replace(parts[0], problems=(*parts[0].problems, *notes)), *parts[1:]]


def _read_dassl(path: Path, settings: Settings) -> Index:
    """`images/` holds the domains, and `splits/` their lists."""
    index = join(read_place(path / "images", settings))
    index = index if settings.splits else apply_lists(index, path / "splits", settings)
    beside = _without_lists(Tree.scan(path), settings)
    used = {f for f in beside.files if f[0] == "images" or (f[:-1] == ("splits",) and SPLIT_LIST.fullmatch(f[-1]))}
    if left := [beside.name(file) for file in beside.files if file not in used]:
        what = f"Files beside images/ and its split lists were not read ({len(left):,}): {listing(left, 3)}."
        note = Problem(printable(str(path)), what, "Move them into a domain's folder if they are samples.")
        index = replace(index, problems=(*index.problems, note))
    return index


def read_place(path: Path, settings: Settings, domain: str | None = None) -> list[Index]:
    """The parts of DATA, or of the path of one `domain`."""
    fixed = domain is not None
    if not path.is_dir():
        name = printable(f"{domain}/{path.name}" if fixed else path.name)
        settings = with_existing_names(settings, [path.stem])
        return [read_file(path, name, settings, domain or _domain_name(path.stem, settings), fixed)]
    if not fixed and (path / "images").is_dir() and any((path / "splits").glob("*_kfold.txt")):
        return [_read_dassl(path, settings)]
    whole = _without_lists(Tree.scan(path, f"{domain}/" if fixed else ""), settings)
    own_name = os.path.basename(os.path.abspath(path)) or "data"
    settings = with_existing_names(settings, {own_name, *(folder for file in whole.files for folder in file[:-1][:2])})
    return _read_folder(whole, settings, domain or _domain_name(own_name, settings), fixed)
