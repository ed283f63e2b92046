"""Lower confidence sequences by betting (Waudby-Smith and Ramdas, 2024), for samples drawn without replacement.

For each candidate mean m, a gambler stakes a share of a capital of 1 on every next value being above m. Where the true
mean is at most m the game is no better than fair, so by Ville's inequality the capital ever reaches 1 / RISK with a
chance of at most RISK. A candidate whose capital has got there is ruled out for good.

With groups, each has its own gambler and its own candidate, and the capitals are multiplied. The bound is then the
lowest average of candidates whose product is not ruled out.

`sites/page/betting.js` repeats this for the labelling page, and a test keeps the two equal.
"""

from dataclasses import dataclass

import numpy as np

RISK = 0.05
LARGEST_STAKE = 0.9
"""The share of the capital that the worst value would cost."""
STEPS = 1000
_CANDIDATES = np.sin(np.linspace(0, np.pi / 2, STEPS + 1)) ** 2
"""Closest near 0 and 1, where small errors lie. A true mean is tested at the candidate above it."""
MULTIPLIERS = np.geomspace(1e-4, 1, 40)

Bets = tuple[tuple[float, float], ...]
"""How the capital is split. Each part is a gap and a share: it bets what is best if the mean is that far above m."""


@dataclass(frozen=True)
class Draws:
    """Values in the order of their drawing. Over the population, each group's values average between 0 and 1."""

    values: np.ndarray
    groups: np.ndarray
    """Numbers below `group_count`. A value in group -1 counts in every group."""
    group_count: int
    weights: np.ndarray
    """At least 1. Each draw picked among the remaining samples in proportion to these."""
    total_weight: float
    """Of the population."""
    floor: float = 0.0
    """No value in the population is lower."""


def lower_bounds(draws: Draws, bets: Bets, only: int | None = None) -> np.ndarray:
    """After each draw, a bound below the average of the groups' means, or below the mean of `only` one group.

    With a chance of 1 - RISK, all of them are right.
    """
    means, (gaps, shares) = _CANDIDATES[1:], np.transpose(bets)[:, :, None]
    stakes = np.minimum(gaps / np.maximum(means * (1 - means), 1e-12), LARGEST_STAKE / (means - draws.floor))
    groups = np.arange(draws.group_count) if only is None else np.array([only])
    member = (draws.groups[:, None] == groups) | (draws.groups[:, None] < 0)
    # Values above m that were drawn leave a remainder below m. The gambler is paid that handicap back at each draw.
    remaining = draws.total_weight - np.cumsum(draws.weights) + draws.weights
    sums, counts = (
        np.cumsum((np.cumsum(each, 0) - each) / remaining[:, None], 0)[:, :, None, None]
        for each in (member * draws.values[:, None], member * 1.0)
    )
    log_capital, bounds = np.tile(np.log(shares), (len(groups), 1, STEPS)), np.zeros(len(member))
    first = 0  # The candidates before it are ruled out.
    for turn in np.flatnonzero(member.any(1)):
        excess = (draws.values[turn] - means[first:]) / draws.weights[turn]
        log_capital[member[turn], :, first:] += np.log1p(stakes[:, first:] * excess)
        if (turn + 1) % len(groups) and turn + 1 < len(bounds):  # Many groups make a look costly.
            continue
        parts = log_capital[..., first:] + stakes[:, first:] * (sums[turn] - counts[turn] * means[first:])
        capital = np.exp(parts.clip(-300, 300)).sum(1)
        if len(groups) == 1:
            first += int(np.argmax(capital[0] < 1 / RISK))
        bounds[turn] = _CANDIDATES[first] if len(groups) == 1 else _lowest_average(np.log(capital))
    return np.maximum.accumulate(bounds)


def _lowest_average(log_capital: np.ndarray) -> float:
    """From (groups, candidates), by the Lagrangian dual, which never exceeds the true minimum."""
    sums = (_CANDIDATES[:-1] + MULTIPLIERS[:, None, None] * log_capital).min(2).sum(1) + MULTIPLIERS * np.log(RISK)
    return float(np.clip(sums.max() / len(log_capital), 0, 1))


def draws_needed(mean: float, variance: float, candidate: float, groups: int = 1) -> float:
    """About how many draws rule out a candidate below the true mean, in an endless population."""
    gap = mean - candidate
    if gap <= 0:
        return np.inf
    stake = min(gap / (variance + gap**2), LARGEST_STAKE / max(candidate, 1e-12))
    return (groups - 0.5 - np.log(RISK)) / (stake * gap - stake**2 * (variance + gap**2) / 2)
