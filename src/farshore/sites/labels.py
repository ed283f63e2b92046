"""A table of `input,label`, as `suggest` writes it and users fill it in."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore import targets
from farshore.console import log
from farshore.data import numbers
from farshore.data.columns import as_text
from farshore.data.formats import read_sheet
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.data.places import existing
from farshore.data.sheets import from_frame
from farshore.data.tables import Columns
from farshore.errors import UsageError, listing
from farshore.files import as_cell
from farshore.predictors import Predictor
from farshore.settings import Settings
from farshore.sites.addresses import file_of, read_addressed
from farshore.sites.observations import is_numeric
from farshore.spelling import fold, respell, spellings

PURPOSES = ("learning", "measuring")


@dataclass
class LabelFile:
    """Its rows that have a label."""

    where: str
    folder: Path
    """Where relative paths start, unless they do in the working folder."""
    rows: pd.DataFrame
    """`input`, `label` in the run's spelling, and `purpose`, which may be empty."""
    predicted: bool
    """Whether `predict` wrote it."""

    def samples(self, model: Predictor, settings: Settings, named: Index | None) -> Index:
        """The labeled samples, with `meta["address"]` and `meta["purpose"]`.

        An input is looked for in the file that it names, and else among the names of the `named` samples.
        """
        found = [file_of(cell, (self.folder, Path())) for cell in self.rows["input"]]
        addresses = pd.Series(["".join(each) if each else "" for each in found])
        parts, lost = [], np.ones(len(found), bool)
        if files := list(dict.fromkeys(each[0] for each in found if each)):
            index = read_addressed(files, model.modality.name, settings)
            parts.append(self._take(index, positions(index.meta["address"], addresses), lost))
        if lost.any() and named is not None:
            places = _places_of_names(named, self.rows["input"])
            parts.append(self._take(named, np.where(lost, places, -1), lost))
        if lost.any():
            raise UsageError(
                f"{lost.sum():,} inputs in {self.where} lead to no sample: {listing(self.rows['input'][lost], 5)}. "
                "Give each a file's path, or FILE:ROW for a row of a table. IDs and inputs that were given in Python "
                "need the site's data too: as DATA for audit, and as --unlabeled for update."
            )
        parts = [part for part in parts if len(part)]
        return parts[0] if len(parts) == 1 else with_keys(parts[0]).joined(with_keys(parts[1]))

    def _take(self, index: Index, places: np.ndarray, lost: np.ndarray) -> Index:
        """Marks the rows that have a place as no longer `lost`."""
        lost[places >= 0] = False
        rows, index = self.rows[places >= 0], index.take(places[places >= 0])
        return replace(index, meta=index.meta.assign(label=rows["label"].array, purpose=rows["purpose"].array))


def positions(names: pd.Series, wanted: pd.Series) -> np.ndarray:
    """-1 for a name that is absent."""
    places = pd.Series(np.arange(len(names)), names.to_numpy())
    return places[~places.index.duplicated()].reindex(wanted.to_numpy(), fill_value=-1).to_numpy()


def _places_of_names(index: Index, wanted: pd.Series) -> np.ndarray:
    """By a sample's name, or by that name without its domain. -1 where none or several have it."""
    names, places = index.meta["name"], np.full(len(wanted), -1)
    short = pd.Series([name.removeprefix(f"{domain}/") for name, domain in index.meta[["name", "domain"]].to_numpy()])
    for each in names, short:
        places = np.where(places < 0, positions(each.mask(each.duplicated(keep=False), ""), wanted), places)
    return places


def _without_guard(cell: str) -> str:
    """Undo `as_cell`."""
    return cell[1:] if cell.startswith("'") and as_cell(cell[1:]) == cell else cell


def read_labels(source: Any, model: Predictor, settings: Settings) -> LabelFile:
    """From a file or a DataFrame."""
    if model.target.dense:
        raise UsageError("--labels is a table, which cannot hold masks. Score them with `farshore evaluate`.")
    if isinstance(source, pd.DataFrame):
        where, folder, sheet = "the DataFrame of labels", Path(), from_frame(source)
    else:
        path = existing(os.fspath(source))
        if path.is_dir():
            raise UsageError(f"--labels {path} is a folder. Give a table with the columns input and label.")
        where, folder, sheet = str(path), path.parent, read_sheet(path, {"input", "label"})
    if sheet.faults:
        line, fault = next(iter(sheet.faults.items()))
        raise UsageError(f"{where}, row {line}: {fault} Mend or remove the row.")
    columns = Columns(sheet.frame, where, ())
    predicted = bool(columns.find("confidence") or (columns.find("value") and columns.find("low")))
    label = columns.find("label") or (columns.find("value") if predicted else None)
    if not (columns.find("input") and label):
        raise UsageError(
            f"{where} needs the columns input and label, and has: {listing(sheet.frame.columns)}. "
            "Fill in the file that `farshore suggest` writes."
        )
    names = {"input": columns.find("input"), "label": label, "purpose": columns.find("purpose")}
    rows = pd.DataFrame({key: as_text(sheet.frame[name]) if name else "" for key, name in names.items()})
    if (rows := rows[rows["label"] != ""].map(_without_guard).astype("str")).empty:
        raise UsageError(f"{where} holds no label yet. Fill in its column label, or use the page beside it.")
    rows = rows.assign(label=_spelled(rows["label"], model, settings, where, sheet.delimiter))
    rows = rows.assign(purpose=rows["purpose"].str.lower()).drop_duplicates(["input", "label"]).reset_index(drop=True)
    if len(twice := rows["input"][rows["input"].duplicated()]):
        raise UsageError(f"{where} gives different labels to the same input: {listing(twice, 5)}. Keep one of each.")
    if predicted:
        log.warning(
            "%s was written by `farshore predict`, so its labels are the model's own unless you corrected them all. "
            "Pick samples to label with `farshore suggest`.",
            where,
        )
    return LabelFile(where, folder, rows, predicted)


def _spelled(labels: pd.Series, model: Predictor, settings: Settings, where: str, delimiter: str) -> pd.Series:
    target, values = model.target, np.full(len(labels), np.nan)
    if target.has_classes:
        renamed = {fold(old): new for old, new in settings.rename.items()}
        labels = labels.map(lambda name: name if name in target.names else renamed.get(fold(name), name))
        spelled = spellings(labels, preferred=target.names)
        return respell(labels, {old: new for old, new in spelled.items() if old not in target.names})
    if is_numeric(target):
        readings = numbers.readings(labels)
        values = numbers.under(readings, numbers.decimal_mark(readings) or ("," if delimiter == ";" else "."))
        if len(words := labels[~np.isfinite(values)]):
            raise UsageError(f"These labels in {where} are no numbers: {listing(words, 5)}. Mend or empty them.")
    return target.tidy(targets.Labels(labels, values, np.ones(len(labels), bool)), settings, target.names)[0]
