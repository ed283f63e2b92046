"""The audit's `report.html`, for whoever must decide."""

from functools import partial
from pathlib import Path

from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.modalities.base import Modality
from farshore.report.page import Bar, Card, Page
from farshore.report.scoring import Scoring
from farshore.report.words import counted
from farshore.sites import audit_charts
from farshore.sites.causes import Cause
from farshore.sites.previews import picture_of, previews
from farshore.sites.scale import Scale
from farshore.sites.verdicts import Finding

_TITLE = "Can the model be trusted here?"
_PICTURED_CAUSES, _MOST_ROWS, _SAMPLE_SIDE = 3, 12, 192
_CHANGES = {
    "empty": "has gone empty",
    "new categories": "has new categories",
    "units": "is in other units",
    "offset": "has shifted",
    "spread": "has another spread",
    "unrelated": "seems shuffled",
    "narrowed": "keeps to a part of its range",
    "other dates": "has other dates",
}


def check_page_free(out: Path) -> None:
    if (page := out / "report.html").is_file() and _TITLE.encode() not in page.read_bytes()[:2000]:
        raise UsageError(f"--out {out} holds a report.html that is no audit, and would lose it. Choose another folder.")


def audit_page(sites: dict[str, Finding], scale: Scale, modality: Modality, run: Path, out: Path | None) -> Page:
    """Its figures are saved in `out`."""
    page = Page(out, _TITLE, f"An audit of the run {run}", Scoring(scale.metric))
    if len(sites) > 1:
        with page.section("All sites"):
            page.bars([_bar(name, site, scale) for name, site in sites.items()])
            page.text(_how_to_read(scale), "small")
    for name, site in sites.items():
        with page.section(name):
            page.text(headline(site), f"verdict {site.verdict}")
            page.bars([_bar(name, site, scale), Bar("on data like the training data", scale.validation, muted=True)])
            page.text(_how_to_read(scale), "small")
            for note in site.notes:
                page.text(note.replace("`", ""))
            _next_step(page, site)
            _causes(page, name, site, modality)
            _periods(page, name, site, scale)
            _details(page, name, site)
    return page


def headline(site: Finding) -> str:
    labels = counted(site.labeled, "label")
    how_sure = f"By {labels}, the model is" if site.labeled else "The model is very likely"
    return {
        "holds": f"✓ Holds. By {labels}, the model is good enough here.",
        "no-warning": "No warning. Nothing points to trouble, but only labels can show that the model holds.",
        "uncertain": f"Uncertain. {labels} cannot yet tell whether the model is good enough here."
        if site.labeled
        else "Uncertain. The model may have become worse here. Check it before you rely on it.",
        "fails": f"✗ Fails. {how_sure} not good enough here.",
    }[site.verdict]


def _bar(name: str, site: Finding, scale: Scale) -> Bar:
    remark = f"{site.verdict} · {counted(site.samples, 'sample')} · {counted(site.labeled, 'label')}"
    return Bar(name, site.estimate, list(site.interval), scale.limit, remark, tone=site.verdict)


def _how_to_read(scale: Scale) -> str:
    side = "above" if scale.metric.higher_is_better else "below"
    return (
        f"The bar is the estimated {scale.metric.title}, and the black bracket is its range. The upright mark is the "
        f"limit: the model is good enough {side} {scale.show(scale.limit)}. {scale.metric.meaning}"
    )


def _next_step(page: Page, site: Finding) -> None:
    if site.advice:
        page.text("What to do", "heading")
        page.text(site.advice.replace("`", ""))
    if site.command:
        page.text(site.command, "command")


def _causes(page: Page, name: str, site: Finding, modality: Modality) -> None:
    if not site.causes:
        return
    page.text("Why" if site.verdict in ("uncertain", "fails") else "What differs here", "heading")
    pictured = [cause for cause in site.causes if cause.picture is not None][:_PICTURED_CAUSES]
    for number, cause in enumerate(pictured, 1):
        if not isinstance(cause.picture, Index | None):
            page.chart(f"cause-{name}-{number}", partial(audit_charts.comparison, picture=cause.picture), cause.text)
    for cause in pictured:
        _samples(page, name, cause, modality)
    for cause in site.causes:
        if not any(cause is each for each in pictured):
            page.text(cause.text.replace("`", ""), "plain" if cause.at_stake else "small")


def _samples(page: Page, name: str, cause: Cause, modality: Modality) -> None:
    if isinstance(index := cause.picture, Index):
        shown = zip(index.meta["name"], previews(modality, index, _SAMPLE_SIDE), strict=True)
        cards = [
            Card(title, pictures=[("", picture_of(each))]) if "image" in each else Card(title, text=each["text"])
            for title, each in shown
        ]
        page.text(f"{cause.text} These show it best:")
        page.cards(f"samples-{name}", cards)


def _periods(page: Page, name: str, site: Finding, scale: Scale) -> None:
    if not site.periods:
        return
    page.text("Over time", "heading")
    caption = f"Each period's estimated {scale.metric.title}, with its range"
    page.chart(f"periods-{name}", partial(audit_charts.over_time, periods=site.periods, scale=scale), caption)
    rows = [
        (each.start, each.verdict, each.estimate, page.scoring.span(each.interval), each.samples, each.labeled)
        for each in reversed(site.periods)
    ]
    header = ("from", "verdict", scale.metric.title, "range", "samples", "labels")
    page.table(f"periods-{name}", header, rows, _MOST_ROWS, page.scoring)
    if warned := [each for each in site.periods if each.verdict in ("uncertain", "fails") and each.causes]:
        page.text(f"The latest warning is for the period from {warned[-1].start}. {warned[-1].causes[0].text}")


def _details(page: Page, name: str, site: Finding) -> None:
    if site.changes:
        page.text("Columns that have changed", "heading")
        rows = [(each.name, _CHANGES[each.kind], "yes" if each.matters else "not by itself") for each in site.changes]
        page.table(f"columns-{name}", ("column", "change", "does it matter?"), rows, _MOST_ROWS)
    if site.class_mix:
        page.text("What the site holds", "heading")
        shares = dict(sorted(site.class_mix.items(), key=lambda each: -each[1])) | {
            each: site.class_mix.get(each) for each in site.recall
        }
        header = ("class", "estimated share", *(("recall", "its range", "labels") if site.recall else ()))
        lines = [(each, share, *(_recall(site, each) if site.recall else ())) for each, share in shares.items()]
        page.table(f"classes-{name}", header, lines, _MOST_ROWS)
        if site.recall:
            page.text("A class's recall is the share of its samples that the model gets right.", "small")


def _recall(site: Finding, name: str) -> tuple[float | None, str | None, int]:
    if (found := site.recall.get(name)) is None:
        return None, None, 0
    return found["estimate"], "{:.0%} to {:.0%}".format(*found["interval"]), found["labeled"]
