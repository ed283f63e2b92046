"""A table's columns, found by their names."""

import re
from collections.abc import Iterable
from operator import methodcaller
from pathlib import Path

import pandas as pd

from farshore.data.columns import as_text
from farshore.data.registry import best_layout
from farshore.errors import UsageError, listing, unknown
from farshore.spelling import fold


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", fold(name))


class Columns:
    """Finds columns by name, whatever their case; those not asked for are the features."""

    def __init__(self, frame: pd.DataFrame, where: str, ignored: Iterable[str]) -> None:
        self.frame, self.where = frame, where
        self.left = {name: _plain(name) for name in frame.columns}
        self.folded = dict(self.left)
        self.ignored = set(map(self.find, ignored))

    def find(self, name: str) -> str | None:
        if name in self.frame:
            return name
        wanted = _plain(name)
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

    def listing_files(self, modality: str, names: Iterable[str]) -> str | None:
        """The first of these columns whose cells are files of this data type."""
        return next((name for name in self.among(names) if _kind_of_sources(self.frame[name]) == modality), None)


def _kind_of_sources(column: pd.Series) -> str | None:
    """What the first filled cells of a column point to."""
    for cell in column.dropna().iloc[:20]:
        value = Path(cell.strip()) if isinstance(cell, str) else cell
        if layout := best_layout(methodcaller("score_value", value), least=1):
            return layout.name
    return None
