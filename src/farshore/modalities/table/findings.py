"""Columns that would make a score misleading or a model weak."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from shlex import quote
from typing import Any

import numpy as np
import pandas as pd

from farshore import targets
from farshore.data.audit import TINY_CLASS
from farshore.data.columns import read_numbers
from farshore.data.index import Index, Problem
from farshore.data.privacy import FEWEST_SAMPLES
from farshore.errors import listing
from farshore.modalities.table.reading import most_categories

_RARE_SHARE = 0.2
_ENOUGH_ROWS = 20
_MOST_ROWS = 200_000
"""Columns are judged on a sample of this size."""


@dataclass(frozen=True)
class _Ranked:
    """A column as the rank of each cell's value. A table may have thousands, so they are judged without pandas."""

    codes: np.ndarray
    """-1 where the cell is missing."""
    ordered: bool
    """Whether the order of its values means something, as it does for numbers and dates."""

    def take(self, rows: np.ndarray) -> "_Ranked":
        return _Ranked(self.codes[rows], self.ordered)


def _gives_class_away(column: _Ranked, labels: np.ndarray) -> bool:
    """Whether the column alone sorts nearly every sample into its class, better than chance would."""
    errors_of_guessing = len(labels) - np.bincount(labels).max()
    if errors_of_guessing < 5:
        return False
    values, codes = np.unique(column.codes, return_inverse=True)
    if len(values) <= len(labels) / 5:
        pairs, counts = np.unique(labels * len(values) + codes, return_counts=True)
        right = np.zeros(len(values), np.int64)
        np.maximum.at(right, pairs % len(values), counts)
        return bool(len(labels) - right.sum() <= 0.02 * errors_of_guessing)
    changes = np.count_nonzero(np.diff(labels[np.lexsort((-labels, codes))]))
    return bool(column.ordered and changes < len(np.unique(labels)) and len(values) > len(labels) / 2)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties get the middle of their run."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[codes]


def _gives_number_away(column: _Ranked, labels: np.ndarray) -> bool:
    """Whether the column's few values, or else its order, leave under a hundredth of the labels' variance."""
    known = column.codes >= 0
    if known.mean() < 0.9 or not np.ptp(labels := labels[known]):
        return False
    _, codes, counts = np.unique(column.codes[known], return_inverse=True, return_counts=True)
    if len(counts) <= len(codes) / 5:
        return bool((labels - (np.bincount(codes, labels) / counts)[codes]).var() < 0.01 * labels.var())
    return column.ordered and bool(np.corrcoef(_ranks(codes), _ranks(labels))[0, 1] ** 2 > 0.99)


def _leak(column: _Ranked, labels: np.ndarray, domains: Mapping[Any, np.ndarray]) -> str | None:
    """Where the column gives the label away. A counter may do so in each domain, though not in all of them together."""
    test = _gives_number_away if labels.dtype.kind == "f" else _gives_class_away
    if len(labels) >= _ENOUGH_ROWS and test(column, labels):
        return ""
    large = {name: rows for name, rows in domains.items() if len(rows) >= _ENOUGH_ROWS and len(domains) > 1}
    found = [name for name, rows in large.items() if test(column.take(rows), labels[rows])]
    convincing = len(found) == len(large) or any(len(large[name]) >= 5 * _ENOUGH_ROWS for name in found)
    return f" in {listing(found)}" if found and convincing else None


def _is_id(name: str, codes: np.ndarray, values: np.ndarray) -> bool:
    """`codes` are the places of the filled cells among the sorted `values`."""
    words = name.casefold().replace("_", " ").replace("-", " ").split()
    called_so = bool({"id", "uuid", "index"} & set(words)) or name.endswith(("Id", "ID"))
    if called_so and len(values) > max(len(codes) / 10, 5):
        return True
    if len(codes) < _ENOUGH_ROWS or len(values) < 0.98 * len(codes):
        return False
    if values.dtype.kind != "f":
        return True
    return bool((values % 1 == 0).all() and ((np.diff(codes) >= 0).all() or np.ptp(values) < 2 * len(codes)))


def _placeholder(values: np.ndarray) -> float | None:
    """A number such as -999 at one end of the sorted `values`, and far from the others."""
    if values.dtype.kind == "f" and len(values) > 10:
        for end, rest in (values[0], values[1:]), (values[-1], values[:-1]):
            if re.fullmatch(r"-?99+(\.9+)?", f"{end:.10g}") and np.abs(rest - end).min() > 2 * np.ptp(rest):
                return float(end)
    return None


def _may_be_days(values: np.ndarray) -> bool:
    """Whether the sorted `values` are whole, and as a spreadsheet's day counts lie between 2000 and 2040."""
    return (
        values.dtype.kind == "f"
        and len(values) > 5
        and 36_526 <= values[0] < values[-1] <= 51_136
        and not (values % 1).any()
    )


def _rare_share(codes: np.ndarray, most: int) -> float:
    counts = np.sort(np.bincount(codes))[::-1][:most]
    return 1 - counts[counts >= FEWEST_SAMPLES].sum() / len(codes) if len(codes) >= _ENOUGH_ROWS else 0


def _by_domain(name: str, codes: np.ndarray, domains: Mapping[Any, np.ndarray]) -> Iterator[Problem]:
    empty, flat = [], []
    for domain, rows in domains.items():
        filled = codes[rows][codes[rows] >= 0]
        if len(filled) < len(rows) / 2:
            empty.append(f"{domain} ({1 - len(filled) / len(rows):.0%})")
        elif len(rows) >= TINY_CLASS and not np.ptp(filled):
            flat.append(domain)
    fix = f"The model cannot rely on it there; --ignore-columns {quote(name)} leaves it out."
    if empty:
        yield Problem(name, f"The column is mostly missing in {listing(empty)}.", fix)
    if flat:
        yield Problem(name, f"The column is constant in {listing(flat)}.", fix)


def suspect_columns(index: Index) -> Iterator[Problem]:
    most = most_categories(index)
    if len(index) > _MOST_ROWS:
        index = index.take(np.sort(np.random.RandomState(0).choice(len(index), _MOST_ROWS, replace=False)))
    labeled, texts = index.has_label, index.meta["label"][index.has_label]
    domains, labeled_domains = (
        meta.groupby("domain", sort=False).indices for meta in (index.meta, index.meta[labeled])
    )
    measured = targets.find(index.target) is targets.find("number")
    labels = read_numbers(texts) if measured else pd.factorize(texts)[0]
    for name, cells in index.inputs.items():
        name, (codes, values) = str(name), pd.factorize(cells, sort=True)
        ignore, kind = f"--ignore-columns {quote(name)}", index.extras.get("formats", {}).get(name, {}).get("kind")
        if (where := _leak(_Ranked(codes[labeled], cells.dtype.kind in "fM"), labels, labeled_domains)) is not None:
            what = f"The column gives the label away{where}: it alone predicts nearly every sample."
            yield Problem(name, what, f"If it is not known at prediction time, use {ignore}.")
        if kind not in ("date", "text") and _is_id(name, codes[codes >= 0], values.to_numpy()):
            what = "The column looks like an ID, which a model can only learn by heart."
            yield Problem(name, what, f"Use --id-column {quote(name)}, --group-column {quote(name)} or {ignore}.")
        elif kind == "category" and (lost := _rare_share(codes[codes >= 0], most)) > _RARE_SHARE:
            what = f"{lost:.0%} of its rows hold categories that are too rare to be told apart."
            yield Problem(name, what, f"Join rare values, or use {ignore}.")
        if _may_be_days(values.to_numpy()):
            what = f"Numbers such as {values[0]:.0f} could be a spreadsheet's dates, and are read as numbers."
            yield Problem(name, what, "If they are dates, put the word `date` into the column's name.")
        if (odd := _placeholder(values.to_numpy())) is not None:
            what = f"The value {odd:.10g} lies far from all others, and is read as a measurement."
            yield Problem(name, what, f"If it stands for a missing one, use --missing {quote(f'{name}={odd:.10g}')}.")
        yield from _by_domain(name, codes, domains)
