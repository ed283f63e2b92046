"""Columns that would make a score misleading or a model weak."""

from collections.abc import Iterator, Mapping
from shlex import quote
from typing import Any

import numpy as np
import pandas as pd

from farshore import targets
from farshore.data.audit import TINY_CLASS
from farshore.data.columns import read_numbers
from farshore.data.index import Index, Problem
from farshore.errors import listing

MANY_CATEGORIES = 100
_ENOUGH_ROWS = 20
_MOST_ROWS = 200_000
"""Columns are judged on a sample of this size."""


def _gives_class_away(column: pd.Series, labels: np.ndarray) -> bool:
    """Whether the column alone sorts nearly every sample into its class, better than chance would."""
    codes, values = pd.factorize(column, sort=True, use_na_sentinel=False)
    errors_of_guessing = len(labels) - np.bincount(labels).max()
    if errors_of_guessing < 5:
        return False
    if len(values) <= len(labels) / 5:
        right = pd.DataFrame({"value": codes, "label": labels}).value_counts().groupby("value").max().sum()
        return bool(len(labels) - right <= 0.02 * errors_of_guessing)
    changes = np.count_nonzero(np.diff(labels[np.lexsort((-labels, codes))]))
    return bool(column.dtype.kind in "fM" and changes < len(np.unique(labels)) and len(values) > len(labels) / 2)


def _gives_number_away(column: pd.Series, labels: np.ndarray) -> bool:
    """Whether the column's few values, or else its order, leave under a hundredth of the labels' variance."""
    known = column.notna().to_numpy()
    if known.mean() < 0.9 or not np.ptp(labels[known]):
        return False
    column, values = column[known], pd.Series(labels[known], column.index[known])
    if column.nunique() <= len(column) / 5:
        return bool((values - values.groupby(column).transform("mean")).var() < 0.01 * values.var())
    return column.dtype.kind in "fM" and bool(column.rank().corr(values.rank()) ** 2 > 0.99)


def _leak(column: pd.Series, labels: np.ndarray, domains: Mapping[Any, np.ndarray]) -> str | None:
    """Where the column gives the label away. A counter may do so in each domain, though not in all of them together."""
    test = _gives_number_away if labels.dtype.kind == "f" else _gives_class_away
    if len(labels) >= _ENOUGH_ROWS and test(column, labels):
        return ""
    large = {name: rows for name, rows in domains.items() if len(rows) >= _ENOUGH_ROWS and len(domains) > 1}
    found = [name for name, rows in large.items() if test(column.iloc[rows], labels[rows])]
    convincing = len(found) == len(large) or any(len(large[name]) >= 5 * _ENOUGH_ROWS for name in found)
    return f" in {listing(found)}" if found and convincing else None


def _is_id(name: str, known: pd.Series) -> bool:
    distinct = known.nunique()
    words = name.casefold().replace("_", " ").replace("-", " ").split()
    called_so = bool({"id", "uuid", "index"} & set(words)) or name.endswith(("Id", "ID"))
    if called_so and distinct > max(len(known) / 10, 5):
        return True
    if len(known) < _ENOUGH_ROWS or distinct < 0.98 * len(known):
        return False
    if known.dtype.kind != "f":
        return True
    return bool((known % 1 == 0).all()) and (known.is_monotonic_increasing or np.ptp(known) < 2 * len(known))


def _by_domain(name: str, column: pd.Series, domains: pd.Series) -> Iterator[Problem]:
    groups = column.groupby(domains, sort=False)
    sizes, filled, distinct = groups.size(), groups.count(), groups.nunique()
    fix = f"The model cannot rely on it there; --ignore-columns {quote(name)} leaves it out."
    if len(empty := sizes.index[filled < sizes / 2]):
        shares = listing(f"{domain} ({1 - filled[domain] / sizes[domain]:.0%})" for domain in empty)
        yield Problem(name, f"The column is mostly missing in {shares}.", fix)
    if len(flat := sizes.index[(distinct == 1) & (filled >= sizes / 2) & (sizes >= TINY_CLASS)]):
        yield Problem(name, f"The column is constant in {listing(flat)}.", fix)


def suspect_columns(index: Index) -> Iterator[Problem]:
    if len(index) > _MOST_ROWS:
        index = index.take(np.sort(np.random.RandomState(0).choice(len(index), _MOST_ROWS, replace=False)))
    features, labeled = index.inputs.reset_index(drop=True), index.has_label
    domains = index.meta["domain"].astype("category").reset_index(drop=True)
    texts, by_domain = (
        index.meta["label"][labeled],
        domains[labeled].to_frame().groupby("domain", observed=True).indices,
    )
    measured = targets.find(index.target) is targets.find("number")
    labels = read_numbers(texts) if measured else pd.factorize(texts)[0]
    for name, column in features.items():
        name, known = str(name), column.dropna()
        ignore, kind = f"--ignore-columns {quote(name)}", index.extras.get("formats", {}).get(name, {}).get("kind")
        if (where := _leak(column[labeled], labels, by_domain)) is not None:
            what = f"The column gives the label away{where}: it alone predicts nearly every sample."
            yield Problem(name, what, f"If it is not known at prediction time, use {ignore}.")
        if kind not in ("date", "text") and _is_id(name, known):
            what = "The column looks like an ID, which a model can only learn by heart."
            yield Problem(name, what, f"Use --id-column {quote(name)}, --group-column {quote(name)} or {ignore}.")
        elif kind == "category" and (count := known.nunique()) > MANY_CATEGORIES:
            what = f"The column has {count:,} categories; only the commonest are told apart."
            yield Problem(name, what, f"Join rare values, or use {ignore}.")
        yield from _by_domain(name, column, domains)
