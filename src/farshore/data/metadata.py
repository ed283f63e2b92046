"""A `metadata.csv` among the samples gives their labels, as in the folders of Hugging Face's `datasets`.

Roboflow's `_classes.csv` is such a table too.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from farshore.data.encoding import printable
from farshore.data.index import Index, Problem
from farshore.data.layout import Layout
from farshore.data.names import NO_DOMAIN
from farshore.data.parts import SPLITS, TABLES
from farshore.data.tables import read_table
from farshore.data.tree import File, Tree
from farshore.errors import UsageError, listing
from farshore.settings import Settings

_NAMES = {f"metadata{ending}" for ending in TABLES} | {"_classes.csv"}
_COLUMNS = ("domain", "label", "split", "group")


def metadata_files(tree: Tree) -> list[File]:
    return [file for file in tree.files if file[-1].casefold() in _NAMES]


def listing_layout(layout: Layout) -> Layout:
    """A layout that takes each row's path as `layout` would, and opens no file."""

    class Listing(Layout):
        name, suffixes, file_columns = layout.name, layout.suffixes, layout.file_columns

        def modality(self) -> type:
            return layout.modality()

    return Listing()


@dataclass
class Metadata:
    """What the metadata tables below one folder say."""

    rows: pd.DataFrame
    """By each sample's path: `domain`, `label`, `split` and `group`, or `""` where its table does not say."""
    tables: list[File]
    """Those that say anything."""
    extras: dict[str, object]
    problems: list[Problem]
    in_domain_folders: bool = False
    """Whether a table with several labels lies in a folder at the top, which is then no class."""

    @classmethod
    def read(cls, tree: Tree, layout: Layout, settings: Settings, fixed: bool) -> "Metadata":
        """With `fixed`, the folder is one domain, whatever a column says."""
        lenient = settings.model_copy(update={"modality": layout.name, "labeled": (NO_DOMAIN,)})
        found, frames = cls(pd.DataFrame(columns=_COLUMNS), [], {}, []), []
        for file in metadata_files(tree):
            name = tree.name(file)
            try:
                table = read_table(Path(tree.path(file)), name, lenient, layout=listing_layout(layout))
            except UsageError as error:
                found.problems.append(Problem(name, "The table was not used.", str(error)))
                continue
            paths = [os.path.abspath(each) if isinstance(each, str) else "" for each in table.inputs["source"]]
            rows = table.meta[list(_COLUMNS)].set_axis(paths).assign(**{"domain": ""} if fixed else {})
            if (rows["label"] == "").all():
                what = f"The table has no labels in a column '{settings.label_column or 'label'}'."
                found.problems.append(Problem(name, what, "If another column holds them, name it with --label-column."))
            if (rows != "").any(axis=None):
                frames.append(rows)
                found.tables.append(file)
                nested = len(file) > 1 and file[0].casefold() not in SPLITS
                found.in_domain_folders |= nested and rows["label"].nunique() > 1
                found.extras |= table.extras
                found.problems += [replace(each, fatal=False) for each in table.problems]
        if frames:
            rows = pd.concat(frames)
            found.rows = rows[~rows.index.duplicated()]
            if repeated := list(rows.index[rows.index.duplicated()].unique()):
                what = f"{len(repeated):,} files have several rows, of which the first counts: {_shown(repeated)}."
                found.problems.append(Problem(tree.name(found.tables[0]), what, "Keep one row for each file."))
        return found

    def gives(self, column: str) -> bool:
        return bool((self.rows[column] != "").any())

    def apply(self, index: Index, tree: Tree, settings: Settings) -> Index:
        """The samples of the folders, with what the tables say of them."""
        index = replace(index, problems=(*index.problems, *self.problems))
        if not self.tables:
            return index
        where, by_name = printable(str(tree.root)), {tree.name(file): tree.path(file) for file in tree.files}
        paths = pd.Index([os.path.abspath(by_name.get(name, name)) for name in index.meta["name"].tolist()])
        said = self.rows.reindex(paths, fill_value="").reset_index(drop=True).astype("str")
        meta, listed = index.meta.reset_index(drop=True), paths.isin(self.rows.index)
        problems = list(index.problems)
        if absent := list(self.rows.index.difference(paths)):
            what = f"{len(absent):,} rows of the metadata name no file that is there: {_shown(absent)}."
            problems.append(Problem(where, what, "Mend their paths, which start at the table's folder."))
        covered = meta["domain"].isin(meta["domain"][listed]).to_numpy()
        if self.gives("label") and (
            settings.label_column or not _same_classes(meta["label"][listed], said["label"][listed])
        ):
            known = meta["label"].isin(said["label"]) & ~listed
            meta = meta.assign(label=said["label"].where(covered & ~known, meta["label"]))
        if (unlisted := covered & ~listed).any():
            what = f"{unlisted.sum():,} files have no row in the metadata: {listing(meta['name'][unlisted], 3)}."
            problems.append(Problem(where, what, "Add their rows."))
        meta = meta.assign(
            **{name: said[name].where(said[name] != "", meta[name]) for name in ("domain", "split", "group")}
        )
        layout = f"{index.layout}, with {listing(dict.fromkeys(file[-1] for file in self.tables))}"
        index = replace(index, meta=meta, layout=layout, extras=index.extras | self.extras, problems=tuple(problems))
        return index.take(listed) if self.gives("domain") and not self.in_domain_folders else index


def _same_classes(folders: pd.Series, labels: pd.Series) -> bool:
    """Whether class folders sort the samples as the table does. Their names then stay, as other domains share them."""
    pairs = len(set(zip(folders, labels, strict=True)))
    return pairs > 1 and pairs == folders.nunique() == labels.nunique() and bool((folders != "").all())


def _shown(paths: list[str]) -> str:
    return listing((os.path.basename(path) or "(empty)" for path in paths), 3)
