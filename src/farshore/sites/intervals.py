"""95% intervals for a site's mean error, from the labels of a random part of it."""

import math

import numpy as np
from scipy import stats

_TAIL = 0.025
_FEWEST_TO_REGRESS = 15


def mean_error(
    errors: np.ndarray, guesses: np.ndarray, site_guess: float, total: int, is_share: bool
) -> tuple[float, float, float]:
    """The estimate, and the ends of its interval.

    `guesses` are label-free guesses of the `errors`, and `site_guess` is their mean over the site's `total` samples.
    As far as they explain the errors, they correct the estimate and narrow the interval: prediction-powered inference
    with a tuned weight (Angelopoulos et al., 2023).
    """
    count, mean, explained = len(errors), float(errors.mean()), 0.0
    if count >= total:
        return mean, mean, mean
    if count >= _FEWEST_TO_REGRESS and np.ptp(errors) > 0 and np.ptp(guesses) > 1e-9:
        correlation = max(float(np.corrcoef(errors, guesses)[0, 1]), 0.0)
        explained = min(max(1 - (1 - correlation**2) * (count - 1) / (count - 4), 0.0), 0.5)  # Less what chance does.
        if explained:
            slope = explained / correlation * errors.std() / guesses.std()
            mean = float(np.clip(mean + slope * (site_guess - guesses.mean()), mean / 2, (mean + errors.max()) / 2))
    worth = count / (1 - explained) / (1 - (count - 1) / (total - 1))
    if is_share:  # Clopper and Pearson's, for the number of labels that these are worth (Korn and Graubard, 1998).
        wrong = mean * worth
        low = stats.beta.ppf(_TAIL, wrong, worth - wrong + 1) if mean > 0 else 0.0
        return mean, float(low), float(stats.beta.ppf(1 - _TAIL, wrong + 1, worth - wrong)) if mean < 1 else 1.0
    # Errors are skewed, so their mean follows a gamma law. A small sample tends to miss the largest, so its spread is
    # raised, and is taken to be no less than that of normal errors.
    variation = max(float(errors.std()) / mean if mean else 0.0, 0.75) * (1 + 8 / count)
    shape = max(worth / variation**2, 0.5)
    low, high = mean * shape / stats.gamma.ppf([1 - _TAIL, _TAIL], shape)
    return mean, float(low), float(high)


def labels_needed(deviation: float, gap: float) -> int:
    """To tell a mean from a limit that lies `gap` away, where one sample's error has this standard deviation."""
    return int(np.clip(10 * math.ceil((1.96 * deviation / gap) ** 2 / 10), 20, 200))
