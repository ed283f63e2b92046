"""A table with a home, a site like it and a site whose instrument reads differently."""

from functools import cache

import numpy as np
import pandas as pd
from tiny_runs import ROOT

import farshore

_CENTRES = 2.5 * np.random.default_rng(0).normal(size=(4, 8))
_ASIDE = np.linalg.svd(_CENTRES)[2][-1]
"""A direction in which the classes do not differ."""
NAMES = np.array(["ant", "=bee", "Çat", "007"])


def rows(count, seed, moved=False, classes=3):
    """With the columns `label` and `size`, a number."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    x = _CENTRES[labels] + random.normal(size=(count, 8))
    size = 100 + 10 * x[:, 0] + 5 * np.abs(x[:, 1]) + random.normal(size=count)
    x = x + 1.1 * (_CENTRES[0] - _CENTRES[1]) + 7 * _ASIDE if moved else x
    return pd.DataFrame(x.round(3), columns=list("pqrstuvw")).assign(label=NAMES[labels], size=size.round(2))


def write(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.drop(columns=["label", "size"], errors="ignore").to_csv(path, index=False)
    return path


def trained(method="linear", label="label", **settings):
    return _trained(method, label, **settings)


@cache
def _trained(method, label, **settings):
    """From a DataFrame, so that no training data is left to find."""
    table = rows(300, 0).drop(columns="size" if label == "label" else "label").assign(domain="home")
    out = ROOT / "sites" / "-".join([method, label, *map(str, settings.values())])
    settings = {"validation_fraction": 0.25, "report": False, "device": "cpu"} | settings
    settings |= {"set": {"trees.rounds": 15, "trees.rate": 0.3}} if method == "trees" else {}
    farshore.train(table, labeled="home", label_column=label, method=method, out=out, **settings)
    return farshore.load(out, device="cpu")


def filled(path, table, column="label"):
    """What `suggest` wrote for the rows of `table`, with their true labels."""
    picked = pd.read_csv(path, dtype=str)
    places = picked["input"].str.rpartition(":")[2].astype(int) - 2
    picked.assign(label=table[column].to_numpy()[places]).to_csv(path, index=False)
    return path


def accuracy(run, table):
    return np.mean(np.array(run.predict(table).labels) == table["label"].to_numpy())
