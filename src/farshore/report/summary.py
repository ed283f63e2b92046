"""A run's scores as rows of text, for its model card and for a notebook."""

from typing import Any

from farshore.errors import listing
from farshore.report.scoring import Scoring, count_members

Table = tuple[list[str], list[list[str]]]
"""A header and rows."""
_BY_LABEL = {"iou": "IoU", "recall": "recall", "tag_auroc": "AUROC"}


def describe_run(metrics: dict[str, Any]) -> str:
    if "wrapped" in metrics:
        model = f"{metrics['backbone']}, a model for {metrics['modality']} data that was trained elsewhere"
        return f"{model}, checked on {listing(metrics['labeled'], 8)}"
    members = count_members(metrics)
    model = f"An ensemble of {members} models" if members > 1 else f"{metrics['method']} on {metrics['backbone']}"
    return f"{model}, for {metrics['modality']} data, with labels from {listing(metrics['labeled'], 8)}"


def _parts(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {"(validation)": metrics["validation_details"], **metrics["test_details"]}


def scores_by_site(metrics: dict[str, Any]) -> Table:
    scoring = Scoring.of(metrics)
    rows = [
        [
            name,
            f"{part['samples']:,}",
            scoring.show(part["score"]),
            scoring.span(part["interval"]),
            scoring.show(part["majority"]),
        ]
        for name, part in _parts(metrics).items()
    ]
    return ["site", "samples", scoring.title, "95% interval", scoring.constant], rows


def scores_by_label(metrics: dict[str, Any]) -> Table | None:
    """The weakest first. None for numbers."""
    parts = _parts(metrics)
    if not (key := next((each for each in _BY_LABEL if each in metrics["validation_details"]), None)):
        return None
    names = dict.fromkeys(name for part in parts.values() for name in part[key])
    order = sorted(names, key=lambda name: min(part[key].get(name, 1) for part in parts.values()))
    rows = [[name, *(f"{p[key][name]:.1%}" if name in p[key] else "" for p in parts.values())] for name in order]
    return [_BY_LABEL[key], *parts], rows
