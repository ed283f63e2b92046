"""How often 90% intervals hold the truth: on fresh rows, and at a site and at home after an update with 20 labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from farshore.adapters.auto import Auto
from farshore.run.opened import OpenRun
from farshore.sites import updating
from farshore.sites.drawing import with_content, with_meta
from farshore.sites.reference import ReferenceSummary
from farshore.sites.suggesting import typical_samples
from suite.records import Record, cached

_MOST_SAMPLES, _LABELS = 400, 20


def covered(model, stored: dict, rows, where: str) -> dict:
    """The coverage, and the width as a multiple of the one that would cover 90%."""
    outputs = stored["outputs"].take(rows)
    found = model.correct(outputs.matrix, outputs.member_features) if hasattr(model, "correct") else outputs.matrix
    errors, radius = (
        (model.answers(found) - model.target.truth(stored["targets"][rows])).abs(),
        model.calibration["radius"],
    )
    return {
        where: 100 * float((errors <= radius).float().mean()),
        f"{where}, width": radius / float(errors.quantile(0.9)),
    }


def measure(record: Record, data: Path) -> list[dict]:
    run, samples, home = OpenRun(record.path), record.samples(data), record.domains[record.labeled]
    reference, fresh, rows = ReferenceSummary.load(run.folder, record.target), np.arange(len(home["targets"])), []
    for domain in record.sites:
        stored = record.domains[domain]
        pool = np.random.default_rng(0).permutation(len(stored["targets"]))[:_MOST_SAMPLES]
        if len(pool) < 1.5 * _LABELS:
            continue
        chosen = pool[typical_samples(stored["outputs"].take(pool).member_features, _LABELS, np.zeros(len(pool), bool))]
        labeled = with_meta(with_content(run.model, samples[domain].take(chosen)), purpose="learning")
        model = updating.from_labels(
            Auto(), run.model, reference, record.target, labeled, samples[domain].take(pool)
        ).model
        row = covered(model, stored, np.setdiff1d(np.arange(len(stored["targets"])), chosen), "site")
        rows.append(
            {"task": record.task}
            | row
            | covered(model, home, fresh, "home")
            | covered(run.model, home, fresh, "before")
        )
    return rows


def report(records: list[Record], data: Path) -> None:
    records = [record for record in records if record.target.has_intervals]
    rows = pd.DataFrame(row for record in records for row in cached(record, measure, data))
    means = rows.groupby("task").mean()
    print(
        pd.concat(
            [
                means,
                pd.DataFrame(
                    {"mean": means.mean(), "least": rows.min(numeric_only=True), "most": rows.max(numeric_only=True)}
                ).T,
            ]
        )
        .round(1)
        .to_string()
    )
