"""The recordings of a long table, whose names may repeat for each person."""

from collections.abc import Iterable, Sequence

import numpy as np

from farshore.modalities.series.clock import LONGEST_FILLED_GAP, restarts


def _breaks(rows: np.ndarray, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For each step between the rows of one name: whether another recording may start, and whether one surely does."""
    resumes = np.diff(rows) > 1
    if times is None:
        return resumes, resumes
    steps, starts_again = np.diff(times[rows]), restarts(times[rows])
    leaps = steps > LONGEST_FILLED_GAP * np.median(steps[steps > 0]) if (steps > 0).any() else resumes
    return starts_again | (resumes & leaps), starts_again & resumes


def separate(groups: Sequence[np.ndarray], times: np.ndarray | None, columns: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Cut the rows of each name where they belong to another recording of that name.

    That is where the name comes back after others and its clock, if it has one, starts again. It is also where the
    clock breaks and a column changes that changes nowhere else, as a person's name does.
    """
    found = [_breaks(rows, times) for rows in groups]
    possible, certain = (np.concatenate([np.zeros(0, bool), *(each[kind] for each in found)]) for kind in (0, 1))
    if not 0 < possible.sum() <= 0.2 * len(possible):  # More are the rows of recordings that take turns.
        return list(groups)
    before, after = np.concatenate([rows[:-1] for rows in groups]), np.concatenate([rows[1:] for rows in groups])
    for cells in columns:
        changes = (cells[before] != cells[after]) & (cells[before] == cells[before])
        if not (changes & ~possible).any():
            certain |= changes
    cuts = np.split(certain, np.cumsum([len(rows) - 1 for rows in groups]))
    return [part for rows, cut in zip(groups, cuts, strict=False) for part in np.split(rows, np.flatnonzero(cut) + 1)]
