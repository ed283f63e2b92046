"""What the columns of a table mean."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.columns import as_text, read_features
from farshore.data.encoding import printable
from farshore.data.folders import contents
from farshore.data.formats import read_sheet
from farshore.data.index import Index, Problem
from farshore.data.names import NO_DOMAIN, fold, merged, respell, spellings
from farshore.data.parts import SPLITS, build, suffix
from farshore.data.sheets import Sheet, cell_text, from_frame
from farshore.data.tree import SUFFIXES
from farshore.errors import UsageError, listing, unknown
from farshore.settings import Settings

_SOURCES = ("path", "image", "img", "file", "filename", "file_name", "filepath", "file_path", "image_path")


class _Columns:
    """Finds columns by name, whatever their case; those not asked for are the features."""

    def __init__(self, frame: pd.DataFrame, where: str, ignored: Iterable[str]) -> None:
        self.frame, self.where = frame, where
        self.left = {name: re.sub(r"[\s_-]+", "_", fold(name)) for name in frame.columns}
        self.folded = dict(self.left)
        self.ignored = set(map(self.find, ignored))

    def find(self, name: str) -> str | None:
        if name in self.frame:
            return name
        found = [own for own, folded in self.folded.items() if folded == re.sub(r"[\s_-]+", "_", fold(name))]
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


def _kind_of_sources(column: pd.Series) -> str | None:
    """What the first filled cells of a column point to."""
    for cell in column.dropna().iloc[:20]:
        if isinstance(cell, dict | bytes) or hasattr(cell, "getbands"):
            return "image"
        if isinstance(cell, np.ndarray) and cell.ndim > 1:
            return "points" if cell.ndim == 2 and cell.dtype.kind == "f" and cell.shape[1] <= 16 else "image"
        for kind in ("image", "text", "points"):
            if suffix(cell_text(cell).strip()) in SUFFIXES[kind]:
                return kind
    return None


def _joined(columns: Iterable[pd.Series]) -> pd.Series:
    first, *others = columns
    for other in others:
        first = (first + "\n" + other).str.strip()
    return first


def _modality(columns: _Columns, settings: Settings) -> tuple[str, str | None]:
    """The kind of data, and the column of files if it has one."""
    if settings.modality == "table" or (settings.text_column and settings.modality in (None, "text")):
        return settings.modality or "text", None
    found = [name for name in map(columns.find, _SOURCES) if name in columns.left]
    for name in found:
        kind = _kind_of_sources(columns.frame[name])
        if kind and settings.modality in (None, kind) and not (kind == "text" and columns.find("text")):
            masks = kind == "image" and not settings.modality and (mask := columns.find("mask")) in columns.left
            return "segmentation" if masks and _kind_of_sources(columns.frame[mask]) else kind, name
    if settings.modality in ("image", "points", "segmentation"):
        if not found:
            raise UsageError(f"{columns.where} has no column 'path' or 'image'. Add one that names each row's file.")
        return settings.modality, found[0]
    if settings.modality == "sparse":
        raise UsageError(f"{columns.where} is a table, not sparse features. Give svmlight files, or drop --modality.")
    return settings.modality or ("text" if columns.find("text") in columns.left else "table"), None


def _texts(columns: _Columns, settings: Settings) -> tuple[dict[str, pd.Series], str]:
    names = list(settings.text_column) or (["text"] if columns.find("text") else columns.features())
    if not settings.text_column and len(names) != 1:
        raise UsageError(f"{columns.where} has no column 'text'. Choose from {listing(names)} with --text-column.")
    cells = [columns.take(name, "--text-column", True) for name in names]
    return {"text": _joined(cells)}, f"text from {listing(map(repr, names))}"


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
    content = () if settings.modality == "table" else ("text", "path", "image")
    wanted = {fold(name) for name in ("label", "domain", *content, *named) if name}
    return read_sheet(table, wanted, settings.sheet, strict)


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


def _files(
    columns: _Columns, source: str, modality: str, folder: Path, names: pd.Series, sheet: Sheet
) -> tuple[dict[str, Any], list[Problem]]:
    sources = [_source(cell, folder) for cell in columns.frame[source]]
    for line, each in zip(sheet.lines, sources, strict=True):
        if isinstance(each, str) and not each:
            sheet.faults.setdefault(int(line), f"The row has nothing in the column '{source}'.")
    inputs, problems = contents(modality, sources, list(names))
    if modality == "segmentation" and (mask := columns.find("mask")):
        inputs["mask"] = [_source(cell, folder) for cell in as_text(columns.frame[mask])]
    return inputs, problems


def read_table(
    table: Path | pd.DataFrame,
    name: str,
    settings: Settings,
    domain: str = "",
    *,
    fixed: bool = False,
    split: str = "",
    predicting: bool = False,
) -> Index:
    """The rows of a table called `name`. They belong to `domain` if that is `fixed`, or if no column says.

    Columns that only training needs are required only where some row is trained on.
    """
    where = "the DataFrame" if isinstance(table, pd.DataFrame) else printable(str(table))
    others = [*settings.unlabeled, *(settings.test or ())]
    main = not (predicting or settings.labeled == (NO_DOMAIN,))
    main = main and not (fixed and domain not in settings.labeled and (bool(settings.labeled) or domain in others))
    sheet = _sheet(table, settings, main)
    frame = sheet.frame.reset_index(drop=True)
    if frame.empty:
        raise UsageError(f"{where} has no rows. Give a table with a header and at least one row.")
    columns = _Columns(frame, where, settings.ignore_columns)
    problems = []
    if sheet.total:
        problems.append(Problem(f"{name}:{sheet.total}", "A last row of totals was left out.", "Remove it."))
    domains = columns.take(settings.domain_column, "--domain-column", main and not fixed, "domain")
    if domains is None or fixed or predicting:
        domains, pattern = pd.Series(domain, index=frame.index, dtype="str"), "one domain"
    else:
        domains, notes = _domains(domains, sheet, settings)
        pattern = f"domains from '{settings.domain_column or 'domain'}'"
        problems += notes
    trained = (domains.isin(settings.labeled) if settings.labeled else ~domains.isin(others)).to_numpy()
    trains = main and bool(trained.any())
    labels = columns.take(settings.label_column, "--label-column", trains, "label")
    ids = columns.take(settings.id_column, "--id-column", trains)
    groups = columns.take(settings.group_column, "--group-column", trains)
    splits = columns.take(None, "", False, "split")
    splits = split if splits is None or predicting else _splits(splits, sheet)
    for each in settings.ignore_columns:
        columns.take(each, "--ignore-columns", trains)
    modality, source = _modality(columns, settings)
    if labels is None and trains and not fixed and modality != "segmentation":
        raise UsageError(
            f"{where} has no column 'label'. Name the column of classes with --label-column; "
            f"it has: {listing(frame.columns, 30)}."
        )
    if source and ids is None and isinstance(frame[source].iloc[0], str | os.PathLike):
        ids = as_text(frame[source])
    names = _names(f"{name}:" + pd.Series(sheet.lines).astype("str"), ids, unique=not predicting)
    names = f"{domain}/" + names if fixed and ids is not None else names
    inputs: Any
    if source:
        folder = Path() if isinstance(table, pd.DataFrame) else table.parent
        (inputs, notes), content = _files(columns, source, modality, folder, names, sheet), f"files from '{source}'"
        if "mask" in inputs:
            labels = pd.Series(["mask" if each else "" for each in inputs["mask"]])
    elif modality == "text":
        (inputs, content), notes = _texts(columns, settings), []
    else:
        if not (features := columns.features()):
            raise UsageError(f"{where} has no column left to learn from. Add features, or a column 'text' or 'path'.")
        deciding = ~np.isin(sheet.lines, list(sheet.faults)) & (trained if trains else True)
        inputs, notes = read_features(frame[features], deciding, sheet.delimiter, where, trains)
        content = f"{len(features):,} feature columns"
    bad = np.isin(sheet.lines, list(sheet.faults))
    problems += notes + [
        Problem(each, sheet.faults[line], "Mend or remove the row.", fatal=True)
        for each, line in zip(names[bad], sheet.lines[bad], strict=True)
    ]
    if labels is not None and bad.any():
        labels = labels.where(labels.isin(labels[~bad].unique()), "")
    optional = {} if predicting else {"label": labels, "split": splits, "group": groups}
    meta: dict[str, Any] = {column: cells for column, cells in optional.items() if cells is not None}
    return build(modality, inputs, f"{name}: {pattern}, {content}", problems, name=names, domain=domains, **meta)
