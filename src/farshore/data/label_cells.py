"""A table's column of labels, written plainly: lists of tags, words for a missing label, and numbers."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from farshore import targets
from farshore.data import numbers
from farshore.data.columns import MISSING, is_list, read_numbers
from farshore.data.labelling_tools import label_names
from farshore.data.schema import YES_OR_NO
from farshore.errors import UsageError, listing
from farshore.settings import Settings

Note = tuple[str, str]
_LIST = r"""\[.*\]|\(\s*(['"].*)?\)|\{\s*['"].*\}|set\(\)"""
_FLAG = r'"?[01](\.0*)?"?'
_NO_LABEL = ("None", "-", "--", "\u2013", "\u2014", ".", "na")
"""Beside `MISSING`, where all other labels are numbers."""
_FEW_CLASSES = 20


def _parsed(text: str) -> Any:
    """JSON, `['a', 'b']`, or `['a' 'b']` as NumPy prints it. `[a, b]` counts too, but not the interval `[0, 5)`."""
    for parse, written in (json.loads, text), (ast.literal_eval, re.sub(r"""(['"])\s+(['"])""", r"\1, \2", text)):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            return parse(written[:100_000])
    return text[1:-1].split(",")


def _items(text: str, typed: Any) -> list[str] | None:
    value = typed if is_list(typed) else _parsed(text)
    if not (is_list(value) or isinstance(value, dict)):
        return None
    if (names := label_names(value)) is None:
        raise UsageError(
            f"The label {text[:80]} is no class and no list of tags; spans and boxes cannot be learned. "
            "Name another column with --label-column, or write one label for each sample."
        )
    return names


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


def _separator(distinct: pd.Series) -> str | None:
    """What other than `;` parts tags, as `#` does in doccano's CSV. Some of the parts must also stand alone."""
    if distinct.str.contains(";").any():
        return None
    alone = set(distinct)
    for mark in "#|,":
        parts = [{part.strip() for part in text.split(mark)} for text in distinct if mark in text]
        if parts and all(map(all, parts)) and 2 * sum(not each.isdisjoint(alone) for each in parts) > len(parts):
            return mark
    return None


def _are_lists(listed: pd.Series, distinct: pd.Series, settings: Settings) -> bool:
    """Classes may have brackets in their names, as `[other]` and the bins `[0, 5]` and `[5, 10]` do."""
    if listed.str.contains(r"""^[\[({]\s*['"\]){]""").any() or wants_tags(settings):
        return True
    several = listed.str.contains(",").sum()
    return not settings.target_type and len(listed) == len(distinct) and 0 < several < len(listed)


def wants_tags(settings: Settings) -> bool:
    return bool(settings.target_type) and targets.find(str(settings.target_type)).link == "sigmoid"


def join_lists(labels: pd.Series, cells: pd.Series, settings: Settings) -> tuple[pd.Series, bool] | None:
    """The labels with each list's names joined by `;`, and whether they are tags: lists of one name each are classes.

    None if they are not lists. `cells` are the typed ones.
    """
    distinct = pd.Series(labels[~labels.isin(MISSING)].unique(), dtype="str")
    listed = distinct[distinct.str.fullmatch(f"(?s){_LIST}")]
    if listed.empty:
        mark = _separator(distinct) if wants_tags(settings) else None
        return (labels.str.replace(mark, ";"), True) if mark else None
    classes = bool(settings.target_type) and targets.find(str(settings.target_type)).has_classes
    if len(listed) == len(distinct) and not classes and (flagged := _flagged(listed)):
        return labels.map(flagged).fillna(labels).astype("str"), True
    if not ((cells.dtype == object and any(map(is_list, cells))) or _are_lists(listed, distinct, settings)):
        return None
    typed = dict(zip(labels, cells, strict=True)) if cells.dtype == object else {}
    found = {text: names for text in listed if (names := _items(text, typed.get(text))) is not None}
    joined = {text: ";".join(sorted(names)) or ("" if classes else "none") for text, names in found.items()}
    return labels.map(joined).fillna(labels).astype("str"), any(len(names) != 1 for names in found.values())


def plain_labels(
    labels: pd.Series, deciding: np.ndarray, mark: str, settings: Settings
) -> tuple[pd.Series, list[Note]]:
    """Beside numbers or booleans, `NA` is no label. Measurements lose their decimal commas and thousands marks."""
    missing = labels.isin(MISSING if wants_tags(settings) else MISSING + _NO_LABEL).to_numpy()  # `None` has no tag.
    names = pd.Series(labels[deciding & ~missing].unique(), dtype="str")
    numeric = ~np.isnan(read_numbers(names.iloc[:10_000]))
    notes = []
    if not settings.target_type and not numeric.any() and (separator := _separator(names.iloc[:10_000])):
        example = next(name for name in names if separator in name)
        what = f"Labels such as '{example}' are each taken for one class."
        notes.append((what, f"If `{separator}` parts several tags, add --target-type multilabel."))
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
