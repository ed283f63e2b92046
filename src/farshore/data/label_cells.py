"""A table's column of labels, written plainly: lists of tags, words for a missing label, and numbers."""

import ast
import re
from typing import Any

import numpy as np
import pandas as pd

from farshore import targets
from farshore.data import numbers
from farshore.data.columns import MISSING, cell_text, is_list, read_numbers
from farshore.data.schema import YES_OR_NO
from farshore.errors import listing
from farshore.settings import Settings

Note = tuple[str, str]
_LIST = r"""\[.*\]|\(\s*(['"].*)?\)|\{\s*['"][^:]*\}|set\(\)"""
_FLAG = r'"?[01](\.0*)?"?'
_NO_LABEL = ("None", "-", "--", "\u2013", "\u2014", ".", "na")
"""Beside `MISSING`, where all other labels are numbers."""
_FEW_CLASSES = 20


def _items(text: str) -> list[str] | None:
    """`['a', 'b']`, or `['a' 'b']` as NumPy prints it. `[a, b]` counts too, but not the interval `[0, 5)`."""
    try:
        value: Any = ast.literal_eval(re.sub(r"""(['"])\s+(['"])""", r"\1, \2", text[:100_000]))
    except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        value = text[1:-1].split(",")
    return [name for name in (cell_text(each).strip() for each in value) if name] if is_list(value) else None


def _flagged(lists: pd.Series) -> dict[str, str] | None:
    """Where all lists are equally many zeros and ones, the tags are the places of the ones, from 0."""
    if not lists.str.fullmatch(rf"\[\s*{_FLAG}([\s,]+{_FLAG})+\s*\]").all():
        return None
    flags = {text: re.findall(r"(?<![.\d])[01]", text) for text in lists}
    if len(set(map(len, flags.values()))) > 1:
        return None
    return {
        text: ";".join(str(n) for n, flag in enumerate(each) if flag == "1") or "none" for text, each in flags.items()
    }


def join_lists(labels: pd.Series, cells: pd.Series, settings: Settings) -> pd.Series | None:
    """The labels with each list's names joined by `;`, or None if they are not lists. `cells` are the typed ones."""
    distinct = pd.Series(labels[~labels.isin(MISSING)].unique(), dtype="str")
    listed = distinct[distinct.str.fullmatch(f"(?s){_LIST}")]
    if listed.empty or (settings.target_type and targets.find(settings.target_type).has_classes):
        return None
    if len(listed) == len(distinct) and (flagged := _flagged(listed)):
        return labels.map(flagged).fillna(labels).astype("str")
    if not (cells.dtype == object and any(map(is_list, cells))):
        quoted = listed.str.contains(r"""^[\[({]\s*['"\])]""").any()
        # Classes may have brackets in their names, as `[other]` and the bins `[0, 5]` and `[5, 10]` do.
        several = listed.str.contains(",")
        if not (quoted or settings.target_type or (len(listed) == len(distinct) and 0 < several.sum() < len(listed))):
            return None
    joined = {text: ";".join(names) or "none" for text in listed if (names := _items(text)) is not None}
    return labels.map(joined).fillna(labels).astype("str")


def plain_labels(
    labels: pd.Series, deciding: np.ndarray, mark: str, settings: Settings
) -> tuple[pd.Series, list[Note]]:
    """Beside numbers or booleans, `NA` is no label. Measurements lose their decimal commas and thousands marks."""
    tags = bool(settings.target_type) and targets.find(str(settings.target_type)).link == "sigmoid"
    missing = labels.isin(MISSING if tags else MISSING + _NO_LABEL).to_numpy()  # `None` is an empty set of tags.
    names = pd.Series(labels[deciding & ~missing].unique(), dtype="str")
    numeric = ~np.isnan(read_numbers(names.iloc[:10_000]))
    notes = []
    if (
        len(names)
        and (numeric.all() or names.str.lower().isin(YES_OR_NO).all())
        and (words := missing & (labels != "")).any()
    ):
        what = (
            f"{words.sum():,} rows have the label {listing(map(repr, labels[words].unique()))}, and count as unlabeled."
        )
        notes.append((what, "If that is a class, give it another name."))
        labels = labels.mask(words, "")
    if numeric.sum() > len(numeric) / 2 and _may_be_measured(len(names), settings):
        own = numbers.decimal_mark(numbers.readings(names))
        found = numbers.readings(labels)
        values = pd.Series(numbers.under(found, own or mark or "."), labels.index)
        plain = labels.str.fullmatch(numbers.PLAIN) & (values == found["."])
        labels = labels.mask(values.notna() & ~plain, values.astype("str").str.removesuffix(".0"))
    return labels, notes


def _may_be_measured(distinct: int, settings: Settings) -> bool:
    """A few labels such as `10%` and `1,5` are classes, and keep their names."""
    number = targets.find("number")
    if settings.target_type:
        return targets.find(settings.target_type) is number
    return distinct > _FEW_CLASSES or settings.metric in [metric.name for metric in number.metrics]
