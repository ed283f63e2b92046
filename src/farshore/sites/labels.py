"""A table of `input,label`, as `suggest` writes it and users fill it in."""

import json
import os
import re
from collections.abc import Iterator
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
from farshore.data.places import existing
from farshore.data.sheets import Sheet, from_frame
from farshore.data.tables import Columns
from farshore.errors import UsageError, listing
from farshore.files import as_cell
from farshore.predictors import Predictor
from farshore.settings import Settings
from farshore.sites.addresses import file_of, read_addressed
from farshore.sites.drawing import content_of, sample_ids, with_content, with_meta
from farshore.spelling import fold, respell, spellings

PURPOSES = ("learning", "measuring")
COLUMNS = ("input", "label", "prediction", "purpose", "draw", "sample", "site", "source")
"""What `suggest` writes. The labelling page adds `new_class`."""
_READ = ("input", "label", "purpose", "sample", "site", "source", "new_class")
_SAMPLE_ID, _SITE_ID = r"s[0-9a-f]{16}(-\d+)?", r"n\d+-[0-9a-f]{16}"


@dataclass
class LabelFile:
    """Its rows that have a label."""

    where: str
    folder: Path
    """Where relative paths start, unless they do in the working folder."""
    rows: pd.DataFrame
    """`input`, `label` in the run's spelling, and `purpose`, `sample`, `site` and `source`, which may be empty."""
    predicted: bool
    """Whether `predict` wrote it."""
    new_classes: list[str]
    """The classes or tags that the user added on the labelling page."""

    @property
    def sources(self) -> list[str]:
        """The files and folders that `suggest` was given, as far as they are still in place."""
        paths = (path for cell in self.rows["source"].unique() for path in _paths_in(cell))
        return [path for path in dict.fromkeys(paths) if os.path.exists(path)]

    def site(self, model: Predictor, settings: Settings) -> Index | None:
        """All samples of `sources`, without labels."""
        return read_addressed(self.sources, model.modality.name, settings) if self.sources else None

    def samples(self, model: Predictor, settings: Settings, named: Index | None) -> Index:
        """The labeled samples, with `meta["address"]`, `meta["content"]` and `meta["purpose"]`.

        They are looked for among the `named` samples, in the files that the inputs name, and in `sources`.
        """
        parts, by_content = [], self.rows["sample"] != ""
        if not by_content.all():
            parts += [_labeled(model, *each) for each in self.by_input(self.rows[~by_content], model, settings, named)]
        lost = self.rows[by_content]
        places_to_look = self._places_to_look(model, settings, named)
        while len(lost) and (index := next(places_to_look, None)) is not None:
            places = places_by_content(index := with_content(model, index), lost["sample"])
            parts.append(_labeled(model, index, lost, places))
            lost = lost[places < 0]
        if not (parts := [part for part in parts if len(part)]):
            raise UsageError(
                f"The {len(lost):,} inputs in {self.where} lead to no sample: {listing(lost['input'], 5)}. They were "
                "moved or changed after `farshore suggest`, or given in Python. Give the site's data as --unlabeled."
            )
        if len(lost):
            log.warning(
                "%d labels in %s are not used, since their samples were removed or changed: %s.",
                *(len(lost), self.where, listing(lost["input"], 5)),
            )
        for part in parts[1:]:
            parts[0] = parts[0].joined(part)
        return parts[0]

    def _places_to_look(self, model: Predictor, settings: Settings, named: Index | None) -> Iterator[Index]:
        if named is not None:
            yield named
        if (index := self._files_of(self.rows, model, settings)[0]) is not None:
            yield index
        if (index := self.site(model, settings)) is not None:
            yield index

    def _files_of(self, rows: pd.DataFrame, model: Predictor, settings: Settings) -> tuple[Index | None, pd.Series]:
        """The samples of the files that the inputs name, and each input as an address."""
        found = [file_of(cell, (self.folder, Path())) for cell in rows["input"]]
        files = list(dict.fromkeys(each[0] for each in found if each))
        index = read_addressed(files, model.modality.name, settings) if files else None
        return index, pd.Series(["".join(each) if each else "" for each in found])

    def by_input(
        self, rows: pd.DataFrame, model: Predictor, settings: Settings, named: Index | None
    ) -> list[tuple[Index, pd.DataFrame, np.ndarray]]:
        """For rows without a `sample`: some samples, rows, and the rows' places among those, or -1.

        An input is looked for in the file that it names, and else among the names of the `named` samples.
        """
        (index, addresses), found = self._files_of(rows, model, settings), []
        if index is not None:
            found.append((index, rows, places := positions(index.meta["address"], addresses)))
            rows = rows[places < 0]
        if len(rows) and named is not None:
            found.append((named, rows, places := _places_of_names(named, rows["input"])))
            rows = rows[places < 0]
        if len(rows):
            raise UsageError(
                f"{len(rows):,} inputs in {self.where} lead to no sample: {listing(rows['input'], 5)}. "
                "Give each a file's path, or FILE:ROW for a row of a table. IDs and inputs that were given in Python "
                "need the site's data too: as DATA for audit, and as --unlabeled for update."
            )
        return found


def _labeled(model: Predictor, index: Index, rows: pd.DataFrame, places: np.ndarray) -> Index:
    rows, index = rows[places >= 0], index.take(places[places >= 0])
    if not len(rows):
        return index
    return with_labels(model, with_meta(with_content(model, index), purpose=rows["purpose"].array), rows["label"])


def with_labels(model: Predictor, index: Index, labels: pd.Series) -> Index:
    """For masks, the labels are their paths."""
    if model.target.dense:
        index = replace(index, inputs=index.inputs.assign(mask=labels.to_numpy(object)))
        labels = labels.where(labels == "", "mask")
    return with_meta(index, label=labels.array)


def positions(names: pd.Series, wanted: pd.Series) -> np.ndarray:
    """-1 for a name that is absent."""
    places = pd.Series(np.arange(len(names)), names.to_numpy())
    return places[~places.index.duplicated()].reindex(wanted.to_numpy(), fill_value=-1).to_numpy()


def places_by_content(index: Index, ids: pd.Series) -> np.ndarray:
    """A place of its own for each of these `sample_ids`, or -1. Equal samples stand in for each other."""
    places = np.where(ids.duplicated(), -1, positions(sample_ids(index), ids))
    if (lost := places < 0).any():
        free = np.setdiff1d(np.arange(len(index)), places)
        wanted = replace(index, meta=pd.DataFrame({"content": content_of(ids[lost])}))
        places[lost] = np.append(free, -1)[positions(sample_ids(index.take(free)), sample_ids(wanted))]
    return places


def _places_of_names(index: Index, wanted: pd.Series) -> np.ndarray:
    """By a sample's name, or by that name without its domain. -1 where none or several have it."""
    names, places = index.meta["name"], np.full(len(wanted), -1)
    short = pd.Series([name.removeprefix(f"{domain}/") for name, domain in index.meta[["name", "domain"]].to_numpy()])
    for each in names, short:
        places = np.where(places < 0, positions(each.mask(each.duplicated(keep=False), ""), wanted), places)
    return places


def source_cell(paths: list[str]) -> str:
    return paths[0] if len(paths) == 1 else json.dumps(paths, ensure_ascii=False) if paths else ""


def _paths_in(cell: str) -> list[str]:
    """Undo `source_cell`."""
    try:
        return list(map(str, json.loads(cell))) if cell.startswith("[") else [cell]
    except ValueError:
        return []


def _without_guard(cell: str) -> str:
    """Undo `as_cell`."""
    return cell[1:] if cell.startswith("'") and as_cell(cell[1:]) == cell else cell


def _read_rows(sheet: Sheet, where: str) -> tuple[pd.DataFrame, bool]:
    """All rows, and whether `predict` wrote them."""
    if sheet.faults:
        line, fault = next(iter(sheet.faults.items()))
        raise UsageError(f"{where}, row {line}: {fault} Mend or remove the row.")
    columns = Columns(sheet.frame, where, ())
    predicted = bool(columns.find("confidence") or (columns.find("value") and columns.find("low")))
    names = {key: columns.find(key) for key in _READ}
    names["label"] = names["label"] or (columns.find("value") if predicted else None)
    if not (names["input"] and names["label"]):
        raise UsageError(
            f"{where} needs the columns input and label, and has: {listing(sheet.frame.columns)}. "
            "Fill in the file that `farshore suggest` writes."
        )
    rows = pd.DataFrame({key: as_text(sheet.frame[name]) if name else "" for key, name in names.items()})
    rows = rows.map(_without_guard).astype("str")
    rows = rows.assign(**{key: rows[key].str.lower() for key in ("purpose", "sample", "site")})
    for key, pattern in ("sample", _SAMPLE_ID), ("site", _SITE_ID):
        valid = rows[key].str.fullmatch(pattern)
        if valid.any() and len(damaged := rows[key][~valid & (rows[key] != "")]):
            raise UsageError(f"The column {key} of {where} was changed: {listing(damaged, 3)}. Undo that edit.")
        rows[key] = rows[key].where(valid, "")  # Users' own tables may have a column of that name.
    return rows.assign(source=rows["source"].where(rows["sample"] != "", "")), predicted


def _saved_copy(path: Path, rows: pd.DataFrame) -> tuple[Path, Sheet] | None:
    """The newest file that a browser has saved from the page of this one, if it is newer and has more labels."""
    named = re.compile(re.escape(path.stem) + r"( ?\(\d+\)|-\d+)?\.csv")  # As browsers number their downloads.
    folders = (Path.home() / "Downloads", path.parent) if (rows["sample"] != "").all() else ()
    copies = [each for folder in folders for each in folder.glob("*.csv") if named.fullmatch(each.name)]
    for copy in sorted(filter(Path.is_file, copies), key=os.path.getmtime, reverse=True):
        if os.path.getmtime(copy) <= os.path.getmtime(path):
            break
        try:
            saved = _read_rows(sheet := read_sheet(copy, {"input", "label"}), str(copy))[0]
        except UsageError:
            continue
        mine, its = (set(each["site"] + each["sample"]) for each in (rows, saved))
        if mine == its and "new_class" in sheet.frame and (saved["label"] != "").sum() > (rows["label"] != "").sum():
            return copy, sheet
    return None


def read_labels(source: Any, model: Predictor, settings: Settings) -> LabelFile:
    """From a file or a DataFrame. The file that `suggest` wrote stands for the copy that its page has saved since."""
    if isinstance(source, pd.DataFrame):
        path, where, folder, sheet = None, "the DataFrame of labels", Path(), from_frame(source)
    else:
        path = existing(os.fspath(source))
        if path.is_dir():
            raise UsageError(f"--labels {path} is a folder. Give a table with the columns input and label.")
        where, folder, sheet = str(path), path.parent, read_sheet(path, {"input", "label"}, encoding=settings.encoding)
    rows, predicted = _read_rows(sheet, where)
    if path and (saved := _saved_copy(path, rows)):
        log.warning("Reading the labels from %s, which the page of %s saved.", saved[0], where)
        where, sheet = str(saved[0]), saved[1]
        rows = _read_rows(sheet, where)[0]
    if (rows := rows[rows["label"] != ""]).empty:
        raise UsageError(
            f"{where} holds no label yet. Fill in its column label. If you saved the CSV from the page beside it, "
            "give that file, which is among your browser's downloads."
        )
    rows = rows.assign(label=_spelled(rows["label"], model, settings, where, folder, sheet.delimiter))
    rows = rows.assign(same=(rows["site"] + rows["sample"]).where(rows["sample"] != "", rows["input"]))
    added = rows["label"][rows["new_class"].str.lower().isin(("yes", "true", "1"))]
    rows = rows.sort_values("purpose", ascending=False, kind="stable").drop_duplicates(["same", "label"]).sort_index()
    if len(twice := rows["input"][rows["same"].duplicated()]):
        raise UsageError(f"{where} gives different labels to the same input: {listing(twice, 5)}. Keep one of each.")
    if predicted:
        log.warning(
            "%s was written by `farshore predict`, so its labels are the model's own unless you corrected them all. "
            "Pick samples to label with `farshore suggest`.",
            where,
        )
    new_classes = model.target.unknown_names(added.reset_index(drop=True)) if len(added) else []
    return LabelFile(where, folder, rows.reset_index(drop=True), predicted, new_classes)


def _spelled(
    labels: pd.Series, model: Predictor, settings: Settings, where: str, folder: Path, delimiter: str
) -> pd.Series:
    target, values = model.target, np.full(len(labels), np.nan)
    if target.dense:
        files = [file_of(cell, (folder, Path())) for cell in labels]
        if absent := [cell for cell, file in zip(labels, files, strict=True) if not file or file[1]]:
            raise UsageError(f"These labels in {where} are no files: {listing(absent, 5)}. Give each mask's path.")
        return pd.Series([file[0] for file in files if file], labels.index, "str")
    if target.has_classes:
        renamed = {fold(old): new for old, new in settings.rename.items()}
        labels = labels.map(lambda name: name if name in target.names else renamed.get(fold(name), name))
        spelled = spellings(labels, preferred=target.names)
        return respell(labels, {old: new for old, new in spelled.items() if old not in target.names})
    if target.link == "identity":
        readings = numbers.readings(labels)
        values = numbers.under(readings, numbers.decimal_mark(readings) or ("," if delimiter == ";" else "."))
        if len(words := labels[~np.isfinite(values)]):
            raise UsageError(f"These labels in {where} are no numbers: {listing(words, 5)}. Mend or empty them.")
    return target.tidy(targets.Labels(labels, values, np.ones(len(labels), bool)), settings, target.names)[0]
