"""An approximate interval from a few labels, for the metrics that are no mean of bounded values."""

from collections.abc import Sequence

import numpy as np

from farshore.targets.base import Target
from farshore.targets.scores import Scores

FEWEST_LABELS = 20
"""With fewer, an interval is left open towards the worst score."""
_TAIL = 0.005
"""Far below 5%, since users look again and again."""
_RESAMPLES, _BLOCKS = 400, 100


def approximate_interval(
    target: Target, scores: Sequence[Scores], labeled: int, samples: int, doubtful: int
) -> tuple[float, float, float]:
    """The score and the ends of its bootstrap interval, from the `scores` of each of the `labeled` among the `samples`.

    The interval is widened for samples that may be at their worst or best: the `doubtful`, which were skipped or cannot
    be scored, and a kind so rare that no label shows it, which a bootstrap cannot know.
    """
    blocks = [target.scores().merge(scores[start::_BLOCKS]) for start in range(min(labeled, _BLOCKS))]
    metric, score = target.metric, target.scores().merge(blocks).score()
    picks = np.random.default_rng(0).integers(len(blocks), size=(_RESAMPLES, len(blocks)))
    resampled = [target.scores().merge([blocks[each] for each in pick]).score() for pick in picks]
    left = 1 - labeled / samples
    low, high = score + (np.quantile(resampled, [_TAIL, 1 - _TAIL]) - score) * left**0.5
    unseen = min(1 - _TAIL ** (1 / labeled), left)
    # A metric without bounds is taken to vary by its own size, or by 1.
    reach = 1.0 if metric.is_share else max(abs(score), 1.0)
    worst, best = (0.0, 1.0) if metric.is_share else (score - reach, score + reach)
    share = doubtful / (labeled + doubtful)
    low = min(low, score + unseen * (worst - score)) * (1 - share) + share * worst
    high = max(high, score + unseen * (best - score)) * (1 - share) + share * best
    if labeled < min(FEWEST_LABELS, samples):
        low, high = (min(low, worst), high) if metric.higher_is_better else (low, max(high, best))
    return score, float(min(low, score)), float(max(high, score))
