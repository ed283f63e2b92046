"""Order statistics of held-out scores: a threshold for a recall, and a bound for a coverage."""

import math
from collections.abc import Sequence

import numpy as np

RISK = 0.05
"""The chance that a threshold misses its recall."""
_LEVELS = 999
"""Scores are kept for each tenth of a percent of coverage."""
_ROUNDING = 1e-4
"""A threshold is lowered by this share, so that a probability that ties with it passes on any runtime."""


def labels_for_recall(recall: float, risk: float = RISK) -> int:
    """The fewest samples of a class that can show this recall: all of them must be found."""
    return math.ceil(math.log(risk) / math.log(recall))


def recall_threshold(scores: np.ndarray, groups: np.ndarray, recall: float, risk: float) -> tuple[float | None, int]:
    """The highest threshold that a share `recall` of such scores reach, but for `risk`; and the samples that it takes.

    The k-th lowest of n scores is too high only if fewer than k lie below the true quantile, which has a binomial
    chance (Wilks, 1941). Where misses cluster in `groups`, n is divided by their design effect (Kish, 1965).
    """
    from scipy.stats import binom

    effect = _design_effect(scores <= np.quantile(scores, 1 - recall), groups) if len(scores) else 1.0
    count, needed = int(len(scores) / effect), math.ceil(labels_for_recall(recall, risk) * effect)
    if not (rank := int((binom.cdf(np.arange(count), count, 1 - recall) <= risk).sum())):
        return None, needed
    return float(np.sort(scores)[int((rank - 1) * effect)]) * (1 - _ROUNDING), needed


def _design_effect(missed: np.ndarray, groups: np.ndarray) -> float:
    """The variance of the share of misses when whole groups are drawn, over that when samples are. At least 1."""
    deviations, numbers = missed - missed.mean(), np.unique(groups, return_inverse=True)[1]
    if (count := numbers.max() + 1) in (1, len(groups)) or not deviations.any():
        return 1.0
    between = np.square(np.bincount(numbers, deviations)).sum() * count / (count - 1)
    return max(float(between / np.square(deviations).sum()), 1.0)


def conformal_scores(scores: np.ndarray) -> list[float]:
    """Sorted, and thinned such that `conformal_bound` gives what it would for all, at each tenth of a percent."""
    ranks = np.arange(1, len(scores) + 1)
    if len(scores) > _LEVELS:
        ranks = -(-(len(scores) + 1) * ranks[:_LEVELS] // (_LEVELS + 1))
    return np.sort(scores)[ranks - 1].tolist()


def conformal_bound(scores: Sequence[float], level: float) -> float | None:
    """What a further score stays within with a chance of `level` (Lei et al., 2018). None if they are too few."""
    rank = math.ceil(round((len(scores) + 1) * level, 6))
    return scores[max(rank, 1) - 1] if rank <= len(scores) else None


def labels_for_coverage(level: float) -> int:
    return math.ceil(round(level / (1 - level), 6))
