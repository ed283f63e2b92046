"""How answers compare with the truth where there is no confusion matrix: numbers, and a ROC curve for each tag."""

from typing import Any

import numpy as np

from farshore.inference.evaluation import Evaluation
from farshore.predictors import Predictor
from farshore.report.analysis import VALIDATION
from farshore.report.inputs import ReportInputs, evenly_spaced, shuffled_rows
from farshore.targets import Target
from farshore.targets.scores import auroc_by_column

_POINTS, _CURVE_POINTS = 400, 40
_TAGS, _TAG_DOMAINS = 45, 4
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def is_one_number(target: Target) -> bool:
    return target.link == "identity" and not target.dense and len(target.names) == 1


def has_tags(target: Target) -> bool:
    return target.link == "sigmoid" and not target.dense


def answers_and_truth(
    model: Predictor, evaluation: Evaluation, rows: Any = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Both (N, K), on the scale that users see."""
    answers, truth = model.answers(evaluation.outputs[rows]), model.target.truth(evaluation.targets[rows])
    return answers.numpy(), truth.numpy()


def collect_numbers(source: ReportInputs) -> dict[str, Any] | None:
    """Some pairs of a true and a predicted value from each domain, and the quantiles of all its residuals."""
    if not is_one_number((model := source.predictor).target):
        return None
    domains = {}
    for name, evaluation in ({VALIDATION: source.validation} | source.tests).items():
        predicted, true = (each[:, 0] for each in answers_and_truth(model, evaluation))
        rows = shuffled_rows(len(true), _POINTS)
        domains[name] = {"true": true[rows].tolist(), "predicted": predicted[rows].tolist()}
        domains[name]["residuals"] = np.quantile(predicted - true, _QUANTILES).tolist()
    return {"domains": domains, "radius": model.calibration.get("radius")}


def collect_tag_curves(source: ReportInputs) -> dict[str, dict[str, Any]] | None:
    """For the weakest tags, on validation and on the weakest test domains: the false and the true positive rates."""
    if not has_tags((model := source.predictor).target):
        return None
    from sklearn.metrics import roc_curve

    hardest = sorted(source.tests, key=lambda name: model.target.metric.sign * source.tests[name].scores.score())
    shown = {VALIDATION: source.validation} | {name: source.tests[name] for name in hardest[:_TAG_DOMAINS]}
    pairs = {name: answers_and_truth(model, evaluation) for name, evaluation in shown.items()}
    areas = np.stack([auroc_by_column(*pair) for pair in pairs.values()])
    weakest = np.argsort(np.nan_to_num(areas, nan=np.inf).min(0), kind="stable")[:_TAGS]
    curves: dict[str, dict[str, Any]] = {}
    for column in weakest.tolist():
        for (domain, (answers, truth)), area in zip(pairs.items(), areas[:, column], strict=True):
            if np.isfinite(area):
                rates = np.stack(roc_curve(truth[:, column], answers[:, column])[:2])
                thinned = rates[:, evenly_spaced(rates.shape[1], _CURVE_POINTS)]
                curves.setdefault(model.classes[column], {})[domain] = thinned.round(3).tolist()
    return curves
