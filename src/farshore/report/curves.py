"""Scores on test and unlabeled domains over training, computed afterwards from snapshots."""

from typing import Any

from farshore.data.index import Index
from farshore.inference.screening import find_problems
from farshore.predictors.network import NetworkPredictor
from farshore.report.inputs import ReportInputs, metric_only, shuffled_rows, using_snapshot

_SAMPLES, _MASKS = 1000, 24


def collect_curves(source: ReportInputs) -> dict[str, Any] | None:
    if not source.settings.curves or len(snapshots := source.snapshots()) < 2:
        return None
    model, roles = source.model, source.roles
    most = _MASKS if model.target.dense else _SAMPLES
    parts = [
        (name, "test", each.index.take(shuffled_rows(len(each.index), most))) for name, each in source.tests.items()
    ]
    for name in roles.unlabeled_domains:
        if name not in roles.labeled_domains + roles.test_domains:
            parts.append((name, "unlabeled", _scorable(model, source.index.of(name), most)))
    if not (parts := [part for part in parts if len(part[2])]):
        return None
    lines: list[dict[str, Any]] = [{"domain": name, "role": role, "scores": []} for name, role, _ in parts]
    for step, path in snapshots.items():
        with using_snapshot(model, path):
            for line, (name, _, index) in zip(lines, parts, strict=True):
                line["scores"].append(metric_only(model, index, f"Scoring {name} at step {step}"))
    return {"steps": list(snapshots), "lines": lines, "most": most}


def _scorable(model: NetworkPredictor, index: Index, most: int) -> Index:
    """Some samples with a label that the model knows. Training never read these labels, so they are checked here."""
    index = index.take(model.target.scorable(index.meta["label"]))
    if not len(index := index.take(shuffled_rows(len(index), most))):
        return index
    bad = [problem.where for problem in find_problems(model.modality, index) if problem.fatal]
    return index.take(~index.meta["name"].isin(bad).to_numpy())
