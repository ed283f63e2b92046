"""What users are told about their recordings."""

from collections.abc import Iterator, Sequence

import numpy as np

from farshore.data.index import Index, Problem
from farshore.errors import UsageError, listing
from farshore.modalities.series.clock import LONGEST_FILLED_GAP
from farshore.modalities.series.recording import (
    Recording,
    channel_key,
    find_vectors,
    names_a_person,
    usual_channels,
)


def lacking_channels(name: str, recording: Recording, channels: Sequence[str], count: int) -> Iterator[Problem]:
    try:
        recording.columns(channels, count)
    except UsageError as error:
        yield Problem(name, str(error), "Give it the same channels, with time down the rows.", fatal=True)


def _named(index: Index, marked: Sequence[bool] | np.ndarray) -> list[str]:
    return index.meta["name"][np.asarray(marked, bool)].tolist()


def further_channels(index: Index, channels: Sequence[str]) -> Iterator[Problem]:
    """Those beyond a model's `channels`. Channels without names match by position, and are all read."""
    known = set(map(channel_key, channels))
    further = [
        [name for name in each.channels if known and channel_key(name) not in known and not names_a_person(name)]
        for each in index.inputs["source"]
    ]
    if names := _named(index, list(map(bool, further))):
        unused = listing(dict.fromkeys(name for each in further for name in each))
        what = f"{len(names):,} samples have channels that are not used, as training recordings lack them: {unused}."
        yield Problem(names[0], what, "If one is a trained channel under another name, rename it.")


def repairs(index: Index) -> Iterator[Problem]:
    """Counts missing values and gaps."""
    recordings = index.inputs["source"]
    missing = np.array([np.count_nonzero(~np.isfinite(each.values)) for each in recordings])
    if names := _named(index, missing):
        what = f"{missing.sum():,} missing values in {len(names):,} samples are interpolated: {listing(names, 3)}."
        yield Problem(names[0], what, "Remove the samples if much of them is missing.")
    gaps = np.array([each.gaps for each in recordings])
    if names := _named(index, gaps):
        what = (
            f"The time column has {gaps.sum():,} gaps in {len(names):,} recordings: {listing(names, 3)}. "
            f"Up to {LONGEST_FILLED_GAP} lost readings are interpolated, and longer gaps are closed."
        )
        yield Problem(names[0], what, "Split a recording where it was paused.")


def suspect_recordings(index: Index) -> Iterator[Problem]:
    yield from repairs(index)
    recordings = index.inputs["source"]
    if names := _named(index, [bool(each.unused) for each in recordings]):
        unused = listing(dict.fromkeys(name for each in recordings for name in each.unused))
        what = f"In {len(names):,} samples, these columns hold no numbers and are not used: {unused}."
        yield Problem(names[0], what, "Write them as numbers if they are channels, or use --ignore-columns.")
    if names := _named(index, [len(each) > 1 and (each.values == each.values[0]).all() for each in recordings]):
        what = f"{len(names):,} samples are constant in every channel: {listing(names)}."
        yield Problem(names[0], what, "Remove them if the sensor was off.")
    if names := _named(index, [len(each) < max(each.values.shape[1], 2) for each in recordings]):
        what = f"{len(names):,} samples have one reading, or fewer readings than channels: {listing(names)}."
        yield Problem(names[0], what, "Time must run down the rows: transpose them if it does not.")


def describe(index: Index) -> dict[str, str]:
    if not (recordings := [each for each in index.inputs["source"] if len(each)]):
        return {}
    channels, count = usual_channels(recordings)
    names = channels or [str(number + 1) for number in range(count)]
    lengths = list(map(len, recordings))
    lines = {
        "channels": listing(channels, 30) or f"{count}, without names",
        "readings": f"{min(lengths):,} to {max(lengths):,} in a sample",
    }
    if steps := [each.step for each in recordings if each.step]:
        lines["time step"] = f"{min(steps):g} to {max(steps):g}"
    if vectors := find_vectors(channels, count):
        lines["three-axis sensors"] = "; ".join(listing(names[place] for place in vector) for vector in vectors)
    return lines
