"""Tables that give the labels of a folder whose subfolders are no classes, as in ESC-50 and UrbanSound8K."""

import os
import re
from pathlib import Path

from farshore.data.file_names import domain_and_split
from farshore.data.layout import Layout
from farshore.data.metadata import listing_layout, metadata_files
from farshore.data.names import NO_DOMAIN
from farshore.data.parts import TABLES
from farshore.data.tables import read_table
from farshore.data.tree import Tree
from farshore.errors import UsageError
from farshore.settings import Settings

_NUMBERED_PART = re.compile(r"(fold|part|batch|shard|chunk)[-_ ]?\d+", re.IGNORECASE)
_MOST_TABLES = 30


def label_lists(whole: Tree, samples: Tree, layout: Layout, settings: Settings) -> tuple[Tree, Tree]:
    """The tables of `whole` to read in place of its folders, if any, and the samples that they leave out.

    They count where all samples lie in one folder or in numbered parts, or where they have the `--label-column`.
    """
    folders = {file[-2] if len(file) > 1 else "" for file in samples.files}
    classless = "" not in folders and (len(folders) == 1 or all(map(_NUMBERED_PART.fullmatch, folders)))
    if layout.target or metadata_files(whole) or not (classless or settings.label_column):
        return whole.keep(()), samples
    lenient = settings.model_copy(update={"modality": layout.name, "labeled": (NO_DOMAIN,)})
    paths, own = {os.path.abspath(samples.path(file)) for file in samples.files}, set(samples.files)
    lists, listed = [], set[str]()
    for file in [file for file in whole.with_suffixes(TABLES).files if file not in own][:_MOST_TABLES]:
        try:
            rows = read_table(Path(whole.path(file)), whole.name(file), lenient, layout=listing_layout(layout))
        except UsageError:  # It lists no files, and is counted among those that were not read.
            continue
        named = paths & {os.path.abspath(each) for each in rows.inputs["source"] if isinstance(each, str)}
        if named and (classless or rows.has_label.any()):
            lists.append(file)
            listed |= named
    # Common Voice has validated.tsv beside the splits that were cut from it.
    splits = [file for file in lists if domain_and_split(file[-1:], ())[1]]
    unlisted = samples.keep(file for file in samples.files if os.path.abspath(samples.path(file)) not in listed)
    return whole.keep(splits or lists if 2 * len(listed) > len(paths) else ()), unlisted
