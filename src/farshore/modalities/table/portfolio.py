"""The models that `auto` tries on tables, and what it judges them by."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.modalities.portfolio import Candidate, Shift

CANDIDATES: tuple[Candidate, ...] = (
    Candidate("linear", {"method": "linear"}),
    Candidate("linear-log", {"method": "linear", "table.scaling": "log", "linear.shrinkage": 0.05}),
    Candidate("extra-trees", {"method": "trees", "trees.kind": "extra"}, cost=2),
    Candidate("boosted-trees", {"method": "trees", "trees.kind": "boosted"}, cost=2, prior=4),
    Candidate("mlp", {"method": "erm", "backbone": "mlp"}, cost=6, costly=True),
    Candidate("linear-quantile", {"method": "linear", "table.scaling": "quantile"}, "thorough"),
    Candidate("mlp-mad", {"method": "mad", "backbone": "mlp", "mad.heads": 1}, "thorough", cost=6, costly=True),
)
_FEW_VALUES = 12
_SITES = 8
"""The shifted rows come from this many made-up places, each with gains or offsets of its own."""


def _measurements(index: Index) -> pd.DataFrame:
    """The numeric columns, but for flags and codes, which no instrument changes."""
    numbers = index.inputs.select_dtypes("float")
    return numbers.loc[:, numbers.nunique() > min(_FEW_VALUES, len(index) // 2)]


def _shift(change: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Shift:
    """`change` takes the values and a standard normal draw for each. Columns that move together drift together."""

    def shift(index: Index, generator: np.random.Generator) -> Index:
        if (columns := _measurements(index)).empty:
            return index
        values = columns.to_numpy()
        scaled = np.nan_to_num((values - np.nanmean(values, 0)) / np.nanstd(values, 0)) / len(values) ** 0.5
        draws = generator.normal(size=(_SITES, len(values))) @ scaled
        changed = change(values, draws[np.arange(len(values)) % _SITES])
        return index.with_inputs(dict(zip(columns, changed.T, strict=True)))

    return shift


SHIFTS: dict[str, Shift] = {
    "gain": _shift(lambda values, draws: values * np.exp(draws * np.minimum(0.3, _relative_spread(values)))),
    "offset": _shift(lambda values, draws: values + 0.5 * draws * np.nanstd(values, 0)),
}


def _relative_spread(values: np.ndarray) -> np.ndarray:
    return np.nanstd(values, 0) / np.nanmean(np.abs(values), 0)


def parts(train: Index, strata: np.ndarray) -> list[np.ndarray]:
    """In each stratum, both ends of the main axis of the measurements, and the latest rows if there are dates."""
    values, axes = _measurements(train).rank(pct=True).fillna(0.5).to_numpy(), []
    if values.size:
        values = values - pd.DataFrame(values).groupby(strata).transform("mean").to_numpy()
        some = values[:: len(values) // 1000 + 1]
        _, spreads, directions = np.linalg.svd(some, full_matrices=False)
        # Unrelated columns stay below this bound (Marchenko and Pastur). Their main axis is no drift: cutting each
        # class along it only teaches a wrong rule.
        if spreads[0] ** 2 > (1 + (some.shape[1] / len(some)) ** 0.5) ** 2 * (spreads**2).sum() / some.shape[1]:
            axes += [main := values @ directions[0], -main]
    axes += [each.to_numpy() for _, each in list(train.inputs.select_dtypes("datetime").items())[:1]]
    return [(pd.Series(axis).groupby(strata).rank(pct=True) > 0.7).to_numpy() for axis in axes]
