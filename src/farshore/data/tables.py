"""What the columns of a table mean."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data import numbers
from farshore.data.columns import as_text
from farshore.data.encoding import printable
from farshore.data.formats import read_sheet
from farshore.data.headers import Columns
from farshore.data.index import Index, Problem
from farshore.data.label_cells import join_lists, plain_labels, wants_tags
from farshore.data.layout import Layout
from farshore.data.names import NO_DOMAIN, merged
from farshore.data.nearby import find_nearby
from farshore.data.parts import SPLITS
from farshore.data.registry import best_layout, layout_of, layouts
from farshore.data.remarks import without_remarks
from farshore.data.schema import without_placeholders
from farshore.data.sheets import Sheet, from_frame
from farshore.data.tag_columns import named_tag_columns, take_tags, unnamed_tag_columns
from farshore.errors import UsageError, listing, unknown
from farshore.settings import Settings
from farshore.spelling import fold, respell, spellings


def _source(cell: Any, folder: Path) -> Any:
    """Encoded bytes, an image or an array as it is; a path as seen from the table's folder, or else from here."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, os.PathLike):
        cell = os.fspath(cell)
    if not isinstance(cell, str):
        return "" if cell is None or cell is pd.NA or isinstance(cell, float) else cell
    if not (cell := cell.strip()):
        return ""
    ways = [os.path.expanduser(way) for way in dict.fromkeys((cell, cell.replace("\\", "/")))]
    paths = [*(os.path.join(folder, way) for way in ways), *ways]
    return next((path for path in paths if os.path.exists(path)), paths[0])


def _splits(cells: pd.Series, sheet: Sheet) -> pd.Series:
    splits = cells.str.lower().map({**SPLITS, "": ""})
    for row in np.flatnonzero(splits.isna()):
        what = f"The split '{cells.iloc[row]}' is not train, validation or test (--ignore-columns split ignores it)."
        sheet.faults.setdefault(int(sheet.lines[row]), what)
    return splits.fillna("")


def _names(places: pd.Series, given: pd.Series | None, unique: bool) -> pd.Series:
    if given is None:
        return places
    names = given.mask(given == "", places)
    return names.mask(names.duplicated(keep=False), names + " (" + places + ")") if unique else names


def _sheet(table: Path | pd.DataFrame, settings: Settings, strict: bool) -> Sheet:
    if isinstance(table, pd.DataFrame):
        return from_frame(table)
    named = (settings.label_column, settings.domain_column, settings.id_column, *settings.text_column)
    possible = [layout_of(settings.modality)] if settings.modality else layouts().values()
    content = [settings.recording_column, *(word for layout in possible for word in layout.header_words)]
    wanted = {fold(name) for name in ("label", "domain", *content, *named) if name}
    return read_sheet(table, wanted, settings.sheet, strict, settings.encoding)


def _domains(cells: pd.Series, sheet: Sheet, settings: Settings) -> tuple[pd.Series, list[Problem]]:
    """A faulty row whose domain is no other row's joins one that is in use, so that its fault is met."""
    for line in sheet.lines[(cells == "").to_numpy()]:
        sheet.faults.setdefault(int(line), "The row has no domain.")
    sound = cells[~np.isin(sheet.lines, list(sheet.faults))]
    if sound.empty:
        return cells.mask(cells == "", "data"), []
    spelled = spellings(sound, preferred=(*settings.labeled, *settings.unlabeled, *(settings.test or ())))
    host = next((name for name in settings.labeled if name in spelled.values()), spelled[sound.iloc[0]])
    return respell(cells, spelled).where(cells.isin(list(spelled)), host), merged("domain", spelled)


@dataclass
class Table:
    """A table whose rows have their domains, labels, splits and groups. A `Layout` reads the other columns."""

    columns: Columns
    sheet: Sheet
    settings: Settings
    name: str
    folder: Path
    """Where the paths in its cells start."""
    meta: dict[str, Any]
    ids: pd.Series | None
    prefix: str
    """Starts each name that is an ID."""
    predicting: bool
    trained: np.ndarray
    """The rows that are trained on; none where the table is only scored or predicted."""
    pattern: str
    problems: list[Problem]
    extras: dict[str, Any] = field(default_factory=dict)
    """For the index."""

    @property
    def deciding(self) -> np.ndarray:
        """The rows that decide how cells are read: the sound ones that are trained on, or else all."""
        rows = self.trained & ~np.isin(self.sheet.lines, list(self.sheet.faults)) & (self.meta["split"] != "test")
        return np.asarray(rows) if rows.any() else np.ones(len(rows), bool)

    @cached_property
    def mark(self) -> str:
        """The decimal mark that the deciding rows show, or else the one that goes with the delimiter, or `""`."""
        texts = self.columns.frame.select_dtypes("str")
        first = np.flatnonzero(self.deciding)[: max(1, 20_000 // max(1, texts.shape[1]))]
        sample = pd.Series(texts.iloc[first].to_numpy().ravel(), dtype="str").str[:40]
        if mark := numbers.decimal_mark(numbers.readings(sample)):
            return mark
        if self.sheet.delimiter == ";" and not sample.str.fullmatch(r"[-+]?\d+\.\d+").any():
            return ","
        return "." if self.sheet.delimiter == "," else ""

    @property
    def names(self) -> pd.Series:
        places = f"{self.name}:" + pd.Series(self.sheet.lines).astype("str")
        return places if self.ids is None else self.prefix + _names(places, self.ids, unique=not self.predicting)

    def file_column(self, modality: str, names: Sequence[str]) -> str:
        """The column that lists each row's file."""
        if listed := self.columns.listing_files(modality, names):
            return listed
        if not (found := self.columns.among(names)):
            called = " or ".join(map(repr, names[:2]))
            raise UsageError(f"{self.columns.where} has no column {called}. Add one that names each row's file.")
        return found[0]

    def sources(self, column: str) -> list[Any]:
        """What each cell points to or holds; `""` for an empty one. Files may also lie in a folder nearby."""
        cells = self.columns.frame[column]
        sources = [_source(cell, self.folder) for cell in cells]
        paths = {row: cell.strip() for row, cell in enumerate(cells) if isinstance(cell, str) and sources[row]}
        absent = {row: cell for row, cell in paths.items() if not os.path.exists(sources[row])}
        if self.columns.folder is None or 2 * len(absent) <= len(paths):
            return sources
        if found := find_nearby(list(absent.values()), self.folder):
            shared = os.path.commonpath([os.path.dirname(path) for path in found.values()])
            self.pattern += f", '{column}' found in {printable(os.path.relpath(shared, self.folder))}/"
        return [found.get(absent.get(row, ""), source) for row, source in enumerate(sources)]

    def files(self, column: str) -> list[Any]:
        """The `sources` that are the samples: each row needs one, and is named by its path unless it has an ID."""
        cells, sources = self.columns.frame[column], self.sources(column)
        if self.ids is None and isinstance(cells.iloc[0], str | os.PathLike):
            self.ids = as_text(cells)
        for line, each in zip(self.sheet.lines, sources, strict=True):
            if isinstance(each, str) and not each:
                self.sheet.faults.setdefault(int(line), f"The row has nothing in the column '{column}'.")
        return sources

    def index(self, layout: Layout, inputs: Any, content: str, problems: Iterable[Problem] = (), **meta: Any) -> Index:
        """One sample for each row. `content` tells users what was read, and `meta` replaces the table's own."""
        sheet, names, meta = self.sheet, self.names, self.meta | meta
        bad = np.isin(sheet.lines, list(sheet.faults))
        faults = [
            Problem(each, sheet.faults[line], "Mend or remove the row.", fatal=True)
            for each, line in zip(names[bad], sheet.lines[bad], strict=True)
        ]
        if (labels := meta.get("label")) is not None and bad.any():
            meta["label"] = labels.where(labels.isin(labels[~bad].unique()), "")
        wanted = ("domain",) if self.predicting else meta
        meta = {column: meta[column] for column in wanted if meta[column] is not None}
        found = [*self.problems, *problems, *faults]
        index = layout.build(inputs, f"{self.name}: {self.pattern}, {content}", found, name=names, **meta)
        return replace(index, extras=index.extras | self.extras)


def _take_labels(columns: Columns, settings: Settings, required: bool) -> pd.Series | None:
    """The typed cells of the column of labels, or lists that are made from a column for each tag."""
    if tags := named_tag_columns(columns, settings.label_column):
        return take_tags(columns, tags)
    taken = columns.take(settings.label_column, "--label-column", required, "label")
    return None if taken is None else columns.frame[columns.find(settings.label_column or "label")]


def _tags_beside_content(columns: Columns, layout: Layout, settings: Settings) -> pd.Series | None:
    """Among features, columns of 0 and 1 may be anything. Beside a file or a text alone they are its tags."""
    if settings.label_column or layout.target or not layout.sample_per_file:
        return None
    files = columns.listing_files(layout.name, layout.file_columns)
    content = [files] if files else columns.among(settings.text_column or ["text"])
    return take_tags(columns, tags) if content and (tags := unnamed_tag_columns(columns, content)) else None


def _tidy_labels(table: Table, cells: pd.Series) -> None:
    settings, labels, column = table.settings, table.meta["label"], str(cells.name or "label")
    if (joined := join_lists(labels, cells, settings)) is not None:
        labels, are_tags = joined
        if are_tags:
            table.meta["label"], table.extras["label_lists"] = labels, True
            return
    typed = cells.dtype.kind in "fiu"
    table.meta["label"], notes = plain_labels(labels, table.deciding, "." if typed else table.mark, settings)
    table.problems += [Problem(column, *note) for note in notes]


def _blank_placeholders(columns: Columns, settings: Settings, required: bool) -> None:
    for given, placeholders in settings.missing.items():
        if name := columns.find(given):
            columns.frame[name] = without_placeholders(columns.frame[name], placeholders)
        elif required:
            raise UsageError(f"--missing, in {columns.where}: {unknown('column', given, columns.frame.columns)}")


def _layout(columns: Columns, settings: Settings) -> Layout:
    if settings.modality:
        return layout_of(settings.modality)
    layout = best_layout(lambda each: each.score_table(columns, settings))
    assert layout, "Any table can be read as features."
    return layout


def read_table(
    table: Path | pd.DataFrame,
    name: str,
    settings: Settings,
    domain: str = "",
    *,
    fixed: bool = False,
    split: str = "",
    predicting: bool = False,
    layout: Layout | None = None,
) -> Index:
    """The rows of a table called `name`. They belong to `domain` if that is `fixed`, or if no column says.

    Columns that only training needs are required only where some row is trained on.
    """
    where = "the DataFrame" if isinstance(table, pd.DataFrame) else printable(str(table))
    others = [*settings.unlabeled, *(settings.test or ())]
    main = not (predicting or settings.labeled == (NO_DOMAIN,))
    main = main and not (fixed and domain not in settings.labeled and (bool(settings.labeled) or domain in others))
    sheet, problems = without_remarks(_sheet(table, settings, main), name)
    frame = sheet.frame.reset_index(drop=True)
    if frame.empty:
        raise UsageError(f"{where} has no rows. Give a table with a header and at least one row.")
    columns = Columns(frame, where, settings.ignore_columns, None if isinstance(table, pd.DataFrame) else table.parent)
    _blank_placeholders(columns, settings, main)
    domains = columns.take(settings.domain_column, "--domain-column", main and not fixed, "domain")
    if domains is None or fixed or predicting:
        domains, pattern = pd.Series(domain, index=frame.index, dtype="str"), "one domain"
    else:
        domains, notes = _domains(domains, sheet, settings)
        pattern = f"domains from '{settings.domain_column or 'domain'}'"
        problems += notes
    trained = (domains.isin(settings.labeled) if settings.labeled else ~domains.isin(others)).to_numpy()
    trains = main and bool(trained.any())
    labels = _take_labels(columns, settings, trains)
    ids = columns.take(settings.id_column, "--id-column", trains)
    groups = columns.take(settings.group_column, "--group-column", trains)
    splits = columns.take(None, "", False, "split")
    splits = split if splits is None or predicting else _splits(splits, sheet)
    for each in settings.ignore_columns:
        columns.take(each, "--ignore-columns", trains)
    layout = layout or _layout(columns, settings)
    # In a table that is only scored, or that lies beside class folders, such columns may be mere notes.
    if labels is None and not predicting and (trains or wants_tags(settings) or name.endswith("_classes.csv")):
        labels = _tags_beside_content(columns, layout, settings)
    if labels is None and trains and not fixed and not layout.target:
        raise UsageError(
            f"{where} has no column 'label'. Name the column of labels, or a column of 0 and 1 for each tag, with "
            "--label-column; "
            f"it has: {listing(frame.columns, 30)}."
        )
    folder = columns.folder or Path()
    meta = {"domain": domains, "label": None if labels is None else as_text(labels), "split": splits, "group": groups}
    prefix = f"{domain}/" if fixed else ""
    trained = trained & trains
    read = Table(columns, sheet, settings, name, folder, meta, ids, prefix, predicting, trained, pattern, problems)
    if labels is not None and not predicting:
        _tidy_labels(read, labels)
    return layout.from_table(read)
