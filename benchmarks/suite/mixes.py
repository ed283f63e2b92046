"""`--adapt auto` at sites that differ from a table's labeled domain only in their mix of classes.

Each table is trained once more at `--effort fast` for plain accuracy, which gains from following a mix.
"""

from pathlib import Path

import pandas as pd
from tasks import TASKS

from farshore.run.opened import OpenRun
from farshore.runner.execute import execute
from farshore.runner.workspace import Workspace
from suite.adapters import skewed
from suite.records import Record, cached, scored_samples


def measure(record: Record, data: Path) -> list[dict]:
    task, rows, plain = TASKS[record.task], [], record.path.with_name(f"{record.labeled}-accuracy")
    index = task.read(data, record.labeled).of(record.labeled)
    settings = task.settings(labeled=record.labeled, metric="accuracy", effort="fast", report=False)
    execute(Workspace(index, None), settings, plain, overwrite=True)
    for run in map(OpenRun, (record.path, plain)):
        target = run.model.target
        fresh = scored_samples(index, record.labeled, target)
        truth = target.encode(fresh.meta["label"])
        for top, share in ((top, share) for top in truth.unique() for share in (0.6, 0.9)):
            if len(chosen := skewed(truth, int(top), share)) >= 20:
                site = fresh.take(chosen)
                before, after = (each.read(site).matrix for each in (run.model, run.adapted(site, "auto")))
                gain = 100 * (target.score(after, truth[chosen]) - target.score(before, truth[chosen]))
                rows.append({"task": record.task, "metric": target.metric.name, "gain": gain})
    return rows


def report(records: list[Record], data: Path) -> None:
    records = [record for record in records if record.modality == "table" and record.target.has_classes]
    rows = pd.DataFrame(row for record in records for row in cached(record, measure, data))
    print(rows.groupby(["metric", "task"])["gain"].agg(["size", "mean", "min"]).round(1).to_string())
