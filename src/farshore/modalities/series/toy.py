"""Slow, middling and fast oscillations of a three-axis sensor, in recordings of several lengths."""

from pathlib import Path

import numpy as np

from farshore.modalities.toy import Toy, samples


def write_data(folder: Path) -> Path:
    for sample in samples():
        time = np.arange(24 + sample.number % 5) / 50
        waves = np.sin(2 * np.pi * (3 + 7 * sample.label) * time[:, None] + sample.generator.uniform(0, 6, 3))
        values = (1 + 0.1 * sample.shift) * waves + sample.generator.normal((0, 0, 2), 0.1, waves.shape)
        rows = np.column_stack([time, values])
        np.savetxt(sample.path(folder, ".csv"), rows, "%.3f", ",", header="time,x,y,z", comments="")
    return folder


TOY = Toy(write_data)
