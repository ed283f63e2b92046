"""The seeded, stratified validation split."""

import numpy as np
import pandas as pd

from farshore.errors import UsageError


def _units(meta: pd.DataFrame) -> np.ndarray:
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
    units = cells.sort_values("rows", ascending=False, kind="stable").drop_duplicates("unit").sort_values("unit")
    sizes = units.groupby(["label", "domain"])["size"]
    held = (sizes.cumsum() - units["size"] / 2 <= fraction * sizes.transform("sum")).to_numpy(copy=True)
    absent = cells[~cells["label"].isin(cells["label"][held[cells["unit"]]])]
    for _, candidates in absent.groupby("label")["unit"]:
        if not held[candidates].any():
            held[candidates.min()] = True
    return held


def hold_out(meta: pd.DataFrame, fraction: float, seed: int, required: bool = True) -> np.ndarray:
    """Which rows are for validation. Every class keeps a training sample; equal keys or groups stay together."""
    units = _units(meta)
    rows = pd.DataFrame(
        {
            "unit": np.random.RandomState(seed).permutation(units.max() + 1)[units],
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
