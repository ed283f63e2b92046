"""What a run finds out beside its scores."""

import csv
from typing import Any

from farshore.console import log, silent
from farshore.data.index import Index
from farshore.files import atomic
from farshore.inference.decisions import describe_guarantees, set_guarantees
from farshore.inference.evaluation import Evaluation
from farshore.inference.importance import column_importance
from farshore.inference.predictions import as_text
from farshore.inference.suspects import label_suspects
from farshore.predictors import Predictor
from farshore.predictors.evidence import Evidence
from farshore.report.analysis import Analysis
from farshore.report.privacy import places, shows_samples
from farshore.settings import Settings
from farshore.sites.columns import HasColumns
from farshore.storage.folder import RunFolder

_ENOUGH_HELD_OUT = 100


def guarantee(model: Predictor, evidence: Evidence, validation: Evaluation, settings: Settings) -> None:
    """Give a calibrated model its thresholds and conformal scores, and score `validation` under those thresholds."""
    set_guarantees(model, evidence.outputs, evidence.targets, settings.min_recall, evidence.groups)
    if settings.min_recall:
        validation.scores = model.scores()
        validation.scores.add(evidence.outputs, evidence.targets)
    for sentence in describe_guarantees(model.calibration):
        log.info("%s", sentence)


def findings(
    model: Predictor, evidence: Evidence, train: Index, data: Index, settings: Settings, folder: RunFolder
) -> dict[str, Any]:
    """The keys `importance` and `likely_wrong_labels`, where they apply. The suspects go into `analysis/`."""
    found: dict[str, Any] = {}
    if isinstance(model.modality, HasColumns) and (importance := _importance(model, evidence)):
        found["importance"] = importance
    if model.target.dense or settings.keep == "nothing":
        return found
    suspects = label_suspects(model, evidence, train)
    suspects["input"] = places(suspects["input"].tolist(), data, settings)
    if not shows_samples(settings):
        suspects = suspects[["input", "likely_wrong"]]
    with (
        atomic(Analysis(folder).suspects, sync=False) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows([suspects.columns, *(map(as_text, row) for row in suspects.to_numpy(object))])
    return found | {"likely_wrong_labels": int(suspects["likely_wrong"].sum())}


def _importance(model: Predictor, evidence: Evidence) -> dict[str, float] | None:
    """A refitted model knows every sample, so the one without the hold-out stands in, unless that is too small."""
    held_out = evidence.folds == 0
    if evidence.probe is None or held_out.sum() < _ENOUGH_HELD_OUT:
        return column_importance(model, evidence.samples)
    with silent():
        probe = evidence.probe()
    return column_importance(probe, evidence.samples.take(held_out))
