"""Three numbers that tell the class, and a category that does not."""

from pathlib import Path

import numpy as np
import pandas as pd

from farshore.modalities.toy import Toy, samples


def write_data(folder: Path) -> Path:
    rows = []
    for sample in samples():
        values = sample.generator.normal(0.2 * sample.shift, 0.6, 3) + 2 * np.eye(3)[sample.label]
        rows.append((sample.domain, sample.class_name, *values, "pq"[sample.generator.integers(2)]))
    pd.DataFrame(rows, columns=["domain", "label", *"xyz", "kind"]).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


TOY = Toy(write_data)
