"""Where recordings are found: one in each file, many in a long table, or one in each row."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.columns import as_text
from farshore.data.index import Index, Problem
from farshore.data.layout import Content, Layout
from farshore.data.parts import TABLES, suffix
from farshore.data.registry import register
from farshore.data.tables import Columns, Table
from farshore.data.tree import Tree
from farshore.data.windows import as_windows, window_starts
from farshore.errors import UsageError, listing
from farshore.modalities.series import archives, findings
from farshore.modalities.series.columns import frame_columns, split_columns
from farshore.modalities.series.detection import has_column, is_only_a_recording, most, some_files, texts_are_recordings
from farshore.modalities.series.files import SUFFIXES, read_recording
from farshore.modalities.series.long_tables import separate
from farshore.modalities.series.recording import Recording, make_recording, names_a_person, usual_channels
from farshore.settings import Settings

MAX_READINGS = 100_000
"""Of one sample."""
_UNREADABLE = Recording(np.empty((0, 0)))


def no_channels(settings: Settings) -> list[str]:
    """The columns of a recording's file that have another role."""
    roles = (settings.label_column, settings.domain_column, settings.id_column, settings.group_column)
    return ["label", "domain", "split", *filter(None, roles), *settings.ignore_columns]


@register
class SeriesLayout(Layout):
    """`Index.inputs` has `source`, a `Recording`."""

    name = "series"
    suffixes = SUFFIXES
    packed_suffixes = (".ts",)
    header_words = ("path", "time", "timestamp")
    lazy = False

    def modality(self) -> type[Any]:
        from farshore.modalities.series.modality import Series

        return Series

    def toy(self) -> Any:
        from farshore.modalities.series.toy import TOY

        return TOY

    def select(self, tree: Tree, settings: Settings) -> Tree:
        """Nothing where the files are long tables or lists of files. `.txt` counts only where no other format does."""
        tree = self._files(tree)
        label = settings.label_column or "label"
        marks = [settings.recording_column, *self.file_columns]
        wanted = {file: [*marks, label] if len(file) < 3 else marks for file in some_files(tree)}
        tables = [has_column(tree.path(file), names, settings) for file, names in wanted.items()]
        return tree.keep([]) if most(tables) else tree

    def select_packed(self, tree: Tree, settings: Settings) -> Tree:
        """Files with one series in each row, each in one of its formats."""
        files = tree.with_suffixes(archives.SUFFIXES)
        if not most([archives.holds_rows(Path(tree.path(file))) for file in some_files(files)]):
            files = files.with_suffixes(self.packed_suffixes)
        chosen: dict[tuple[str, ...], tuple[str, ...]] = {}
        for file in sorted(files.files, key=lambda file: archives.SUFFIXES.index(suffix(file[-1]))):
            if (stem := (*file[:-1], Path(file[-1]).stem)) not in chosen and archives.holds_rows(Path(tree.path(file))):
                chosen[stem] = file
        return tree.keep(sorted(chosen.values()))

    def select_inputs(self, tree: Tree, settings: Settings) -> Tree:
        packed = self.select_packed(tree, settings)
        return packed if packed.files else self._files(tree)

    def _files(self, tree: Tree) -> Tree:
        others = tree.with_suffixes([ending for ending in SUFFIXES if ending != ".txt"])
        return others if others.files else tree.with_suffixes(SUFFIXES)

    def score_folder(self, tree: Tree, settings: Settings) -> float:
        if packed := self.select_packed(tree, settings).files:
            return 5.0 * len(packed)  # Their copies in other formats, and their description, count for other types.
        if settings.window:
            return 1.2 * len(self.select(tree, settings).files)
        texts = tree.keep(file for file in tree.with_suffixes([".txt"]).files if len(file) > 1)
        if len(texts.files) > 0.6 * len(tree.files) and texts_are_recordings(texts, settings):
            return 1.2 * len(texts.files)
        nested = tree.keep(file for file in tree.files if len(file) > 1 and suffix(file[-1]) != ".txt")
        nested = self.select(nested, settings)
        if not most([is_only_a_recording(nested.path(file), settings) for file in some_files(nested)]):
            return 0.0
        return sum(1.2 if suffix(file[-1]) == ".npy" else 0.5 for file in nested.files)

    def score_table(self, columns: Columns, settings: Settings) -> float:
        if settings.recording_column:
            return 10.0
        if settings.window:  # A list of sound files has windows too.
            return 10.0 if columns.listing_files("audio", self.file_columns) is None else 0.0
        return super().score_table(columns, settings)

    def score_value(self, value: Any) -> float:
        if isinstance(value, os.PathLike):
            return float(suffix(os.fspath(value)) in (".csv", ".tsv", ".parquet"))
        return float(isinstance(value, pd.DataFrame))

    def is_sample_file(self, path: str, settings: Settings) -> bool:
        if suffix(path) in archives.SUFFIXES and archives.holds_rows(Path(path)):
            return False
        marks = [settings.recording_column, *self.file_columns]
        return suffix(path) not in TABLES or not has_column(path, marks, settings)

    def split_value(self, value: Any) -> Iterable[Any]:
        """An array (N, T, C) is N recordings."""
        return value if getattr(value, "ndim", 0) == 3 else [value]

    def from_files(self, paths: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        recordings, problems = [], []
        for source, name in zip(paths, names, strict=True):
            try:
                recordings.append(read_recording(source, no_channels(settings), settings.encoding))
            except UsageError as error:
                recordings.append(_UNREADABLE)
                problems.append(Problem(name, str(error), "Replace or remove it.", fatal=True))
        return {"source": recordings}, problems

    def from_values(self, values: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        return self.from_files(values, names, settings)

    def read_file(self, path: Path, name: str, settings: Settings, **meta: str) -> Index:
        rows, recordings, problems = archives.read_rows(path, settings.encoding), [], []
        for line, _, values in rows:
            try:
                recordings.append(make_recording(values))
            except UsageError as error:
                recordings.append(_UNREADABLE)
                problems.append(Problem(f"{name}:{line}", str(error), "Mend or remove the row.", fatal=True))
        names, labels = [f"{name}:{line}" for line, _, _ in rows], [label for _, label, _ in rows]
        content = f"{name}: one series in each row"
        return self.build({"source": recordings}, content, problems, name=names, label=labels, **meta)

    def from_table(self, table: Table) -> Index:
        """A long table. Without a column of recordings, each domain in it is one."""
        columns, settings = table.columns, table.settings
        ids = columns.take(settings.recording_column, "--recording-column", bool(table.trained.any()))
        if ids is None and (columns.among(self.file_columns) or columns.listing_files(self.name, ())):
            return super().from_table(table)
        frame = columns.frame[columns.features()]
        rows = pd.DataFrame({name: cells for name, cells in table.meta.items() if cells is not None}, frame.index)
        rows = rows.reindex(columns=["domain", "label", "split", "group"], fill_value="")
        rows = rows.assign(label="", split="", group="") if table.predicting else rows
        own = columns.find(settings.domain_column or "domain")  # Domains may number their recordings alike.
        rows = rows.assign(id="" if ids is None else ids, own=as_text(columns.frame[own]) if own else "")
        sound = ~np.isin(table.sheet.lines, list(table.sheet.faults))
        problems = [
            *table.problems,
            *(
                Problem(f"{table.name}:{line}", f"{what} It was left out.", "Mend or remove the row.")
                for line, what in list(table.sheet.faults.items())[:20]
            ),
        ]
        people = [as_text(frame[name]).to_numpy(object) for name in frame if names_a_person(name) and ids is not None]
        groups = rows.groupby(["own", "domain", "id", "split", "group", *people], sort=False).indices.values()
        groups = [kept for each in groups if len(kept := each[sound[each]])]
        features, labels = frame_columns(frame, table.mark), rows["label"].to_numpy(object)
        readings = split_columns(features, (), max(groups, key=len, default=np.arange(0)))
        channels, times, texts = readings
        if not channels:
            raise UsageError(f"{columns.where} has no column of readings. Give each channel a column of numbers.")
        groups = groups if ids is None else separate(groups, times, [labels, *features.values()])
        groups.sort(key=lambda each: each[0])
        texts = tuple(name for name in texts if ids is None or not names_a_person(name))
        meta = rows.iloc[[each[0] for each in groups]].reset_index(drop=True)
        names = (table.prefix + meta["id"]).mask(meta["id"] == "", table.name)
        lines = pd.Series([f" ({table.name}:{table.sheet.lines[each[0]]})" for each in groups], dtype="str")
        names = names.mask(names.duplicated(keep=False), names + lines)
        values, recordings = readings.values, []
        for name, each in zip(names, groups, strict=True):
            changing = labels[each] if len(set(labels[each])) > 1 else None
            try:
                clock = None if times is None else times[each]
                recordings.append(replace(make_recording(values[each], list(channels), clock, changing), unused=texts))
            except UsageError as error:
                recordings.append(_UNREADABLE)
                problems.append(Problem(name, str(error), "Mend or remove its rows.", fatal=True))
        content = f"{table.name}: {table.pattern}, {len(groups):,} recordings of {listing(channels)}"
        cells = {name: meta[name] for name in ("domain", "label", "split", "group")}
        return self.build({"source": recordings}, content, problems, name=names, **cells)

    def expand(self, index: Index, settings: Settings) -> Index:
        index = replace(index, problems=(*index.problems, *_unusable(index, settings)))
        lost = index.meta["name"].isin([each.where for each in index.problems if each.fatal])
        recordings = [_UNREADABLE if bad else each for each, bad in zip(index.inputs["source"], lost, strict=True)]
        starts = window_starts(list(map(len, recordings)), settings)
        if (size := settings.window) is None:
            return index
        windows, labels = [], []
        for recording, label, own in zip(recordings, index.meta["label"], starts, strict=True):
            windows.append([(str(start), recording.part(start, size)) for start in own])
            changing = recording.labels
            labels += [label if changing is None else _commonest(changing[start : start + size]) for start in own]
        index = as_windows(index, windows)
        return replace(index, meta=index.meta.assign(label=pd.array(labels, dtype="str")))

    def keys(self, index: Index) -> Sequence[str]:
        return [recording.key() for recording in index.inputs["source"]]

    def findings(self, index: Index) -> Iterable[Problem]:
        return findings.suspect_recordings(index)

    def cautions(self, index: Index, settings: Settings) -> Iterable[Problem]:
        labeled = index.inputs["source"][index.meta["domain"].isin(settings.labeled).to_numpy()]
        return findings.further_channels(index, usual_channels(labeled if len(labeled) else index.inputs["source"])[0])

    def describe(self, index: Index, settings: Settings) -> dict[str, str]:
        return findings.describe(index)


def _commonest(labels: np.ndarray) -> str:
    """The latest wins a tie, so a number that changes with every reading is taken at the window's end."""
    return Counter(labels[::-1]).most_common(1)[0][0]


def _unusable(index: Index, settings: Settings) -> Iterator[Problem]:
    """Recordings that need windows, and those that lack the channels of the labeled ones."""
    if (settings.window or 0) > MAX_READINGS:
        raise UsageError(f"--window is past the limit of {MAX_READINGS:,} readings. Choose a shorter one.")
    recordings = index.inputs["source"]
    trained = index.has_label & index.meta["domain"].isin(settings.labeled or index.domains).to_numpy()
    deciding = [each for each in recordings[trained] if len(each)]
    usual = usual_channels(deciding) if deciding else None
    for name, recording in zip(index.meta["name"], recordings, strict=True):
        if settings.window is None and recording.labels is not None:
            raise UsageError(
                f"The label changes within the recording {name}. Cut it with --window N, or name each recording "
                "in a column, and give that with --recording-column."
            )
        if settings.window is None and len(recording) > MAX_READINGS:
            what = f"It has {len(recording):,} readings, and a sample may have {MAX_READINGS:,}."
            yield Problem(name, what, "Cut it with --window N.", fatal=True)
        elif usual and len(recording):
            yield from findings.lacking_channels(name, recording, *usual)
