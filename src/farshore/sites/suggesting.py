"""Which of a site's samples to label."""

import base64
import csv
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from farshore.data.columns import as_text as cells_as_text
from farshore.data.encoding import printable
from farshore.data.formats import read_sheet
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.data.tables import Columns
from farshore.errors import UsageError, unknown
from farshore.files import atomic, digest, write_text
from farshore.inference.predictions import as_text, predict
from farshore.nn.least_squares import principal_axes
from farshore.predictors import Predictor
from farshore.sites.columns import HasColumns
from farshore.sites.labels import PURPOSES
from farshore.sites.neighbours import side_by_side
from farshore.sites.observations import is_numeric, observe, random_rows
from farshore.sites.previews import previews

_MOST_SUGGESTED, _MOST_CLUSTERED, _PAGE_SIDE = 1000, 3000, 448
_CLUSTERED_WIDTH = 64


def check_request(model: Predictor, count: int, purpose: str) -> None:
    if purpose not in PURPOSES:
        raise unknown("purpose for --for", purpose, PURPOSES)
    if not 1 <= count <= _MOST_SUGGESTED:
        raise UsageError(f"--count must be from 1 to {_MOST_SUGGESTED:,}, not {count}.")
    if model.target.dense:
        raise UsageError("suggest asks for one label a sample, not for masks. `farshore audit` works on this run.")


def check_no_labels_lost(out: Path) -> None:
    if out.suffix.lower() != ".csv":
        raise UsageError(f"--out {out} does not end in .csv. Give a name such as to_label.csv.")
    if out.is_file() and out.stat().st_size:
        frame = read_sheet(out, {"input", "label"}).frame
        if (label := Columns(frame, str(out), ()).find("label")) and (cells_as_text(frame[label]) != "").any():
            raise UsageError(f"--out {out} holds labels, which would be lost. Choose another file.")


def choose(model: Predictor, index: Index, count: int, purpose: str, learned: list[str]) -> Index:
    """`learned` are the keys of samples whose labels the model has learned from."""
    if purpose == "measuring":  # In random order, so that whoever stops early still has a random sample.
        index = index.take(np.random.default_rng(1).permutation(len(index))[: count + len(learned)])
        return index.take(np.flatnonzero(~with_keys(index).meta["key"].isin(learned))[:count])
    index = with_keys(index.take(random_rows(len(index), _MOST_CLUSTERED)))
    index = index.take(~index.meta["key"].duplicated().to_numpy())
    features = observe(model, index, "Reading samples").features
    return index.take(typical_samples(features, count, index.meta["key"].isin(learned).to_numpy()))


def typical_samples(features: list[Tensor], count: int, labeled: np.ndarray) -> np.ndarray:
    """The middle sample of each of the largest k-means clusters that hold no label yet (Hacohen et al., 2022)."""
    from sklearn.cluster import KMeans

    if len(labeled) <= (clusters := count + int(labeled.sum())):
        return np.flatnonzero(~labeled)
    x = side_by_side(features, features)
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


def suggestions(model: Predictor, chosen: Index, purpose: str) -> pd.DataFrame:
    if not len(chosen):
        raise UsageError("The model has already learned the label of each of these samples. Give other inputs.")
    answers = next(iter(predict(model, chosen).columns.values()))
    guesses = [each if isinstance(each, str) else as_text(each) for each in answers]
    return pd.DataFrame({"input": list(chosen.meta["address"]), "label": "", "prediction": guesses, "purpose": purpose})


def write_suggestions(model: Predictor, chosen: Index, table: pd.DataFrame, out: Path) -> None:
    """The table, and beside it the page on which to fill it in."""
    import jinja2

    rows = [[printable(as_text(cell)) for cell in row] for row in table.itertuples(index=False)]
    target, purpose = model.target, table["purpose"].iloc[0]
    task = {
        "id": digest([rows, str(out.absolute())]),
        "file": out.name,
        "header": list(table.columns),
        "rows": rows,
        "samples": _shown(model, chosen),
        "kind": "class" if target.has_classes else "number" if is_numeric(target) else "tags",
        "names": [] if is_numeric(target) else target.names,
        "hints": purpose == "learning",  # Whoever sees the model's answer tends to agree with it.
    }
    template = resources.files(__package__).joinpath("labelling.html").read_text("utf-8")
    write_text(out.with_suffix(".html"), jinja2.Environment(autoescape=True).from_string(template).render(task=task))
    plain = all(cell.isascii() for row in rows for cell in row)  # Spreadsheets take UTF-8 only after its mark.
    with atomic(out) as temporary, temporary.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as file:
        csv.writer(file).writerows([table.columns, *rows])


def _shown(model: Predictor, index: Index) -> list[dict[str, object]]:
    """Whole rows and whole texts, since a label may depend on any part of them."""
    modality = model.modality
    if isinstance(modality, HasColumns):
        cells = pd.DataFrame({name: cells_as_text(each).array for name, each in index.inputs.items()})
        return [{"row": list(zip(map(str, cells.columns), row, strict=True))} for row in cells.to_numpy().tolist()]
    if "text" in index.inputs:
        return [{"text": text} for text in index.inputs["text"]]
    shown: list[dict[str, object]] = [dict(each) for each in previews(modality, index, _PAGE_SIDE)]
    if playable := getattr(modality, "playable", None):
        for each, sound in zip(shown, playable(index), strict=True):
            each["sound"] = base64.b64encode(sound).decode()
    return shown
