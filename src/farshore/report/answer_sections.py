"""Sections on numbers and on tags. Each takes one run, or a study's runs of one task."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from farshore.errors import listing
from farshore.report import answer_charts
from farshore.report.analysis import VALIDATION, StoredRun, collected
from farshore.report.page import Page
from farshore.report.scoring import rounded
from farshore.report.words import percent

_DOMAINS, _BOXES, _TAGS_IN_CHART = 4, 30, 9


def predicted_against_true(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = (
        "Each dot is a sample; right answers lie on the diagonal. A dot in the shaded band has its true value inside "
        "its 90% interval. A cloud that is flatter than the diagonal means that answers are drawn towards the mean."
    )
    with page.section("Predicted against true", intro):
        for run, found in collected(page, runs, "numbers"):
            for domain in runs[0].shown_domains(_DOMAINS if len(runs) == 1 else 1):
                part, title = found["domains"][domain], run.titled(domain)
                pairs = {"true": part["true"], "predicted": part["predicted"], "radius": found["radius"]}
                score = f"{run.scoring.title} {run.scoring.show(run.details[domain]['score'])}"
                alt = f"Predicted against true values of {len(part['true']):,} samples of {title}, with {score}."
                page.chart(
                    f"predicted-{title}", partial(answer_charts.against_truth, **pairs), f"{title}: {score}", alt
                )


def residuals(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = (
        "A residual is the answer less the true value. A box holds the middle half of them, and its whiskers 90%. "
        "A box that lies to one side of zero is an offset, which a few labels from that place can correct."
    )
    with page.section("Residuals by domain", intro):
        rows = []
        for run, found in collected(page, runs, "numbers"):
            boxes = {name: found["domains"][name]["residuals"] for name in run.shown_domains(_BOXES)}
            alt = listing(f"the median on {name} is {box[2]:.3g}" for name, box in boxes.items())
            draw = partial(answer_charts.boxes, quantiles=boxes, radius=found["radius"])
            page.chart(f"residuals-{run.label}", draw, run.titled("predicted less true"), f"Residuals: {alt}.")
            rows += [
                _residual_row(run.titled(name), found["domains"][name], part) for name, part in run.details.items()
            ]
        if rows:
            page.table("residuals", ["domain", "5%", "median", "95%", "inside the 90% interval"], rows, _BOXES)


def _residual_row(title: str, collected_part: dict[str, Any], details: dict[str, Any]) -> list[str]:
    low, _, median, _, high = collected_part["residuals"]
    ends = (rounded(value, max(abs(low), abs(high)), 3) for value in (low, median, high))
    return [title, *ends, percent(details.get("coverage"))]


def tag_curves(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = (
        "A ROC curve for each tag, the weakest first: as the threshold falls, the share of its samples that are found "
        "(up) against the share of the others that get it wrongly (right). The diagonal is guessing."
    )
    with page.section("A curve for each tag", intro):
        for run, found in collected(page, runs, "tags"):
            tags = list(found)[: None if len(runs) == 1 else _TAGS_IN_CHART]
            if len(tags) < len(run.classes):
                page.text(f"{run.titled(str(len(tags)))} of {len(run.classes):,} tags are drawn.", "small")
            domains = list(dict.fromkeys(name for curves in found.values() for name in curves))
            for start in range(0, len(tags), _TAGS_IN_CHART):
                curves = {tag: found[tag] for tag in tags[start : start + _TAGS_IN_CHART]}
                draw = partial(answer_charts.roc_grid, curves=curves, domains=domains, muted=VALIDATION)
                title = run.titled(f"tags {start + 1} to {start + len(curves)}")
                page.chart(f"roc-{title}", draw, title, f"ROC curves of {listing(curves, _TAGS_IN_CHART)}.")
