"""What a table's model loses without each column: permutation importance (Breiman, 2001)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.predictors import Predictor

_MOST_COLUMNS = 300
_ROWS, _SLOW_ROWS, _CELLS = 20_000, 2000, 3_000_000
"""The rows of all shuffled copies together; the same for a pretrained backbone; and their cells."""
_FEWEST_ROWS, _MOST_ROWS = 40, 1000


def column_importance(model: Predictor, samples: Index) -> dict[str, float] | None:
    """By column, the largest first: the score that labeled `samples` lose when its cells are shuffled among them."""
    columns = list(samples.inputs.columns)
    if len(columns) > _MOST_COLUMNS:
        return None
    total = min(_SLOW_ROWS if model.uses_cache else _ROWS, _CELLS // len(columns))
    size, generator = int(np.clip(total // len(columns), _FEWEST_ROWS, _MOST_ROWS)), np.random.default_rng(0)
    rows, donors = np.resize(generator.permutation(len(samples)), size), generator.integers(len(samples), size=size)
    copies = samples.take(np.tile(rows, len(columns) + 1))
    cells = {}
    for number, column in enumerate(columns, 1):
        sources = np.tile(rows, (len(columns) + 1, 1))
        sources[number] = donors
        cells[column] = samples.inputs[column].array[sources.ravel()]
    copies = replace(copies.without_keys(), inputs=pd.DataFrame(cells))
    targets = model.target.encode(samples.meta["label"].iloc[rows])
    whole, *shuffled = (
        model.target.score(each, targets) for each in model.read(copies, "Shuffling").matrix.split(size)
    )
    lost = {
        str(name): model.target.metric.sign * (whole - score) for name, score in zip(columns, shuffled, strict=True)
    }
    return dict(sorted(lost.items(), key=lambda item: -item[1]))
