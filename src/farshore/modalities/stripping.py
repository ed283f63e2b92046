"""An older run's preprocessing without its rare words and categories, and with the same answers."""

import math
from collections import defaultdict
from dataclasses import asdict, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from farshore.data.privacy import FEWEST_SAMPLES, NO_COLLISIONS, hashed
from farshore.data.schema import YES_OR_NO, Format
from farshore.files import read_json, write_json
from farshore.modalities.table.columns import Column
from farshore.modalities.table.encoding import IS_MISSING, width
from farshore.modalities.text.counts import hash_stored_terms

_HASHES = "Rare words and categories are hashes, by which a guess at one can be confirmed."
_QUANTILES = (
    "The medians, quantiles and first and last dates by which a table's columns are scaled may each be one sample's "
    "value. The model needs them."
)


def strip_preprocessing(folder: Path) -> list[str]:
    """Rewrite the files of one `preprocess` folder. Returns what is left in them of single samples."""
    if (path := folder / "text.json").is_file() and "terms" in (saved := read_json(path)) and "buckets" not in saved:
        write_json(path, hash_stored_terms(saved))
        return [_HASHES]
    if not (path := folder / "table.json").is_file() or (saved := read_json(path)).get("pooled"):
        return []
    columns = _stripped_columns(saved)
    write_json(path, saved | {"columns": list(map(asdict, columns))})
    scaled = any(column.kind in ("number", "date") for column in columns)
    return [_HASHES] * any(column.has_hashes for column in columns) + [_QUANTILES] * scaled


def _stripped_columns(saved: dict[str, Any]) -> list[Column]:
    shares = defaultdict(dict)  # type: ignore[var-annotated]
    for each in saved["inputs"]:
        if each["code"] != IS_MISSING:
            shares[each["column"]][each["code"]] = each["mean"]
    columns, start = [], 0
    for column in map(Column.load, saved["columns"]):
        places = range(len(column.categories))
        own = [shares[start + at].get(None, 1) if column.kind == "text" else shares[start].get(at, 0) for at in places]
        start += width(column)
        columns.append(replace(_without_rare_names(column, own), format=_with_round_range(column.format)))
    return columns


def _without_rare_names(column: Column, shares: list[float]) -> Column:
    """The run stored shares, not counts. There were at least as many rows as their common denominator."""
    if column.has_hashes:
        return column
    rows = math.lcm(*(Fraction(share).limit_denominator(10**7).denominator for share in shares))
    names = [
        name
        if name in YES_OR_NO or (round(share * rows) >= FEWEST_SAMPLES and rows < 10**7)
        else hashed(name, NO_COLLISIONS)
        for name, share in zip(column.categories, shares, strict=True)
    ]
    return replace(column, categories=names, has_hashes=names != column.categories)


def _with_round_range(form: Format) -> Format:
    """The range only tells which values are far off, so its ends can move out to round numbers."""
    if form.low is None or form.high is None or form.low == form.high:
        return form
    step = 10 ** math.floor(math.log10(form.high / 2 - form.low / 2))
    low = math.floor(form.low / step) * step
    low = low if low or not form.low else 10 ** math.floor(math.log10(form.low))  # It stays clear of zero.
    return replace(form, low=float(low), high=float(math.ceil(form.high / step) * step))
