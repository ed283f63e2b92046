"""Sections on what models get right and wrong. Each takes one run, or a study's runs of one task."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from farshore.errors import listing
from farshore.inference.masks import PALETTE
from farshore.report import charts
from farshore.report.analysis import VALIDATION, StoredRun, collected
from farshore.report.answer_sections import predicted_against_true, residuals, tag_curves
from farshore.report.decision_sections import reliability
from farshore.report.page import Card, Page
from farshore.report.scoring import rounded
from farshore.report.words import percent

_MATRICES, _MATRIX_CLASSES, _TABLE_CLASSES = 4, 20, 30
_BY_LABEL = (
    ("iou", "class", "the overlap of predicted and true area (IoU)"),
    ("recall", "class", "the share of its samples that are recognized (recall)"),
    ("tag_auroc", "tag", "the AUROC: how well it is ranked, where guessing scores 50%"),
)
"""The keys of a domain's details that hold a share for each label. The first that a run has is shown."""


def classes(page: Page, runs: Sequence[StoredRun]) -> None:
    if not (offered := [each for each in _BY_LABEL if each[0] in runs[0].details[VALIDATION]]):
        return
    key, noun, what = offered[0]
    intro = f"For each {noun}, {what}. A dash means that it cannot be scored there."
    with page.section(f"{noun.capitalize()} by {noun}", intro):
        columns = {
            run.titled(domain): part[key]
            for domain in (runs[0].details if len(runs) == 1 else runs[0].shown_domains(1))
            for run in runs
            if (part := run.details.get(domain))
        }
        rows = [[name, *(column.get(name) for column in columns.values())] for name in runs[0].classes]
        if len(rows) > _TABLE_CLASSES:
            rows.sort(key=lambda row: np.mean([cell for cell in row[1:] if cell is not None] or [2]))
            page.text(f"These are the {_TABLE_CLASSES} weakest of {len(rows):,}; figures/classes.csv has all.", "small")
        page.table("classes", [noun, *columns], rows, _TABLE_CLASSES)


def confusions(page: Page, runs: Sequence[StoredRun]) -> None:
    if not (runs := [run for run in runs if run.analysis.confusions.is_file()]):
        return
    intro = "Each row is a true class, and shows in percent which answers it got. The diagonal holds the right ones."
    with page.section("What is taken for what", intro):
        domains = runs[0].shown_domains(_MATRICES if len(runs) == 1 else 1)
        if len(runs[0].metrics["test"]) > len(domains):
            page.text(f"Drawn where the score is lowest: {listing(domains)}.", "small")
        if len(runs[0].classes) > _MATRIX_CLASSES:
            page.text(f"Drawn for the {_MATRIX_CLASSES} classes that are confused most.", "small")
        for domain in domains:
            for run in runs:
                _confusion(page, run, domain)


def _confusion(page: Page, run: StoredRun, domain: str) -> None:
    true, predicted, counts = cells = run.analysis.read_confusion(list(run.details).index(domain))
    errors = cells[:, true != predicted]
    pairs = errors[:2, np.argsort(-errors[2], kind="stable")[: _MATRIX_CLASSES**2]].T
    shown = sorted(list(dict.fromkeys([*pairs.ravel().tolist(), *range(len(run.classes))]))[:_MATRIX_CLASSES])
    inside, shares = np.isin(cells[:2], shown).all(0), np.zeros((len(shown), len(shown)))
    shares[tuple(np.searchsorted(shown, cells[:2, inside]))] = (counts / np.bincount(true, counts)[true])[inside]
    names, alt = [run.classes[number] for number in shown], "Nothing is confused."
    if len(pairs):
        alt = f"Most often, {run.classes[pairs[0, 0]]} is taken for {run.classes[pairs[0, 1]]}."
    draw = partial(charts.matrix, shares=shares, rows=names, columns=names, labels=("predicted", "true"))
    title = run.titled(domain)
    page.chart(f"confusion-{title}", draw, title, f"Confusion matrix of {title}. {alt}")


def mistakes(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = "The wrong answers that were given with most confidence. They often reveal a wrong label or a shortcut."
    with page.section("Confident mistakes", intro):
        _samples(page, runs, "mistakes")
    intro = "The answers that are furthest from the true value. They often reveal a wrong label or another unit."
    with page.section("Largest errors", intro):
        _samples(page, runs, "errors")


def _samples(page: Page, runs: Sequence[StoredRun], name: str) -> None:
    for run, found in collected(page, runs, name):
        if run.label:
            page.text(run.label, "heading")
        if found["sampled"]:
            page.text("An evenly spread part of the samples was searched.", "small")
        if cards := [_card(run, item) for item in found["items"][: None if len(runs) == 1 else 6]]:
            page.cards(f"{name}-{run.label}", cards)
        else:
            page.text("No mistake was found.")


def _card(run: StoredRun, item: dict) -> Card:
    if "error" in item:
        truth, predicted, error = (rounded(item[key], item["error"], 3) for key in ("truth", "predicted", "error"))
        title, remark = f"{truth}, predicted as {predicted}", f"off by {error}"
    else:
        title, remark = f"{item['truth']}, taken for {item['predicted']}", f"{percent(item['confidence'])} sure"
        if "tag" in item:
            title, remark = title.replace(";", " + "), f"{remark} about {item['tag']}"
    pictures = [("", run.analysis.read_image(item["image"]))] if "image" in item else []
    return Card(title, f"{remark} · {_where(item)}", pictures, item.get("text", ""))


def _where(item: dict) -> str:
    return item["name"] if item["name"].startswith(f"{item['domain']}/") else f"{item['domain']} · {item['name']}"


def masks(page: Page, runs: Sequence[StoredRun]) -> None:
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


def sections(page: Page, runs: Sequence[StoredRun]) -> None:
    for section in (masks, predicted_against_true, residuals, classes, tag_curves, confusions, reliability, mistakes):
        section(page, runs)
