"""The examples import `answer` from here. Export puts the source of the run's target's own in place of that import."""

import numpy as np

from farshore import targets


def answer(output: np.ndarray, metadata: dict) -> dict:
    return targets.find(metadata["target_type"]).answer(output, metadata)
