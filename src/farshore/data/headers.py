"""A table's columns, found by their names."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from operator import methodcaller
from pathlib import Path

import pandas as pd

from farshore.data.columns import as_text
from farshore.data.nearby import find_nearby
from farshore.data.registry import best_layout
from farshore.errors import UsageError, listing, unknown
from farshore.spelling import fold

_NAMED_AS_FILES = re.compile(r"file|path|fname|image|img|photo|audio|clip|wav|cloud|scan|recording")


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", fold(name))


class Columns:
    """Finds columns by name, whatever their case; those not asked for are the features."""

    def __init__(self, frame: pd.DataFrame, where: str, ignored: Iterable[str], folder: Path | None = None) -> None:
        """`folder` holds the table's file, if it has one."""
        self.frame, self.where, self.folder = frame, where, folder
        self.left = {name: plain_name(name) for name in frame.columns}
        self.folded = dict(self.left)
        self.ignored = set(map(self.find, ignored))

    def find(self, name: str) -> str | None:
        if name in self.frame:
            return name
        wanted = plain_name(name)
        found = [own for own, folded in self.folded.items() if folded == wanted]
        if len(found) > 1:
            raise UsageError(
                f"{self.where} has the columns {listing(found)}, and '{name}' could be either. Rename one."
            )
        return found[0] if found else None

    def take(self, given: str | None, flag: str, required: bool, default: str | None = None) -> pd.Series | None:
        """The cells of the column that `flag` gave, or else of the `default` one unless that is ignored."""
        name = given or default
        found = self.find(name) if name else None
        if found is None or (not given and found in self.ignored):
            if given and required:
                raise UsageError(f"{flag}, in {self.where}: {unknown('column', given, self.frame.columns)}")
            return None
        self.left.pop(found, None)
        return as_text(self.frame[found])

    def features(self) -> list[str]:
        """Without empty columns that have no name, and the row numbers that pandas and R write first."""
        nameless = [name for name in self.left if re.fullmatch(r"Unnamed: \d+", name)]
        cells = {name: as_text(self.frame[name]) for name in nameless}
        idle = {name for name, each in cells.items() if (each == "").all() or name == "Unnamed: 0"}
        return [name for name in self.left if name not in idle]

    def among(self, names: Iterable[str]) -> list[str]:
        """The columns with these names that are not yet taken."""
        return [name for name in map(self.find, names) if name is not None and name in self.left]

    def listing_files(self, modality: str, names: Iterable[str], any_name: bool = True) -> str | None:
        """The first of these columns whose cells are files of this data type, or else one whose files are found."""
        named = (name for name in self.among(names) if _kind_of_sources(self.frame[name]) == modality)
        return next(named, None) or (self._other_lists.get(modality) if any_name else None)

    @cached_property
    def _other_lists(self) -> dict[str | None, str]:
        """By data type, a column such as `slice_file_name` in which each row has a file of its own."""
        found: dict[str | None, str] = {}
        for name in [name for name, plain in self.left.items() if _NAMED_AS_FILES.search(plain)]:
            if self.folder and name not in self.ignored and (kind := _kind_of_sources(self.frame[name])):
                cells = as_text(self.frame[name])
                first = cells[cells != ""].iloc[:20].tolist()
                beside = any(os.path.isfile(self.folder / cell) for cell in first)
                if cells.nunique() > 0.9 * len(cells) and (beside or find_nearby(first, self.folder)):
                    found.setdefault(kind, name)
        return found


def _kind_of_sources(column: pd.Series) -> str | None:
    """What the first filled cells of a column point to."""
    for cell in column.dropna().iloc[:20]:
        value = Path(cell.strip()) if isinstance(cell, str) else cell
        if layout := best_layout(methodcaller("score_value", value), least=1):
            return layout.name
    return None
