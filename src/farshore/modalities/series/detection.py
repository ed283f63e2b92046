"""Whether the files of a folder are recordings, and not tables, texts or point clouds."""

from collections.abc import Iterable, Sequence

import numpy as np

from farshore.data.encoding import printable
from farshore.data.parts import suffix
from farshore.data.tree import Tree
from farshore.errors import UsageError
from farshore.modalities.points.findings import is_ordered
from farshore.modalities.points.text_clouds import axis_columns
from farshore.modalities.series.columns import TIME
from farshore.modalities.series.files import column_names, read_recording
from farshore.modalities.series.recording import channel_key
from farshore.settings import Settings

_FEWEST_READINGS = 16


def some_files(tree: Tree) -> list[tuple[str, ...]]:
    """A few files, spread over the folder."""
    return list(tree.files[:: len(tree.files) // 5 + 1])


def most(votes: Sequence[bool]) -> bool:
    return 2 * sum(votes) > len(votes)


def has_column(path: str, names: Iterable[str | None], settings: Settings) -> bool:
    wanted = {channel_key(name) for name in names if name}
    return suffix(path) != ".npy" and bool(wanted & set(map(channel_key, column_names(path, settings.encoding))))


def is_only_a_recording(path: str, settings: Settings) -> bool:
    """Whether a file is readings that could be neither a point cloud nor a labeled table."""
    if has_column(path, [settings.label_column or "label", "text", *settings.text_column], settings):
        return False
    try:
        recording = read_recording(path, encoding=settings.encoding)
    except UsageError:
        return False
    return len(recording) > recording.values.shape[1] and (suffix(path) != ".npy" or recording.values.shape[1] < 3)


def _kind_of_text(path: str, settings: Settings) -> str:
    """`series`, `either` where it could also be a point cloud, or `other`."""
    try:
        recording = read_recording(path, encoding=settings.encoding)
    except UsageError:
        return "other"
    values, names = recording.values[:20_000, :64], column_names(path, settings.encoding)
    if len(values) < _FEWEST_READINGS or np.isfinite(values).mean() < 0.8 or len(recording.unused) > values.shape[1]:
        return "other"
    if values.shape[1] < 3 or (recording.channels and not axis_columns(recording.channels)):
        return "series"
    timed, ordered = bool(TIME.fullmatch(channel_key(names[0]))), is_ordered(np.nan_to_num(values))
    return "series" if timed and ordered else "either" if timed or ordered else "other"


def texts_are_recordings(texts: Tree, settings: Settings) -> bool:
    """Of `.txt` files, in which prose and point clouds also come."""
    kinds = [_kind_of_text(texts.path(file), settings) for file in some_files(texts)]
    if most([kind == "series" for kind in kinds]):
        return True
    if most([kind != "other" for kind in kinds]):
        raise UsageError(
            f"The .txt files in {printable(str(texts.root))} could be recordings or point clouds: they have three or "
            "more columns of numbers, and their rows seem to be in order. Add --modality series or --modality points."
        )
    return False
