"""What preprocessing may store of its training data: nothing that rests on fewer than five samples."""

from functools import lru_cache
from hashlib import blake2b

import numpy as np

FEWEST_SAMPLES = 5
NO_COLLISIONS = 2**64
"""So many buckets that two names never share one."""


def pooled(values: np.ndarray) -> np.ndarray:
    """The values in order, each replaced by the mean of its group of at least five neighbours (microaggregation).

    No quantile of them is one sample's value. Fewer than five values give none.
    """
    values, groups = np.sort(values), len(values) // FEWEST_SAMPLES
    if not groups:
        return values[:0]
    edges = np.arange(groups + 1) * len(values) // groups
    sizes = np.diff(edges)
    means = np.add.reduceat(values / np.repeat(sizes, sizes), edges[:-1])
    return np.repeat(means.clip(values[edges[:-1]], values[edges[1:] - 1]), sizes)  # Equal values stay exact.


@lru_cache(2**16)
def hashed(name: str, buckets: int) -> str:
    """What is stored in place of a rare word or category."""
    return f"§{int.from_bytes(blake2b(name.encode(errors='replace'), digest_size=8).digest()) % buckets}"
