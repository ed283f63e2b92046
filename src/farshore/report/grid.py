"""Sections on a study's grid: ablations, sensitivity, and the score as unlabeled domains are added."""

import json
from collections import defaultdict
from functools import partial
from typing import Any

from farshore.report import charts
from farshore.report.charts import Line
from farshore.report.page import Bar, Page
from farshore.report.scoring import Scoring, constant_scores
from farshore.report.words import PLAIN, row_name

BRACKETS = "A black bracket spans one standard deviation over seeds to each side."
_UNLABELED = "unlabeled"
_LINES, _BARS = 8, 40
Rows = dict[str, dict[str, Any]]


def bar(name: str, row: dict[str, Any], metrics: dict[str, Any], remark: str) -> Bar:
    ends = Scoring.of(metrics).clip([row["mean"] - row["std"], row["mean"] + row["std"]])
    constant = (constant_scores(metrics["runs"]) or {}).get("mean")
    spread = ends if len(metrics["seeds"]) > 1 else None
    return Bar(row_name(name), row["mean"], spread, constant, remark, row["method"] == PLAIN)


def sections(page: Page, metrics: dict[str, Any]) -> None:
    rows = {name: row for name, row in metrics["summary"].items() if row["mean"] is not None}
    intro = "The score on the test domains as the model gets more domains without labels."
    with page.section("Adding unlabeled domains", intro):
        if any(_UNLABELED in row["grid"] for row in rows.values()):
            _sensitivity(page, metrics, rows, _UNLABELED)
    intro = "Test scores with parts of a method left out or set differently. Choose settings by validation, not here."
    with page.section("Ablations and sensitivity", intro):
        keys = dict.fromkeys(key for row in rows.values() for key in row["grid"] if key != _UNLABELED)
        for key in keys:
            _sensitivity(page, metrics, rows, key)
        if keys and len(rows) <= _BARS:
            show = page.scoring.show
            bars = [bar(name, row, metrics, f"validation {show(row['validation'])}") for name, row in rows.items()]
            page.bars(bars)
            page.save_bars("ablations", bars)
            if len(metrics["seeds"]) > 1:
                page.text(BRACKETS, "small")


def _sensitivity(page: Page, metrics: dict[str, Any], rows: Rows, key: str) -> None:
    """One line for each method and each choice of its other settings."""
    groups: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    values: dict[str, Any] = {}
    for row in (row for row in rows.values() if key in row["grid"]):
        others = [f"{name.rpartition('.')[2]}={_text(value)}" for name, value in row["grid"].items() if name != key]
        groups[" ".join([row["method"], *others])][_text(row["grid"][key])] = row
        values[_text(row["grid"][key])] = row["grid"][key]
    plain = rows.get(metrics["selected"].get(PLAIN))
    if key == _UNLABELED and plain:
        values["0"] = 0
        for points in groups.values():
            points.setdefault("0", plain)
    if not (lines := {name: points for name, points in groups.items() if len(points) > 1}):
        return
    numeric = all(isinstance(value, int | float) for value in values.values())
    ticks, series = sorted(values, key=values.__getitem__) if numeric else list(values), []
    for name, points in list(lines.items())[:_LINES]:
        x = [place for place, tick in enumerate(ticks) if tick in points]
        y, error = ([points[ticks[place]][part] for place in x] for part in ("mean", "std"))
        series.append(Line(name, x, y, error=error if len(metrics["seeds"]) > 1 else None))
    scoring = page.scoring
    alt = "; ".join(f"{line.name} goes from {scoring.span([line.y[0], line.y[-1]])}" for line in series)
    if plain and key not in plain["grid"]:
        series.append(Line(row_name(PLAIN), [0, len(ticks) - 1], [plain["mean"]] * 2, reference=True))
    label = "unlabeled domains" if key == _UNLABELED else key
    labels = label, f"test {scoring.label}"
    draw = partial(charts.lines, series=series, labels=labels, scale=scoring.scale, ticks=ticks)
    page.chart(f"sensitivity-{key}", draw, f"By {label}", f"As {label} goes from {ticks[0]} to {ticks[-1]}: {alt}.")
    if len(lines) > _LINES:
        page.text(f"The first {_LINES} of {len(lines)} lines are drawn; the table of tasks has all.", "small")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
