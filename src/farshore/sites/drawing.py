"""What names a sample wherever it lies, and the random order in which a site's samples are drawn for measuring.

The order follows from the content of the whole site, so it can be computed again and need not be trusted: moving or
renaming samples leaves it as it is, and adding, removing or changing one gives another.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.columns import as_text, read_numbers
from farshore.data.hashing import hash_bytes
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.data.registry import layout_of
from farshore.inference.predictions import predict_columns
from farshore.predictors import Predictor
from farshore.sites.columns import HasColumns

_DIGITS = 16
_SIGNIFICANT_BITS = 30
"""Nine decimal digits, which survive a spreadsheet."""


def with_meta(index: Index, **columns: Any) -> Index:
    return replace(index, meta=index.meta.assign(**columns))


def with_content(model: Predictor, index: Index) -> Index:
    """With `meta["key"]` and `meta["content"]`. A row's content is what the model reads of it, in any spelling."""
    if "content" in index.meta:
        return index
    index, modality = with_keys(index), model.modality
    keys: Any = index.meta["key"]
    if isinstance(modality, HasColumns):
        cells = modality.cells(index)
        read = {each.name: _plain(each.format.read(cells[each.name])).array for each in modality.columns}
        for name in index.inputs.columns.intersection(model.columns).difference(list(read)):  # A wrapped model's own.
            numbers = pd.Series(read_numbers(index.inputs[name]))
            read[name] = _plain(numbers if numbers.notna().any() else as_text(index.inputs[name])).array
        keys = layout_of(index.modality).keys(replace(index, inputs=pd.DataFrame(read)))
    return with_meta(index, content=pd.Series(keys, dtype="str").str[:_DIGITS].array)


def _plain(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind != "f":
        return cells if cells.dtype.kind == "M" else cells.str.casefold()
    fractions, exponents = np.frexp(cells.to_numpy())
    return pd.Series(np.ldexp(np.round(fractions * 2**_SIGNIFICANT_BITS), exponents - _SIGNIFICANT_BITS))


def _copy_numbers(index: Index) -> np.ndarray:
    return index.meta.groupby("content", sort=False).cumcount().to_numpy()


def sample_ids(index: Index) -> pd.Series:
    """`s` and the content's hash; equal samples go on with `-2`, `-3`. No spreadsheet takes it for a number."""
    copies = pd.Series(_copy_numbers(index) + 1)
    return "s" + index.meta["content"].reset_index(drop=True) + ("-" + copies.astype("str")).where(copies > 1, "")


def content_of(ids: pd.Series) -> pd.Series:
    return ids.str[1 : 1 + _DIGITS]


def _as_numbers(index: Index) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(index.meta["content"].tolist())), ">u8").astype(np.uint64)


def _site_hash(index: Index) -> str:
    return hash_bytes(np.sort(_as_numbers(index)).astype(">u8").tobytes())[:_DIGITS]


def site_id(index: Index) -> str:
    """`n`, the number of samples, and a hash of all their contents in any order."""
    return f"n{len(index)}-{_site_hash(index)}"


def is_learned(index: Index, learned: Collection[str]) -> np.ndarray:
    """`learned` holds the `key` or the `content` of each sample whose label the model has learned from."""
    return (index.meta["key"].isin(learned) | index.meta["content"].isin(learned)).to_numpy()


def with_answers(model: Predictor, index: Index) -> Index:
    """With `meta["answer"]`, as `predict` gives it, and `meta["confidence"]`."""
    columns = predict_columns(model, index, None, 0.0).columns
    answers = pd.Series(next(iter(columns.values())))
    return with_meta(index, answer=answers.array, confidence=columns.get("confidence", np.nan))


def as_frame(model: Predictor, index: Index, answered: np.ndarray) -> pd.DataFrame:
    """A site as `targets.measuring` takes it, with the model's answers for at least the `answered` samples."""
    site = index.meta.reset_index(drop=True)
    if "answer" in site or model.target.dense:
        return site
    answers = with_answers(model, index.take(answered)).meta[["answer", "confidence"]]
    return site.join(answers.set_axis(np.flatnonzero(answered)))


def in_drawing_order(model: Predictor, index: Index) -> Index:
    """With `meta["weight"]`, and with the answers if the run's metric is measured with their help.

    Each sample waits for an exponential time whose rate is its weight. So whatever part of them is looked at, the next
    to come is drawn from those that remain, in proportion to their weights.
    """
    weights = np.ones(len(index))
    if (test := model.target.sequential_test()) and test.reads_whole_site:
        index = with_answers(model, index)
        weights = test.weights(index.meta["answer"])
    seeds = pd.util.hash_array(_as_numbers(index) ^ np.uint64(int(_site_hash(index), 16)))
    tickets = pd.util.hash_array(seeds + _copy_numbers(index).astype(np.uint64))
    waits = -np.log(((tickets >> np.uint64(12)) + 0.5) / 2**52) / weights
    return with_meta(index, weight=weights).take(np.argsort(waits, kind="stable"))
