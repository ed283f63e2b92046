"""The audit's `report.html`."""

from pathlib import Path

from farshore.errors import UsageError
from farshore.report.page import Bar, Card, Page
from farshore.report.scoring import Scoring
from farshore.sites.auditing import Auditor, Site
from farshore.sites.kept import PREVIEW_SIDE, KeptSamples
from farshore.sites.neighbours import nearest, side_by_side
from farshore.sites.previews import picture_of, previews

_SHOWN, _COLUMNS = 6, 12
_TITLE = "Can the model be trusted here?"
_VERDICTS = {"holds": "the model holds", "uncertain": "it is uncertain", "fails": "the model fails"}


def check_page_free(out: Path) -> None:
    if (page := out / "report.html").is_file() and _TITLE.encode() not in page.read_bytes()[:2000]:
        raise UsageError(f"--out {out} holds a report.html that is no audit, and would lose it. Choose another folder.")


def write_audit_page(auditor: Auditor, sites: dict[str, Site], run: Path, out: Path) -> None:
    scale, measure = auditor.scale, auditor.measure
    page = Page(out, _TITLE, f"An audit of {run}", Scoring(scale.metric))
    with page.section("Verdicts"):
        bars = [
            Bar(name, site.assessment.estimate, site.assessment.interval, scale.score(scale.limit), _remark(site))
            for name, site in sites.items()
        ]
        page.bars([*bars, Bar("validation", scale.score(scale.baseline), muted=True)])
        page.text(
            f"Each bar is the estimated {measure}, and the black bracket its range. A model holds if it is very "
            f"likely better than the orange mark, {scale.show(scale.limit)}. Without labels no audit can see that "
            "the labels have changed their meaning.",
            "small",
        )
        rows = [
            (name, site.assessment.verdict, site.assessment.estimate, *site.assessment.interval)
            for name, site in sites.items()
        ]
        page.table("verdicts", ("site", "verdict", measure, "from", "to"), rows, scoring=page.scoring)
    for name, site in sites.items():
        with page.section(name):
            page.text(f"At {name}, {_VERDICTS[site.assessment.verdict]}.", "lead")
            for reason in site.assessment.reasons:
                page.text(reason.replace("`", ""))
            if site.changes:
                _columns(page, name, site)
            else:
                _unfamiliar_samples(page, name, site, auditor)
    page.write(out / "report.html")


def _remark(site: Site) -> str:
    return f"{site.assessment.verdict} · {site.samples:,} samples · {site.labeled:,} labeled"


def _columns(page: Page, name: str, site: Site) -> None:
    page.text("The columns that moved most", "heading")
    rows = [(change.column, change.training, change.site, f"{change.size:.1f}") for change in site.changes]
    page.table(f"columns-{name}", ("column", "in training", "here", "move"), rows, _COLUMNS)
    page.text("Numbers show their median and their middle 90%. A move of 1 is one standard deviation.", "small")


def _unfamiliar_samples(page: Page, name: str, site: Site, auditor: Auditor) -> None:
    kept, model, seen = KeptSamples.load(auditor.folder), auditor.model, site.seen
    rows = site.unfamiliar.topk(min(_SHOWN, len(seen))).indices
    index, cards = site.index.take(rows.numpy()), []
    shown, closest = kept.previews if kept else [], []
    if kept and shown:
        training = kept.features
        among = side_by_side([each[: len(shown)] for each in training], training)
        closest = nearest(side_by_side(seen.take(rows).features, training), among, 1)[1][:, 0].tolist()
    for place, preview in enumerate(previews(model.modality, index, 2 * PREVIEW_SIDE)):
        card = Card(index.meta["name"].iloc[place], f"unfamiliar {float(site.unfamiliar[rows[place]]):.2f}")
        pair = [("here", preview)]
        if kept and closest:
            known = model.target.has_classes and not model.target.dense
            label = f": {model.classes[int(kept.targets[closest[place]])]}" if known else ""
            pair.append((f"nearest in training{label}", shown[closest[place]]))
        card.pictures = [(caption, picture_of(each)) for caption, each in pair if "image" in each]
        card.text = " ⟷ ".join(f"{caption}: “{each['text']}”" for caption, each in pair if "text" in each)
        cards.append(card)
    page.text("The least familiar samples", "heading")
    page.cards(f"unfamiliar-{name}", cards)
    note = f"is the nearest of the {len(shown)} that the run keeps previews of"
    page.text(f"Each training sample {note}." if shown else "The run keeps no previews of training samples.", "small")
