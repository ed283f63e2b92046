"""Columns that would make a score misleading or a model weak."""

from collections.abc import Iterator
from shlex import quote

import numpy as np
import pandas as pd

from farshore.data.audit import TINY_CLASS
from farshore.data.index import Index, Problem
from farshore.errors import listing

MANY_CATEGORIES = 100
_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{4}"
_ENOUGH_ROWS = 20
_MOST_ROWS = 200_000
"""Columns are judged on a sample of this size."""


def _gives_away(column: pd.Series, labels: np.ndarray) -> bool:
    """Whether the column alone sorts nearly every sample into its class, better than chance would."""
    codes, values = pd.factorize(column, sort=True, use_na_sentinel=False)
    errors_of_guessing = len(labels) - np.bincount(labels).max()
    if errors_of_guessing < 5:
        return False
    if len(values) <= len(labels) / 5:
        right = pd.DataFrame({"value": codes, "label": labels}).value_counts().groupby("value").max().sum()
        return bool(len(labels) - right <= 0.02 * errors_of_guessing)
    changes = np.count_nonzero(np.diff(labels[np.lexsort((-labels, codes))]))
    return bool(column.dtype.kind == "f" and changes < len(np.unique(labels)) and len(values) > len(labels) / 2)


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
    labels = pd.factorize(index.meta["label"][labeled])[0]
    for name, column in features.items():
        name, known = str(name), column.dropna()
        ignore = f"--ignore-columns {quote(name)}"
        wordy = column.dtype.kind != "f" and known.iloc[:1000].str.count(" ").mean() >= 4
        if wordy and known.nunique() > len(known) / 2:
            yield Problem(name, "The column is free text.", f"Use --text-column {quote(name)}, or {ignore}.")
        elif column.dtype.kind != "f" and len(known) and known.iloc[:1000].str.match(_DATE).all():
            what = "The column holds dates, which are read as categories; new dates tell the model nothing."
            yield Problem(name, what, f"Turn them into numbers, such as an age in days, or use {ignore}.")
        elif _is_id(name, known):
            what = "The column looks like an ID, which a model can only learn by heart."
            yield Problem(name, what, f"Use --id-column {quote(name)}, --group-column {quote(name)} or {ignore}.")
        elif len(labels) >= _ENOUGH_ROWS and _gives_away(column[labeled], labels):
            what = "The column gives the label away: it alone predicts nearly every sample."
            yield Problem(name, what, f"If it is not known at prediction time, use {ignore}.")
        elif column.dtype.kind != "f" and (count := known.nunique()) > MANY_CATEGORIES:
            what = f"The column has {count:,} categories; only the commonest are told apart."
            yield Problem(name, what, f"Join rare values, or use {ignore}.")
        yield from _by_domain(name, column, domains)
