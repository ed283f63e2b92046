"""Ranges of the training data that a run may keep."""

import math
from collections.abc import Sequence

import numpy as np

from farshore.data.privacy import FEWEST_SAMPLES


def covering_range(
    lows: Sequence[float] | np.ndarray, highs: Sequence[float] | np.ndarray | None = None
) -> tuple[float, float]:
    """A range that holds each sample's value, or its least and its greatest, but ends on no one sample's own.

    Each end lies two standard deviations beyond the mean of the five outermost samples, which covers all five
    (Samuelson's inequality). The range of fewer samples is rounded outwards, in steps of at least a quarter of it.
    """
    lows, highs = np.sort(lows)[:FEWEST_SAMPLES], np.sort(lows if highs is None else highs)[-FEWEST_SAMPLES:]
    if len(lows) == FEWEST_SAMPLES:
        return float(lows.mean() - 2 * lows.std(ddof=1)), float(highs.mean() + 2 * highs.std(ddof=1))
    step = 2.0 ** math.ceil(math.log2((highs[-1] - lows[0]) / 4 or 1))
    return step * math.floor(lows[0] / step), step * math.ceil(highs[-1] / step)
