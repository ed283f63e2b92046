"""Every file below a folder is used, or counted in a warning."""

import os
from collections import Counter
from collections.abc import Collection, Sequence

from farshore.data.encoding import printable
from farshore.data.index import Index, Problem
from farshore.data.parts import TABLES, suffix
from farshore.data.tree import File, Tree
from farshore.errors import listing


def count_suffixes(files: Sequence[File]) -> str:
    counts = Counter(suffix(file[-1]) or "no extension" for file in files)
    return listing(f"{printable(ending)} ({count:,})" for ending, count in counts.most_common())


def other_files(tree: Tree, used: Collection[File], modality: str) -> list[Problem]:
    """The files that are not of the data type."""
    if not (left := [file for file in tree.files if file not in used]):
        return []
    what = (
        f"Files that are not {modality} data were not read: {count_suffixes(left)}; {listing(map(tree.name, left), 3)}."
    )
    fix = "Convert them if they are samples."
    if tables := tree.keep(left).with_suffixes(TABLES).files:
        fix += f" If {tree.name(tables[0])} lists the samples and their labels, give it in place of the folder."
    return [Problem(printable(str(tree.root)), what, fix)]


def misplaced_files(samples: Tree, parts: Sequence[Index]) -> list[Problem]:
    """The files of the data type that the layout has no place for."""
    names = {name for part in parts for name in part.meta["name"].tolist()}
    left = [file for file in samples.files if samples.name(file) not in names]
    if left:  # A file of many samples is no sample's name.
        sources = {
            os.path.normpath(each) for part in parts for each in part.inputs.get("source", ()) if isinstance(each, str)
        }
        left = [file for file in left if os.path.normpath(samples.path(file)) not in sources]
    if not left:
        return []
    what = f"Files that are in no domain or split were not read ({len(left):,}): {listing(map(samples.name, left), 3)}."
    return [Problem(printable(str(samples.root)), what, "Move them beside the others if they are samples.")]
