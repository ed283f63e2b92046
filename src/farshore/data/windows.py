"""Recordings are cut into windows, which stay together in the validation split."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.settings import Settings

MAX_WINDOWS = 2_000_000


def window_starts(lengths: Sequence[int], settings: Settings) -> list[range]:
    """For each recording, where its whole windows start. One that is shorter than a window is a single sample."""
    if settings.window is None:
        if settings.stride is not None:
            raise UsageError("--stride moves a window, and there is none. Add --window N.")
        return [range(1)] * len(lengths)
    starts = [range(0, max(length - settings.window, 0) + 1, settings.stride or settings.window) for length in lengths]
    if (count := sum(map(len, starts))) > MAX_WINDOWS:
        raise UsageError(f"There would be {count:,} windows, past the limit of {MAX_WINDOWS:,}. Use a larger --stride.")
    return starts


def as_windows(index: Index, windows: Sequence[Sequence[tuple[str, Any]]]) -> Index:
    """One sample for each of a recording's windows, which are given as their start and their `source`.

    A window is called `<recording>@<start>`. An unreadable recording keeps its name, under which its problem is.
    """
    rows = np.repeat(np.arange(len(index)), [len(each) for each in windows])
    flat = [window for each in windows for window in each]
    meta = index.meta.iloc[rows].reset_index(drop=True)
    starts = pd.Series([start for start, _ in flat], dtype="str")
    unreadable = meta["name"].isin([problem.where for problem in index.problems if problem.fatal])
    meta = meta.assign(
        name=meta["name"].where(unreadable, meta["name"] + "@" + starts),
        group=meta["group"].mask(meta["group"] == "", meta["name"]),
        start=starts,
    )
    sources = np.fromiter((source for _, source in flat), object, len(flat))
    return replace(index, meta=meta, inputs=pd.DataFrame({"source": sources}))
