"""Sections on what models get right and wrong. Each takes one run, or a study's runs of one task."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from farshore.errors import listing
from farshore.inference.masks import PALETTE
from farshore.report import charts
from farshore.report.analysis import VALIDATION, Stored
from farshore.report.page import Card, Page
from farshore.report.words import percent

_MATRICES, _MATRIX_CLASSES, _TABLE_CLASSES = 4, 20, 30


def collected(page: Page, runs: Sequence[Stored], name: str) -> list[tuple[Stored, dict]]:
    """The runs that have this part of the analysis, with it. The page is told why others lack it."""
    for note in dict.fromkeys(filter(None, ((run.analysis.read("notes") or {}).get(name) for run in runs))):
        page.text(note, "note")
    return [(run, found) for run in runs if (found := run.analysis.read(name)) is not None]


def classes(page: Page, runs: Sequence[Stored]) -> None:
    dense = runs[0].metrics["metric"] == "miou"
    what = "overlap of predicted and true area (IoU)" if dense else "share of samples that are recognized (recall)"
    with page.section("Class by class", f"For each class, the {what}. A dash means that it does not occur there."):
        columns = {
            run.titled(domain): part["iou" if dense else "recall"]
            for domain in (runs[0].details if len(runs) == 1 else _hardest(runs[0])[:1])
            for run in runs
            if (part := run.details.get(domain))
        }
        rows = [[name, *(column.get(name) for column in columns.values())] for name in runs[0].classes]
        if len(rows) > _TABLE_CLASSES:
            rows.sort(key=lambda row: np.mean([cell for cell in row[1:] if cell is not None] or [2]))
            page.text(f"These are the {_TABLE_CLASSES} weakest of {len(rows):,}; figures/classes.csv has all.", "small")
        page.table("classes", ["class", *columns], rows, _TABLE_CLASSES)


def confusions(page: Page, runs: Sequence[Stored]) -> None:
    intro = "Each row is a true class, and shows in percent which answers it got. The diagonal holds the right ones."
    with page.section("What is taken for what", intro):
        domains = _hardest(runs[0])
        if len(domains) > (most := _MATRICES if len(runs) == 1 else 1):
            page.text(f"Drawn where the score is lowest: {listing(domains[:most])}.", "small")
        if len(runs[0].classes) > _MATRIX_CLASSES:
            page.text(f"Drawn for the {_MATRIX_CLASSES} classes that are confused most.", "small")
        for domain in list(dict.fromkeys([*domains, VALIDATION]))[:most]:
            for run in runs:
                _confusion(page, run, domain)


def _hardest(run: Stored) -> list[str]:
    return sorted(run.metrics["test"], key=run.metrics["test"].get) or [VALIDATION]


def _confusion(page: Page, run: Stored, domain: str) -> None:
    counts = run.analysis.read_confusion(list(run.details).index(domain), len(run.classes))
    errors = counts - np.diag(counts.diagonal())
    pairs = np.argwhere(errors)[np.argsort(-errors[errors > 0], kind="stable")[: _MATRIX_CLASSES**2]]
    shown = sorted(list(dict.fromkeys([*pairs.ravel().tolist(), *range(len(counts))]))[:_MATRIX_CLASSES])
    shares = counts[np.ix_(shown, shown)] / counts.sum(1)[shown, None].clip(min=1)
    names, alt = [run.classes[number] for number in shown], "Nothing is confused."
    if len(pairs):
        alt = f"Most often, {run.classes[pairs[0, 0]]} is taken for {run.classes[pairs[0, 1]]}."
    draw = partial(charts.matrix, shares=shares, rows=names, columns=names, labels=("predicted", "true"))
    title = run.titled(domain)
    page.chart(f"confusion-{title}", draw, title, f"Confusion matrix of {title}. {alt}")


def mistakes(page: Page, runs: Sequence[Stored]) -> None:
    intro = "The wrong answers that were given with most confidence. They often reveal a wrong label or a shortcut."
    with page.section("Confident mistakes", intro):
        for run, found in collected(page, runs, "mistakes"):
            if run.label:
                page.text(run.label, "heading")
            if found["sampled"]:
                page.text("An evenly spread part of the samples was searched.", "small")
            cards = [
                Card(
                    f"{item['truth']}, taken for {item['predicted']}",
                    f"{percent(item['confidence'])} sure · {_where(item)}",
                    [("", run.analysis.read_image(item["image"]))] if "image" in item else [],
                    item.get("text", ""),
                )
                for item in found["items"][: None if len(runs) == 1 else 6]
            ]
            if cards:
                page.cards(f"mistakes-{run.label}", cards)
            else:
                page.text("No mistake was found.")


def _where(item: dict) -> str:
    return item["name"] if item["name"].startswith(f"{item['domain']}/") else f"{item['domain']} · {item['name']}"


def masks(page: Page, runs: Sequence[Stored]) -> None:
    with page.section("Examples", "Images drawn at random, with their true and their predicted masks."):
        if not (found := collected(page, runs, "masks")):
            return
        cards, present, first = [], set(), found[0][0]
        for items in zip(*(each for _, each in found), strict=False):
            pictures = [(kind, first.analysis.read_image(items[0][kind])) for kind in ("image", "truth")]
            for (run, _), item in zip(found, items, strict=True):
                pictures.append((run.label or "prediction", run.analysis.read_image(item["predicted"])))
                present.update(item["classes"])
            cards.append(Card("", _where(items[0]), pictures))
        colours = ["#" + bytes(colour).hex() for colour in (PALETTE * 255).astype(np.uint8)]
        page.legend({first.classes[number]: colours[number] for number in sorted(present)} | {"not scored": "#000"})
        page.cards("masks", cards)


def sections(page: Page, runs: Sequence[Stored]) -> None:
    for section in (masks, classes, confusions, mistakes):
        section(page, runs)
