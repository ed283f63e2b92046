"""What `update` gains from 20 labels at the real sites, what it costs where nothing shifted, and its intervals."""

import itertools
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch

from farshore.adapters import Site, few_labels
from farshore.adapters.auto import Auto
from farshore.adapters.geometry import Geometry
from farshore.sites.adaptation import fit
from farshore.sites.suggesting import typical_samples
from suite.averages import task_mean, with_task_left_out
from suite.records import Record, cached

_MOST_SAMPLES, _LABELS = 400, 20
_FRESH_COUNTS = (5, 5, 8, 10, 12, 15, 20, 20)


def gain(record: Record, model, domain: str, rows: np.ndarray) -> float:
    """In points, or for numbers in percent of the error."""
    target, stored = record.target, record.domains[domain]
    outputs, truth = stored["outputs"].take(rows), stored["targets"][rows]
    first = target.score(outputs.matrix, truth)
    second = target.score(model.correct(outputs.matrix, outputs.member_features), truth)
    return 100 * target.metric.sign * (second - first) / (1 if target.metric.is_share else first)


def measure(record: Record) -> list[dict]:
    """Each update is made regardless, and recorded with the evidence that decides on it."""
    (model, home), target, found = record.open(), record.target, []
    fresh, random = np.arange(len(record.domains[record.labeled]["targets"])), np.random.default_rng(0)
    geometry, weigh, evidence = Geometry(home.features, len(target.names), target.has_classes), few_labels.weigh, []

    def regardless(*arguments):
        evidence.append(weigh(*arguments))
        return np.inf, evidence[-1][1]

    for domain, stored in record.domains.items():
        if len(pool := np.random.default_rng(0).permutation(len(stored["targets"]))[:_MOST_SAMPLES]) < 24:
            continue
        features = stored["outputs"].take(pool).member_features
        picks = [("suggested", pool[typical_samples(features, _LABELS, np.zeros(len(pool), bool))])]
        counts = _FRESH_COUNTS if domain == record.labeled else [_LABELS]
        picks += [("random", random.permutation(pool)[:count]) for count in counts]
        score, moved = (
            target.score(stored["outputs"].matrix, stored["targets"]),
            geometry.has_moved(home.features.join(features)),
        )
        lost = target.has_classes and record.validation - score > 0.15
        for how, labeled in picks:
            read = stored["outputs"].take(np.concatenate([labeled, np.setdiff1d(pool, labeled)]))
            with mock.patch.object(few_labels, "weigh", regardless):
                updated, reason = fit(
                    Auto(), Site(model, None, home, target.as_matrix(stored["targets"][labeled]), read=read)
                )
            if not reason:
                rest = np.setdiff1d(np.arange(len(stored["targets"])), labeled)
                kind = "no shift" if domain == record.labeled else f"{'lost over 15' if lost else 'other sites'}, {how}"
                gains = {
                    "gain": gain(record, updated, domain, rest),
                    "at home": gain(record, updated, record.labeled, fresh),
                }
                found.append(
                    {
                        "task": record.task,
                        "target": target.name,
                        "kind": kind,
                        "moved": moved,
                        "evidence": evidence[-1][0],
                        **gains,
                    }
                )
    return found


def gated(rows: pd.DataFrame, limits: tuple[float, float]) -> pd.DataFrame:
    changed = rows["evidence"] > np.where(rows["moved"], *limits)
    return rows.assign(**{name: rows[name] * changed for name in ("gain", "at home")})


def merit(rows: pd.DataFrame) -> float:
    """A loss counts twice, and ten times where nothing shifted."""
    worth = rows["gain"] + np.where(rows["kind"] == "no shift", 9, 1) * rows["gain"].clip(upper=0)
    return task_mean(rows.assign(worth=worth), "worth")


def show(title: str, rows: pd.DataFrame) -> None:
    print(title)
    for (target, kind), part in rows.groupby(["target", "kind"]):
        print(
            f"  {target}, {kind}: {task_mean(part, 'gain'):+.1f} by task, {part['gain'].mean():+.1f} by site, at home "
            f"{task_mean(part, 'at home'):+.1f}; {(part['gain'] < -1).sum()} of {len(part)} lose over 1, at worst "
            f"{part['gain'].min():.1f}"
        )


@torch.no_grad()
def report(records: list[Record], data: Path) -> None:
    rows = pd.DataFrame(row for record in records if record.domains for row in cached(record, measure))
    show("With the shipped limits:", gated(rows, (few_labels._EVIDENCE_IF_MOVED, few_labels._EVIDENCE_IF_NOT)))
    left_out, best = with_task_left_out(
        itertools.product((0, 0.5, 1, 2), (2, 4, 6, 9)), lambda each: gated(rows, each), merit
    )
    show(f"With limits chosen without the scored task (on all tasks: {best}):", left_out)
