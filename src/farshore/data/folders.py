"""Folders of samples, with a folder for each class."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from farshore.data.encoding import printable, read_text
from farshore.data.limits import MAX_ROW_CHARACTERS
from farshore.data.parts import SPLITS
from farshore.data.tree import File, Tree
from farshore.errors import UsageError, listing
from farshore.spelling import fold

_WHOLE = ("full", "all", "unsup", "unlabeled")
"""Folders beside the splits that are no split."""


def are_splits(names: Collection[str]) -> bool:
    folded = {name.casefold() for name in names}
    return bool(folded & set(SPLITS)) and folded <= {*SPLITS, *_WHOLE}


def _ambiguous(tree: Tree) -> UsageError:
    folders = tree.folders()
    first = next(name for name, folder in folders.items() if folder.folders())
    root = printable(str(tree.root))
    as_domains = shlex.join([root, "--labeled", printable(first)])
    return UsageError(
        f"The folders in {root} ({listing(map(printable, folders), 4)}) could be domains or classes.\n"
        f"If they are domains:  farshore train {as_domains} --out RUN\n"
        f"If they are classes:  farshore train --domain {shlex.quote(f'main={root}')} --out RUN"
    )


def _refuse_wrapper(name: str, only: Tree) -> None:
    """An unpacked archive often adds a folder, which would turn its domains into classes."""
    below = Counter(fold(inner) for folder in only.folders().values() for inner in folder.folders())
    if not are_splits(only.folders()) and sum(count > 1 for key, count in below.items() if key not in SPLITS) > 1:
        inner, outer = printable(str(only.root)), printable(str(only.root.parent))
        first = printable(next(iter(only.folders())))
        raise UsageError(
            f"The folders in {inner} ({listing(map(printable, only.folders()), 4)}) could be domains or classes.\n"
            f"If they are domains:  farshore train {shlex.join([inner, '--labeled', first])} --out RUN\n"
            f"If they are classes:  farshore train {shlex.join([outer, '--labeled', printable(name)])} --out RUN"
        )


def holds_domains(tree: Tree, named: Collection[str], own_name: str) -> bool:
    """Whether the folders at the top are domains, and not the classes or splits of one. `named` have a role."""
    folders = tree.folders()
    roles = {fold(name) for name in named}
    if roles & {fold(printable(name)) for name in folders}:
        return True
    if fold(own_name) in roles or are_splits(folders):
        return False
    if len(folders) == 1:
        _refuse_wrapper(*next(iter(folders.items())))
    classes = {}
    for name, folder in folders.items():
        nested = [file for file in folder.files if len(file) > 1]
        below = {fold(part) for file in nested for part in file[:-1][:2] if part.casefold() not in SPLITS}
        if below and 2 * len(nested) >= len(folder.files):
            first = {fold(part) for part in folder.folders()}
            classes[name] = below if are_splits(first) else first
    if not classes:
        return False
    counts = Counter(name for names in classes.values() for name in names)
    shared = sum(count > 1 for count in counts.values())
    if len(classes) == 1 and len(counts) > 1:
        return True
    if shared > 1 or (shared and len(counts) <= 2 * len(classes)) or len(folders) == 1:
        return True
    raise _ambiguous(tree)


def _label_and_split(files: Sequence[File]) -> tuple[list[File], list[tuple[str, str]], str]:
    """The files that count, the class and the split of each, and the pattern that they follow."""
    if are_splits({file[0] for file in files if len(file) > 1}):
        kept = [file for file in files if len(file) == 1 or file[0].casefold() in SPLITS]
        cells = [(file[1] if len(file) > 2 else "", SPLITS.get(file[0].casefold(), "")) for file in kept]
        return kept, cells, "<split>/<class>/<file>" if any(label for label, _ in cells) else "<split>/<file>"
    if are_splits({file[1] for file in files if len(file) > 2}):
        cells = [
            (file[0] if len(file) > 1 else "", SPLITS.get(file[1].casefold(), "") if len(file) > 2 else "")
            for file in files
        ]
        return list(files), cells, "<class>/<split>/<file>"
    cells = [(file[0] if len(file) > 1 else "", "") for file in files]
    return list(files), cells, "<class>/<file>" if any(label for label, _ in cells) else "<file>"


def class_folders(tree: Tree, domain: str) -> tuple[list[File], dict[str, Any], str]:
    """The samples of one domain: their files, their `meta` columns, and the pattern that they follow."""
    files, cells, pattern = _label_and_split(tree.files)
    meta = {
        "name": [tree.name(file) for file in files],
        "domain": domain,
        "label": [printable(label) for label, _ in cells],
        "split": [split for _, split in cells],
    }
    return files, meta, pattern


def read_class_list(folder: Path, encoding: str | None = None) -> list[str] | None:
    """The names in a folder's classes.txt, whose first line names index 0."""
    path = folder / "classes.txt"
    if not path.is_file():
        return None
    names = [line.strip() for line in read_text(path, MAX_ROW_CHARACTERS, encoding).splitlines() if line.strip()]
    numbered = [re.fullmatch(rf"{place}[\s:,]+(.+)", name) for place, name in enumerate(names)]
    names = [match[1] for match in numbered if match] if all(numbered) else names
    if not names or len(set(names)) < len(names):
        raise UsageError(f"{path} is empty or repeats a name. Write each class once, one a line, from index 0.")
    return names
