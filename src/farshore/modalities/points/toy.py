"""Balls, discs and rods."""

from pathlib import Path

import numpy as np

from farshore.modalities.toy import Toy, samples

_SHAPES = ((1, 1, 1), (1, 1, 0.1), (0.1, 0.1, 1))


def write_data(folder: Path) -> Path:
    for sample in samples():
        cloud = sample.generator.normal(size=(20 + 3 * sample.shift, 3)) * _SHAPES[sample.label]
        np.save(sample.path(folder, ".npy"), cloud)
    return folder


TOY = Toy(write_data, {"points.count": 16})
