"""What an unlabeled domain adds to training at `--effort fast`: whole, and thinned to 80% of each class in turn.

The first site is the unlabeled domain, and the others are tested.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from tasks import TASKS

from farshore.files import read_json
from farshore.runner.execute import execute
from farshore.runner.workspace import Workspace
from suite.adapters import skewed
from suite.records import Record, cached

ONLY = ("aerial", "cells", "digits", "pacs", "topics", "amazon", "spoken-digits", "emg", "heart")
"""Some of each data type, since each class costs a run."""


def measure(record: Record, data: Path) -> list[dict]:
    task, (unlabeled, *tested) = TASKS[record.task], record.sites
    index = task.read(data, record.labeled)
    own, others = (np.flatnonzero((index.meta["domain"] == unlabeled) == side) for side in (True, False))

    def score(rows: np.ndarray) -> float:
        roles = {"labeled": record.labeled, "unlabeled": [unlabeled] if len(rows) else [], "test": tested}
        with tempfile.TemporaryDirectory() as out:
            settings = task.settings(**roles, effort="fast", report=False, keep="nothing")
            execute(Workspace(index.take(np.concatenate([others, rows])), None), settings, Path(out))
            return 100 * read_json(Path(out, "metrics.json"))["test_mean"]

    labels, plain = record.target.encode(index.meta["label"].iloc[own]), score(own[:0])
    parts = [("whole", own)] + [("skewed", own[skewed(labels, int(top))]) for top in labels[labels >= 0].unique()]
    return [{"task": record.task, "kind": kind, "gain": score(rows) - plain} for kind, rows in parts]


def report(records: list[Record], data: Path) -> None:
    first = {record.task: record for record in reversed(records) if record.task in ONLY}
    rows = pd.DataFrame(row for record in first.values() for row in cached(record, measure, data))
    print(rows.pivot_table("gain", "task", "kind", ["mean", "min"]).round(1).to_string())
