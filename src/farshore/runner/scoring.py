"""A saved model's scores on the test domains: plain, or in a study after adaptation or at an oracle's checkpoint."""

from pathlib import Path
from typing import Any

from farshore.console import log
from farshore.data.index import Index
from farshore.data.roles import test_samples
from farshore.errors import UsageError
from farshore.inference.evaluation import Evaluation, evaluate
from farshore.predictors import Predictor
from farshore.predictors.network import NetworkPredictor
from farshore.report.inputs import metric_only, using_snapshot
from farshore.report.scoring import ORACLE
from farshore.runner.prepare import Prepared
from farshore.sites import adaptation
from farshore.storage.folder import RunFolder


def score_test_domains(
    model: Predictor, prepared: Prepared, index: Index
) -> tuple[dict[str, Evaluation], dict[str, Any]]:
    """Each test domain's evaluation, and the keys that mark them in the metrics. The model stays as it is."""
    settings, folder, roles = prepared.job.settings, prepared.job.folder, prepared.roles
    adapt = settings.adapt if settings.adapt and _adaptable(model, settings.adapt) else None
    snapshots = _last_stage(model, folder) if settings.selection == ORACLE else {}
    tests, choices = {}, {}
    for name in roles.test_domains:
        labeled, step = roles.test.of(name), None
        if settings.selection == ORACLE:
            step, fair_score = _best_step(model, snapshots, labeled, name)
            choices[name] = {"step": step, "score_without": fair_score}
        with using_snapshot(model, None if step is None else snapshots[step]):
            scored = adaptation.adapt(model, folder, _inputs(index, name, prepared), adapt) if adapt else model
            tests[name] = evaluate(scored, labeled, f"Testing {name}")
    marks = {"adapt": adapt} if settings.adapt else {}
    return tests, marks | ({"selection": ORACLE, "oracle": choices} if settings.selection == ORACLE else {})


def _adaptable(model: Predictor, method: str) -> bool:
    """A study's methods differ in their layers, so one that lacks them keeps its plain scores."""
    try:
        adaptation.find_adapter(model, method)
    except UsageError as error:
        log.warning("The scores of %s are without adaptation: %s", model.settings.method, error)
        return False
    return True


def _inputs(index: Index, domain: str, prepared: Prepared) -> Index:
    """All readable samples of a test domain, those without a label too, as `evaluate` adapts to them."""
    samples = test_samples(index, domain)
    return samples.take(~samples.meta["name"].isin([problem.where for problem in prepared.skipped]).to_numpy())


def _last_stage(model: Predictor, folder: RunFolder) -> dict[int, Path]:
    """The snapshots that an oracle may choose, by step. An ensemble, or a model solved in one go, has none."""
    if not isinstance(model, NetworkPredictor) or not folder.log.is_file():
        return {}
    records = folder.read_log()
    start = max((each["step"] for each in records if each["event"] == "stage"), default=0)
    steps = [each["step"] for each in records if each["event"] == "validation" and each["step"] > start]
    return {step: folder.snapshot(step) for step in steps if folder.snapshot(step).is_file()}


def _best_step(model: Predictor, snapshots: dict[int, Path], index: Index, domain: str) -> tuple[int | None, float]:
    """None where no snapshot beats the saved model; and that model's score."""
    scores: dict[int | None, float] = {None: metric_only(model, index, f"Scoring {domain}")}
    for step, path in snapshots.items():
        with using_snapshot(model, path):
            scores[step] = metric_only(model, index, f"Scoring {domain} at step {step}")
    return max(scores, key=lambda step: model.target.metric.sign * scores[step]), scores[None]
