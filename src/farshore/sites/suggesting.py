"""Which of a site's samples to label."""

import csv
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farshore.adapters.summary import deviation
from farshore.data.columns import as_text as cells_as_text
from farshore.data.encoding import printable
from farshore.data.formats import read_sheet
from farshore.data.index import Index, random_rows
from farshore.data.read import input_files
from farshore.data.registry import layout_of
from farshore.errors import UsageError, unknown
from farshore.files import atomic
from farshore.inference.predictions import as_text
from farshore.nn.least_squares import principal_axes
from farshore.predictors import Predictor
from farshore.sites import drawing
from farshore.sites.labels import COLUMNS, PURPOSES, LabelFile, places_by_content, positions, source_cell
from farshore.sites.observations import observe

_USUAL_COUNT = {"learning": 20, "measuring": 200}
_USUAL_MASKS = 30
_MOST_SUGGESTED = {"learning": 1000, "measuring": 5000}
_MOST_CLUSTERED, _CLUSTERED_WIDTH = 3000, 64
_LONGEST_SOURCE = 8000


def checked_count(model: Predictor, count: int | None, purpose: str) -> int:
    if purpose not in PURPOSES:
        raise unknown("purpose for --for", purpose, PURPOSES)
    if model.target.dense and purpose == "learning":
        raise UsageError("update cannot learn from masks. To measure this run at a site, add --for measuring.")
    if count is None:
        return _USUAL_MASKS if model.target.dense else _USUAL_COUNT[purpose]
    if not 1 <= count <= _MOST_SUGGESTED[purpose]:
        raise UsageError(f"--count must be from 1 to {_MOST_SUGGESTED[purpose]:,}, not {count}.")
    return count


def check_replaceable(out: Path) -> None:
    """Only a file that `suggest` wrote, and to which nobody has added."""
    if out.suffix.lower() != ".csv":
        raise UsageError(f"--out {out} does not end in .csv. Give a name such as to_label.csv.")
    if not (out.is_file() and out.stat().st_size):
        return
    try:
        frame = read_sheet(out, {"input", "label"}).frame
    except UsageError:
        frame = pd.DataFrame()
    if not {"input", "label", "prediction", "purpose"} <= set(frame.columns) <= set(COLUMNS):
        raise UsageError(f"--out {out} is not as `suggest` writes it, and would be lost. Choose another file.")
    if (cells_as_text(frame["label"]) != "").any():
        raise UsageError(f"--out {out} holds labels, which would be lost. Choose another file.")


def ranked(model: Predictor, index: Index, count: int, purpose: str, learned: Collection[str]) -> Index:
    """The samples to label, best first, with `meta["sample"]` and `meta["site"]`. For measuring, the rest follow.

    `learned` are the keys of samples whose labels the model has learned from.
    """
    index = drawing.with_content(model, index)
    if (spent := drawing.is_learned(index, learned)).all():
        raise UsageError("The model has already learned the label of each of these samples. Give other inputs.")
    index = drawing.with_meta(index, sample=drawing.sample_ids(index).array, site=drawing.site_id(index.take(~spent)))
    if purpose == "measuring":
        return drawing.in_drawing_order(model, index.take(~spent))
    index = index.take(random_rows(len(index), _MOST_CLUSTERED))
    index = index.take(~index.meta["content"].duplicated().to_numpy())
    features = observe(model, index, "Reading samples").features
    return index.take(typical_samples(features, count, drawing.is_learned(index, learned)))


def typical_samples(features: list[Tensor], count: int, labeled: np.ndarray) -> np.ndarray:
    """The middle sample of each of the largest k-means clusters that hold no label yet (Hacohen et al., 2022)."""
    from sklearn.cluster import KMeans

    if len(labeled) <= (clusters := count + int(labeled.sum())):
        return np.flatnonzero(~labeled)
    x = torch.cat([each / (deviation(each) or 1) for each in features], 1)  # Each member has an equal say.
    x = x - x.mean(0)
    if x.shape[1] > _CLUSTERED_WIDTH < len(x):
        x = x @ principal_axes(x)[1][:, -_CLUSTERED_WIDTH:]
    points = x.double().numpy() + np.random.default_rng(0).normal(0, 1e-6, x.shape)  # Equal features would merge.
    fit = KMeans(clusters, n_init=4 if count <= 50 else 1, random_state=0).fit(points)
    found = pd.DataFrame({"cluster": fit.labels_, "labeled": labeled})
    found["distance"] = np.linalg.norm(points - fit.cluster_centers_[fit.labels_], axis=1)
    groups = found.groupby("cluster")
    found = found.assign(turn=groups["distance"].rank(method="first"), size=-groups.transform("size"))
    found["turn"] += groups["labeled"].transform("sum")
    return found[~labeled].sort_values(["turn", "size"], kind="stable").index.to_numpy()[:count]


def source_paths(inputs: Sequence[Any], modality: str) -> list[str]:
    """Absolute, or none if a sample was given in Python. A folder stands for the list of all its files."""
    if not all(isinstance(each, str | os.PathLike) and layout_of(modality).is_path(each) for each in inputs):
        return []
    paths = list(dict.fromkeys(os.path.abspath(os.path.expanduser(each)) for each in inputs))
    if len(paths) > 1 and len(folders := {os.path.dirname(path) for path in paths}) == 1:
        paths = list(folders) if set(input_files(next(iter(folders)), modality)) == set(paths) else paths
    return paths if len(source_cell(paths)) <= _LONGEST_SOURCE else []


def suggestions(
    model: Predictor, chosen: Index, purpose: str, sources: list[str], earlier: LabelFile | None = None
) -> pd.DataFrame:
    """With the `earlier` labels filled in."""
    meta = chosen.meta
    labels: np.ndarray = np.full(len(chosen), "", object)
    if earlier is not None:
        ids, inputs = earlier.rows["sample"], earlier.rows["input"]
        places = np.where(ids == "", positions(meta["address"], inputs), places_by_content(chosen, ids))
        if (places < 0).any():
            raise UsageError(
                f"{sum(places < 0):,} labels in {earlier.where} are of samples that are not among these "
                f"{len(chosen):,}. Give the same inputs and --for as then, and a larger --count."
            )
        labels[places] = earlier.rows["label"]
    answers = [] if model.target.dense else drawing.with_answers(model, chosen).meta["answer"].tolist()
    guesses = [each if isinstance(each, str) else as_text(each) for each in answers] or ""
    cells = meta["address"].tolist(), labels, guesses, purpose, range(1, len(chosen) + 1)
    identity = meta["sample"].tolist(), meta["site"].tolist(), source_cell(sources)
    return pd.DataFrame(dict(zip(COLUMNS, (*cells, *identity), strict=True)))


def as_rows(table: pd.DataFrame) -> list[list[str]]:
    return [[printable(as_text(cell)) for cell in row] for row in table.itertuples(index=False)]


def write_table(table: pd.DataFrame, out: Path) -> None:
    rows = as_rows(table)
    plain = all(cell.isascii() for row in rows for cell in row)  # Spreadsheets take UTF-8 only after its mark.
    with atomic(out) as temporary, temporary.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as file:
        csv.writer(file).writerows([table.columns, *rows])
