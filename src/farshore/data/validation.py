"""The seeded, stratified hold-out and the folds. Both keep copies, groups and neighbours in time together."""

import warnings

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.errors import UsageError

HOLD_OUT = 0.1
"""The share of the labeled samples, unless `validation_fraction` is given."""
_TIME_BLOCKS = 30
_FEW_GROUPS = 500
_FINEST_WEIGHT, _MOST_REPEATED = 0.1, 20_000


def with_time_groups(samples: Index) -> pd.DataFrame:
    """`samples.meta`. In a table with dates and no groups, each domain's blocks of time become its groups."""
    meta, dates = samples.meta, samples.inputs.select_dtypes("datetime")
    if dates.empty or (meta["group"] != "").any():
        return meta
    time = dates.iloc[:, 0].groupby(meta["domain"].to_numpy())
    block = (time.rank(method="min", pct=True) * _TIME_BLOCKS).round().to_numpy()
    usable = ~np.isnan(block) & (time.transform("nunique").to_numpy() >= _TIME_BLOCKS)
    return meta.assign(group=(meta["domain"] + "/" + block.astype(str)).where(usable, ""))


def units(meta: pd.DataFrame) -> np.ndarray:
    """Number the sets of rows that must stay together, in an order that only their content decides."""
    keys = pd.factorize(meta["key"], sort=True)[0]
    grouped = (meta["group"] != "").to_numpy()
    if not grouped.any():
        return keys
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups = pd.factorize(meta["group"][grouped])[0] + keys.max() + 1
    links = coo_array((np.ones(len(groups)), (keys[grouped], groups)), shape=(groups.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][keys]


def _by_share(rows: pd.DataFrame, fraction: float) -> np.ndarray:
    """Hold out the first units of each class in each domain, and at least one of each class."""
    cells = rows.groupby(["unit", "label", "domain"]).size().rename("rows").reset_index()
    cells["size"] = cells.groupby("unit")["rows"].transform("sum")
    largest = cells.sort_values("rows", ascending=False, kind="stable").drop_duplicates("unit").sort_values("unit")
    sizes = largest.groupby(["label", "domain"])["size"]
    held = (sizes.cumsum() - largest["size"] / 2 <= fraction * sizes.transform("sum")).to_numpy(copy=True)
    absent = cells[~cells["label"].isin(cells["label"][held[cells["unit"]]])]
    for _, candidates in absent.groupby("label")["unit"]:
        if not held[candidates].any():
            held[candidates.min()] = True
    return held


def hold_out(meta: pd.DataFrame, fraction: float, seed: int, required: bool = True) -> np.ndarray:
    """Which rows are for validation. Every class keeps a training sample; equal keys or groups stay together."""
    numbers = units(meta)
    rows = pd.DataFrame(
        {
            "unit": np.random.RandomState(seed).permutation(numbers.max() + 1)[numbers],
            "label": pd.factorize(meta["label"], sort=True)[0],
            "domain": pd.factorize(meta["domain"], sort=True)[0],
        }
    )
    pairs = rows[["unit", "label"]].drop_duplicates()
    needed = pairs["unit"][~pairs["label"].duplicated(keep=False)]
    free = ~rows["unit"].isin(needed).to_numpy()
    if not free.any():
        if not required:
            return free
        grouped = (meta["group"] != "").any()
        cause, fix = ("group", ", or drop the grouping") if grouped else ("distinct sample", "")
        raise UsageError(
            f"No sample can be held out for validation: each {cause} is the only one of a class. "
            f"Add labeled samples{fix}."
        )
    rows = rows[free].assign(unit=pd.factorize(rows["unit"][free], sort=True)[0])
    held = _by_share(rows, fraction)
    safe = pairs["label"][pairs["unit"].isin(needed)]
    for _, members in rows[~rows["label"].isin(safe)].groupby("label")["unit"]:
        if held[members].all():
            held[members.max()] = False
    if not held.any():
        held[0] = True
    chosen = np.zeros(len(meta), bool)
    chosen[free] = held[rows["unit"]]
    return chosen


def split_into_folds(groups: np.ndarray, strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each sample's fold, from 0. There are fewer folds than `count` where the groups or the strata are too few."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    few = len(first) <= min(_FEW_GROUPS, len(groups) // 2)
    strata = pd.factorize(strata, sort=True)[0][slice(None) if few else first]
    folds, count = np.zeros(len(strata), int), min(count, len(first))
    if count > 1:
        strata = strata if np.bincount(strata).max() >= count else np.zeros_like(strata)
        splitter = (StratifiedGroupKFold if few else StratifiedKFold)(count, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of classes with fewer samples.
            for number, (_, rows) in enumerate(splitter.split(strata, strata, groups if few else None)):
                folds[rows] = number
    return np.unique(folds if few else folds[groups], return_inverse=True)[1]


def repeated(weights: np.ndarray) -> np.ndarray:
    """Positions in which each sample occurs in proportion to its weight. Folds keep such copies together.

    Small whole weights are met exactly. Others are rounded, to a tenth of the mean weight where samples are few.
    """
    most = max(2 * len(weights), _MOST_REPEATED)
    if (weights % 1).any() or weights.sum() > most:
        weights = weights / weights.sum() * min(len(weights) / _FINEST_WEIGHT, most)
    return np.repeat(np.arange(len(weights)), np.diff(np.rint(weights.cumsum()), prepend=0).astype(int))
