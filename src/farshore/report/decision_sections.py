"""Sections that help to decide with one run: its thresholds, its confidences, its columns and its labels."""

import csv
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from farshore.data.privacy import FEWEST_SAMPLES
from farshore.inference.decisions import describe_guarantees
from farshore.report import answer_charts
from farshore.report.analysis import VALIDATION, StoredRun, collected
from farshore.report.inputs import ReportInputs
from farshore.report.page import Page
from farshore.report.words import counted, percent

_BINS, _DOMAINS, _ROWS = 10, 5, 15


def collect_reliability(source: ReportInputs) -> dict[str, dict[str, list[float]]] | None:
    """By domain and tenth of confidence: the mean `confidence`, the share that is `right`, and the `count`."""
    model, target, found = source.predictor, source.predictor.target, {}
    if target.link == "identity":
        return None
    for name, each in ({VALIDATION: source.validation} | source.tests).items():
        known = target.has_value(each.targets)
        answers, truth = model.answers(each.outputs[known]), target.truth(each.targets[known])
        if target.has_classes:
            answers, truth = answers.amax(1), truth.gather(1, answers.argmax(1, keepdim=True))
        stated, right = answers.flatten().numpy(), truth.flatten().numpy()
        counts = np.bincount(bins := np.minimum(stated * _BINS, _BINS - 1).astype(int))
        if (kept := counts >= FEWEST_SAMPLES).any():
            means = ((np.bincount(bins, values)[kept] / counts[kept]).round(4).tolist() for values in (stated, right))
            found[name] = dict(zip(("confidence", "right"), means, strict=True)) | {"count": counts[kept].tolist()}
    return found or None


def reliability(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = (
        "Of the answers that were given with some probability, how many were right. Dots on the diagonal can be "
        "taken at their word, and below it the model is too sure. A larger dot stands for more answers."
    )
    with page.section("Can its confidence be trusted", intro):
        for run, found in collected(page, runs, "reliability"):
            curves = {name: found[name] for name in (*run.shown_domains(_DOMAINS - 1), VALIDATION) if name in found}
            gaps = ", ".join(f"{percent(_calibration_error(curve))} on {name}" for name, curve in curves.items())
            draw = partial(answer_charts.reliability, curves=curves, muted=VALIDATION)
            page.chart(f"reliability-{run.label}", draw, run.titled("reliability"), f"Confidence is off by {gaps}.")
            if len(runs) == 1:
                page.text(f"On average, confidence is off by {gaps}.", "small")


def _calibration_error(curve: dict[str, Any]) -> float:
    return float(np.average(np.abs(np.subtract(curve["confidence"], curve["right"])), weights=curve["count"]))


def thresholds(page: Page, run: StoredRun) -> None:
    if not (rules := run.metrics.get("min_recall")):
        return
    with page.section("Thresholds", "The scores by domain and by class are with these thresholds."):
        for sentence in describe_guarantees({"min_recall": rules}):
            page.text(sentence.replace("`", ""))
        recalls = [part.get("recall", part.get("tag_recall", {})) for part in run.details.values()]
        rows = [[name, rule["recall"], *(each.get(name) for each in recalls)] for name, rule in rules.items()]
        page.table("thresholds", ["recall", "asked for", *run.details], rows)


def importance(page: Page, run: StoredRun) -> None:
    if not (lost := run.metrics.get("importance")):
        return
    scoring = run.scoring
    intro = (
        f"How much worse the {scoring.title} gets when a column's cells are shuffled among labeled samples. Columns "
        "that repeat one another each show little, as the others stand in."
    )
    with page.section("Which columns matter", intro):
        unit = ", in points" * scoring.metric.is_share
        rows = [[name, scoring.show(value, "", run.metrics["validation"])] for name, value in lost.items()]
        page.table("importance", ["column", f"lost without it{unit}"], rows, _ROWS)


def label_suspects(page: Page, run: StoredRun) -> None:
    if not (count := run.metrics.get("likely_wrong_labels")) or not run.analysis.suspects.is_file():
        return
    intro = (
        f"The model's answers strongly contradict {counted(count, 'training label')}. Such a sample is mislabeled, or "
        "hard. analysis/label_suspects.csv lists the most suspect ones in order."
    )
    with page.section("Labels to check", intro), run.analysis.suspects.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))[: min(count, _ROWS)]
        if "label" in rows[0]:
            page.facts({row["input"]: f"labeled {row['label']}, answered {row['answer']}" for row in rows})
        else:
            page.text(" · ".join(row["input"] for row in rows))
