"""`auto` beside what a practitioner would otherwise use, on the same samples.

Tables have AutoGluon's default preset without its networks, and series aeon's MiniRocket and QUANT. They need an
environment of their own, whose Python is named by PEERS_PYTHON:

    pip install 'autogluon.tabular[lightgbm,catboost,xgboost]==1.6.3' aeon torch pyarrow

Images, text and sound have a logistic regression on the frozen features of the backbone that validation picks.
"""

import json
import os
import subprocess
import tempfile
import time
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tasks import TASKS

from farshore import modalities
from farshore.data.index import Index
from farshore.learners import judge
from farshore.runner.execute import execute
from farshore.runner.workspace import Workspace
from suite.records import Record, cached

_OUTSIDE = {"table": ("autogluon",), "series": ("minirocket", "quant")}
_PROBED = ("image", "text", "audio")


def _labels(record: Record, train: Index) -> list:
    labels = train.meta["label"]
    return record.target.encode(labels).tolist() if record.target.has_classes else labels.astype(float).tolist()


def _outside(peer: str, record: Record, train: Index, test: Index) -> tuple[list, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        task = {"metric": record.target.metric.name, "labels": _labels(record, train), "seed": 0}
        (folder / "task.json").write_text(json.dumps(task))
        for part, samples in ("train", train), ("test", test):
            if record.modality == "table":
                samples.inputs.reset_index(drop=True).to_parquet(folder / f"{part}.parquet")
            else:
                np.save(folder / f"{part}.npy", np.stack([each.values.T for each in samples.inputs["source"]]) * 1.0)
        script = Path(__file__).parents[1] / "peer_models.py"
        subprocess.run([os.environ["PEERS_PYTHON"], script, peer, folder], check=True)
        return json.loads((folder / "answers.json").read_text())


def _probe(record: Record, index: Index, train: Index, test: Index) -> tuple[list, float]:
    """Each backbone runs at its own size. Only the regressions are timed, since features may come from the cache."""
    listed = [each.settings for each in modalities.find(record.modality).candidates if each.effort == "standard"]
    if record.target.has_classes:
        head = LogisticRegression(class_weight="balanced", max_iter=1000)
        grid, scoring = {"logisticregression__C": [0.001, 0.01, 0.1, 1]}, "balanced_accuracy"
    else:
        head, grid, scoring = Ridge(), {"ridge__alpha": [10, 100, 1000, 10_000]}, "neg_mean_absolute_error"
    groups = train.meta["group"].to_numpy() if (train.meta["group"] != "").all() else None
    folds = GroupKFold if groups is not None else StratifiedKFold if record.target.has_classes else KFold
    fits, seconds = [], 0.0
    for backbone in dict.fromkeys(each["backbone"] for each in listed if "/" in each["backbone"]):
        given = {"labeled": record.labeled, "method": "linear", "backbone": backbone, "test": (), "report": False}
        with tempfile.TemporaryDirectory() as folder:
            model = execute(Workspace(index, None), TASKS[record.task].settings(**given), Path(folder, "run"))
        search = GridSearchCV(
            make_pipeline(StandardScaler(), head), grid, scoring=scoring, cv=folds(5, shuffle=True, random_state=0)
        )
        known, unknown = (model.read(each).features.numpy() for each in (train, test))
        started = time.process_time()
        search.fit(known, _labels(record, train), groups=groups)
        fits.append((search.best_score_, search.predict(unknown).tolist()))
        seconds += time.process_time() - started
    return max(fits, key=lambda fit: fit[0])[1], seconds


def _at_sites(record: Record, answers: torch.Tensor) -> float:
    truths = [record.domains[site]["targets"] for site in record.sites]
    parts = answers.split(list(map(len, truths)))
    return float(np.mean([judge.score(record.target, *each) for each in zip(parts, truths, strict=True)]))


def measure(record: Record, data: Path) -> list[dict]:
    index, samples, target = TASKS[record.task].read(data, record.labeled), record.samples(data), record.target
    own = index.of(record.labeled)
    train = own.take(own.has_label & (own.meta["split"] != "test").to_numpy())
    test, rows = reduce(Index.joined, (samples[site] for site in record.sites)), []
    for peer in _OUTSIDE.get(record.modality, ("probe",)):
        said, seconds = _probe(record, index, train, test) if peer == "probe" else _outside(peer, record, train, test)
        answers = torch.eye(len(target.names))[said] if target.has_classes else torch.tensor(said)[:, None]
        rows.append({"peer": peer, "theirs": _at_sites(record, answers), "their seconds": seconds})
    return rows


def _compared(records: list[Record], data: Path) -> pd.DataFrame:
    """By task. A lead is in points for classes, and in percent of the peer's error for numbers."""
    rows = []
    for record in records:
        target, kind = record.target, "classes" if record.target.has_classes else "numbers"
        if record.modality in (*_OUTSIDE, *_PROBED) and target.link != "sigmoid":
            ours = {"auto": record.score_at_sites, "seconds": record.seconds}
            names = {"data": record.modality, "target": kind, "task": record.task}
            rows += [names | ours | each for each in cached(record, measure, data)]
    tasks = pd.DataFrame(rows).groupby(["data", "target", "task", "peer"], sort=False).mean().reset_index()
    means = tasks.groupby(["data", "peer"])["theirs"].transform("mean")
    tasks = tasks[means == means.groupby(tasks["data"]).transform("max")].copy()  # The better of aeon's two.
    of_classes = tasks["target"] == "classes"
    tasks["lead"] = 100 * np.where(of_classes, tasks["auto"] - tasks["theirs"], 1 - tasks["auto"] / tasks["theirs"])
    tasks.loc[of_classes, ["auto", "theirs"]] *= 100
    return tasks


def _plot(tasks: pd.DataFrame, path: Path) -> None:
    figure = Figure((7.5, 0.22 * len(tasks) / 2 + 2), layout="constrained")
    units = {"classes": "points of balanced accuracy", "numbers": "% less error"}
    for panel, (kind, unit) in zip(figure.subplots(1, 2), units.items(), strict=True):
        shown = tasks[tasks["target"] == kind].sort_values(["peer", "lead"])
        colours = np.where(shown["lead"] < 0, "#d55e00", "#0072b2")
        panel.barh(shown["task"] + ", " + shown["peer"], shown["lead"], color=colours)
        panel.axvline(0, color="0.3", linewidth=0.8)
        panel.set_xlabel(f"auto's lead, in {unit}", fontsize=8)
        panel.tick_params(labelsize=7)
    figure.savefig(path, dpi=110)


def report(records: list[Record], data: Path) -> None:
    tasks = _compared(records, data)
    print(tasks.to_string(index=False, float_format="{:.4g}".format), end="\n\n")
    summary = tasks.groupby(["data", "target", "peer"], sort=False).agg(
        tasks=("lead", "size"),
        behind=("lead", lambda leads: (leads < 0).sum()),
        mean=("lead", "mean"),
        median=("lead", "median"),
        seconds=("seconds", "sum"),
        theirs=("their seconds", "sum"),
    )
    print(summary.to_string(float_format="{:.1f}".format))
    _plot(tasks, plot := records[0].path.parents[1] / "peers.png")
    print(f"The plot is {plot}")
