"""Which columns of a site's table have changed, and what that does to the answers.

A change matters as far as the answers depend on its column. The model itself is asked: it answers for the site's rows
again, with usual values in that column.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import stats

from farshore.data.dates import DTYPE as DATE_TYPE
from farshore.data.index import Index, random_rows
from farshore.predictors import Predictor
from farshore.sites.columns import (
    Description,
    HasColumns,
    describe,
    middles,
    quantiles_at,
    read_columns,
    standard_ranks,
)
from farshore.sites.observations import observe
from farshore.sites.scale import Scale

Cells = Mapping[str, np.ndarray]
Kind = Literal["empty", "new categories", "units", "offset", "spread", "unrelated", "narrowed", "other dates"]
HARMLESS = 0.05
"""A smaller growth of the error raises no warning."""
_MOVE, _STRETCH, _SHARE = 1.25, 2.0, 0.25
"""What counts as a change: in standard deviations, as a factor on them, and as a share of the rows. Another mix of the
known classes seldom does as much."""
_LEAST_CORRELATION, _CORRELATION_LEFT = 0.3, 0.5
_NARROWED, _WITHIN_RANGE = 0.7, 0.9
_MOST_TRIED, _TRIED_ROWS = 12, 250


@dataclass(frozen=True)
class Change:
    column: Any
    kind: Kind
    size: float
    """1 for the smallest change that counts."""
    usual: Description
    found: Description
    values: np.ndarray = field(repr=False)
    """At the site, as `read_columns` gives them."""
    figures: tuple[float, float] = (0.0, 0.0)
    """In training and at the site: the share of unknown categories, or the correlation with `partner`."""
    partner: str = ""
    whole: bool = True
    """Whether all rows changed alike. Where only some did, they may be of another kind."""
    growth: float = 0.0
    """Of the error, by this change alone; see `Scale.growth`. Only the largest changes are tried."""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def matters(self) -> bool:
        return self.growth >= HARMLESS

    @property
    def is_fault(self) -> bool:
        """A site may truly have other values, and other correlations."""
        return self.kind in ("empty", "new categories", "units") and self.column.kind != "text"

    @property
    def is_ordinary(self) -> bool:
        """Time passes, and a week holds only a part of a year's values."""
        return self.kind in ("narrowed", "other dates")


@dataclass(frozen=True)
class TableChanges:
    changes: Sequence[Change] = ()
    """The most costly first."""
    growth: float = 0.0
    """Of the error, by all changes but the ordinary ones together; see `Scale.growth`."""
    harmless_undone: Index | None = None
    """The table without the changes that leave the answers as they are, if it has any."""


def table_changes(model: Predictor, usual: Mapping[str, Description], index: Index, scale: Scale) -> TableChanges:
    modality = model.modality
    if not isinstance(modality, HasColumns) or not (changes := find_changes(modality, usual, index)):
        return TableChanges()
    cells = modality.cells(index)
    headers = {name: str(each.name) for name, each in cells.items()}
    as_found = {each.name: _as_cells(each, cells[each.name]) for each in changes}
    undone = {each.name: _usual_cells(each, as_found[each.name]) for each in changes}
    rows, target = random_rows(len(index), _TRIED_ROWS), model.target

    def growths(pairs: Sequence[tuple[Cells, Cells]]) -> list[float]:
        """The model answers for a copy of some rows under each version of the changed columns, all in one pass."""
        versions = [version for pair in pairs for version in pair]
        columns = {headers[name]: np.concatenate([each[name][rows] for each in versions]) for name in as_found}
        copies = index.take(np.tile(rows, len(versions))).with_inputs(columns)
        answers = observe(model, copies, "Trying the columns").answers.split(len(rows))
        changed = (target.errors(a, target.decisions(b)) for a, b in zip(answers[::2], answers[1::2], strict=True))
        return [scale.growth(float(each.mean())) for each in changed]

    tried, shuffled = changes[:_MOST_TRIED], np.random.default_rng(0).permutation(len(index))
    unusual = {each.name: undone[each.name] for each in changes if not each.is_ordinary}
    # Each is tried with the others undone: once the deciding column is lost, any column can tip an answer.
    pairs = [(undone | {c.name: as_found[c.name]}, undone | {c.name: undone[c.name][shuffled]}) for c in tried]
    together, *alone = growths([(as_found, as_found | unusual), *pairs])
    # Nothing can stand in for text that is all gone, so it is taken to matter.
    alone = [1.0 if pd.isna(undone[each.name]).all() else growth for each, growth in zip(tried, alone, strict=True)]
    tried = [replace(each, growth=growth) for each, growth in zip(tried, alone, strict=True)]
    found = TableChanges(sorted(tried, key=lambda each: -each.growth) + changes[_MOST_TRIED:], together)
    harmless = {each.name: undone[each.name] for each in found.changes if each.whole and not each.matters}
    if not harmless or growths([(undone | {name: as_found[name] for name in harmless}, undone)])[0] >= HARMLESS:
        return found
    return replace(found, harmless_undone=index.with_inputs({headers[name]: each for name, each in harmless.items()}))


def find_changes(modality: HasColumns, usual: Mapping[str, Description], index: Index) -> list[Change]:
    """One for each column that has any, the largest first."""
    values, changes = read_columns(modality, index), {}
    described = [
        Change(each, "empty", 0.0, usual[each.name], describe(each, values[each.name]), values[each.name])
        for each in modality.columns
        if each.name in usual
    ]
    for plain in described:
        if found := next((each for each in _changed_values(plain) if each.size >= 1), None):
            changes[plain.name] = found
    steady = {name: each for name, each in values.items() if name not in changes}
    unrelated = (_unrelated(plain, steady) for plain in described if plain.name in steady and "count" in plain.found)
    return sorted([*changes.values(), *(each for each in unrelated if each.size >= 1)], key=lambda each: -each.size)


def _changed_values(plain: Change) -> Iterator[Change]:
    """The plainest explanation first."""
    usual, found = plain.usual, plain.found
    yield replace(plain, size=(found["empty"] - usual["empty"]) / _SHARE)
    if "shares" in usual and "shares" in found:
        then, now = usual["shares"][-1], sum(found["shares"][len(usual["shares"]) - 1 :])
        yield replace(plain, kind="new categories", size=(now - then) / _SHARE, figures=(then, now))
    if "quantiles" in usual and "quantiles" in found:
        moved = _moved(plain)
        yield replace(moved, kind="other dates", whole=True) if plain.column.kind == "date" else moved


def _moved(plain: Change) -> Change:
    old, new = (quantiles_at(each["quantiles"], middles()) for each in (plain.usual, plain.found))
    if not np.ptp(old):
        return plain
    chance = (1 / plain.usual["count"] + 1 / plain.found["count"]) ** 0.5
    move, factor = abs(new.mean() - old.mean()) / old.std() / max(_MOVE, 4 * chance), new.std() / old.std()
    if len(np.unique(old)) > 0.75 * len(old):  # A few far values change the deviation, and not the middle 80%.
        stretch = min(abs(np.log(max(each, 0.01))) for each in (factor, np.ptp(new[2:-2]) / np.ptp(old[2:-2])))
    else:  # In a column that is often one value, such as a flag, only a much larger spread says anything.
        stretch = np.log(max(factor / _STRETCH, 1))
    varies = np.ptp(new) > 1e-9 * abs(new[0])
    same_shape = varies and np.abs(stats.zscore(new) - stats.zscore(old)).mean() < 0.04 + 1.5 * chance
    in_proportion = abs(new.mean() - factor * old.mean()) < new.std() / 2 + 3 * chance * abs(new.mean())
    size = float(max(move, stretch / max(np.log(_STRETCH), 4 * chance)))
    if same_shape and in_proportion and abs(factor - 1) > 1 - _NARROWED:
        return replace(plain, kind="units", size=size)
    if varies and factor < _NARROWED and np.mean((old[0] <= new) & (new <= old[-1])) >= _WITHIN_RANGE:
        return replace(plain, kind="narrowed", size=size)
    whole = same_shape or not varies or new[0] > old[-1] or new[-1] < old[0]
    return replace(plain, kind="offset" if move >= 1 else "spread", size=size, whole=bool(whole))


def _unrelated(plain: Change, values: Mapping[str, np.ndarray]) -> Change:
    """Noise, or cells in the wrong rows, can match a column's values, but not how it goes with other columns."""
    partners = {
        name: usual
        for name, usual in plain.usual.get("partners", {}).items()
        if name in values and abs(usual) > max(4 / plain.usual["count"] ** 0.5, _LEAST_CORRELATION)
        if np.isnan(values[name]).mean() < 0.5
    }
    if not partners:
        return plain
    old = np.array(list(partners.values()))
    new = np.stack([standard_ranks(values[name]) for name in partners]) @ standard_ranks(plain.values)
    left = old @ new / (old @ old)
    # The partners go together too, so they tell no more than the closest does alone.
    chance = (1 - old[0] ** 2) / abs(old[0]) * (1 / plain.usual["count"] + 1 / plain.found["count"]) ** 0.5
    size = (1 - abs(left)) / max(1 - _CORRELATION_LEFT, 3 * chance)
    return replace(plain, kind="unrelated", size=float(size), figures=(old[0], new[0]), partner=next(iter(partners)))


def _as_cells(change: Change, cells: pd.Series) -> np.ndarray:
    """In a form that needs no more reading, so that it can be joined with usual values."""
    if change.column.kind == "date":
        return change.values.astype(DATE_TYPE)
    return change.values if change.column.kind == "number" else cells.to_numpy(object)


def _usual_cells(change: Change, found: np.ndarray) -> np.ndarray:
    """The column as the training data has it. Numbers keep their order, unless that is what went wrong."""
    usual, values, random = change.usual, change.values, np.random.default_rng(0)
    present, categories = ~np.isnan(values), np.array(change.column.categories, object)
    if "quantiles" in usual:
        levels = random.random(len(values))
        if change.kind != "unrelated":
            levels[present] = (stats.rankdata(values[present]) - 0.5) / present.sum()
        return quantiles_at(usual["quantiles"], levels).astype(found.dtype)
    if (shares := np.array(usual.get("shares", [])[:-1][: len(categories)])).any():
        drawn = random.choice(categories[: len(shares)], len(values), p=shares / shares.sum())
        return np.where(values < len(categories), found, drawn)
    return np.where(present, found, random.choice(found[present], len(found))) if present.any() else found
