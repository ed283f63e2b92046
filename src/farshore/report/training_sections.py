"""Sections on how models learned and what they look at. Each takes one run, or a study's runs of one task."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image

from farshore.data.privacy import FEWEST_SAMPLES
from farshore.report import charts
from farshore.report.analysis import StoredRun, collected
from farshore.report.charts import Line
from farshore.report.page import Card, Page
from farshore.report.privacy import NOTE
from farshore.report.words import percent

_ROWS, _LINES, _HEADS = 20, 9, 20
_HEAT_SIDE = 224


def learning(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = "The score on held-out samples of the labeled domains as training went on. Dotted lines mark any stages."
    with page.section("Training", intro + _of_lead(runs)):
        curves = {run.label: found for run, found in collected(page, runs, "curves")}
        for run in runs:
            _learning(page, run, curves.get(run.label), losses=len(runs) == 1)
        if curves:
            page.text(
                "Test and unlabeled domains were scored after training, from stored weights, on up to "
                f"{next(iter(curves.values()))['most']:,} samples each. Their labels had no say in the stored model.",
                "small",
            )


def _of_lead(runs: Sequence[StoredRun]) -> str:
    return " Of an ensemble, this shows the member with the largest weight." * any(run.members > 1 for run in runs)


def _marks(run: StoredRun) -> dict[int, str]:
    stages = run.events("stage")
    marks: dict[int, str] = {}
    named = [(each["step"], f"stage {n}: {each['stage']}") for n, each in enumerate(stages, 1) if n > 1]
    for step, text in named + [(each["step"], each["label"]) for each in run.events("mark")][:_LINES]:
        marks[step] = f"{marks[step]}, {text}" if step in marks else text
    return marks


def _learning(page: Page, run: StoredRun, curves: dict | None, losses: bool) -> None:
    validations, scoring = run.events("validation"), run.scoring
    steps, scores = [each["step"] for each in validations], [each["score"] for each in validations]
    if len(set(steps)) < 2:
        return
    series = [Line("validation", steps, scores)]
    for line in curves["lines"][:_LINES] if curves else ():
        assert curves
        series.append(Line(f"{line['domain']} ({line['role']})", curves["steps"], line["scores"], dashed=True))
    at = dict(zip(steps, scores, strict=True))
    kept = [(step, at[step]) for each in run.events("kept") if (step := each["kept_step"]) in at]
    labels = "step", scoring.label
    draw = partial(charts.lines, series=series, labels=labels, scale=scoring.scale, marks=_marks(run), kept=kept)
    ends = f"from {scoring.show(scores[0])} to {scoring.show(scores[-1])}"
    alt = f"Validation {scoring.title} goes {ends} in {steps[-1]:,} steps."
    page.chart(f"learning-{run.label}", draw, run.label or f"Score ({scoring.direction})", alt)
    if not losses:
        return
    series = [Line("validation", steps, [each["loss"] for each in validations])]
    trained = [each for each in run.events("progress", "validation") if "loss" in each["train"]]
    for stage in (stages := dict.fromkeys(each["stage"] for each in trained)):
        x, y = zip(*((each["step"], each["train"]["loss"]) for each in trained if each["stage"] == stage), strict=True)
        series.append(Line(f"training ({stage})" if len(stages) > 1 else "training", x, y))
    draw = partial(charts.lines, series=series, labels=("step", "loss"), scale=1, marks=_marks(run))
    page.chart("loss", draw, "Loss (lower is better)", "The training and the validation loss at each step.")


def embedding(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = (
        "t-SNE places samples near those that the model finds alike. In a model that travels well, "
        "dots gather by label and the domains mix. Distances between clusters mean little."
    )
    colourings: dict[str, tuple[str, Callable[..., None]]] = {
        "labels": ("class", charts.scatter),
        "values": ("value", charts.shaded_scatter),
        "domains": ("domain", charts.scatter),
    }
    with page.section("Map of the features", intro + _of_lead(runs)):
        maps = collected(page, runs, "tsne")
        if any("domains" not in found for _, found in maps):
            page.text(f"Each dot is the centre of {FEWEST_SAMPLES} to {2 * FEWEST_SAMPLES - 1} samples.", "small")
        for run, found in maps:
            for number, each in enumerate(found["maps"], 1):
                stage = f"after stage {number} ({each['stage']})" if len(found["maps"]) > 1 else ""
                singles = {key: {"points": each["points"], "labels": found[key]} for key in colourings if key in found}
                for key, dots in each.get("groups", singles).items():
                    by, chart = colourings[key]
                    title = run.titled(f"by {by}", stage)
                    draw = partial(chart, points=np.array(dots["points"]), labels=dots["labels"])
                    page.chart(f"tsne-{title}", draw, title, f"t-SNE with {len(dots['points']):,} dots, {title}.")


def gradcam(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = "Images drawn at random. Bright, warm areas spoke most for the answer, by Grad-CAM; it is a rough guide."
    with page.section("Where the model looks", intro + _of_lead(runs)):
        found, cards = collected(page, runs, "gradcam"), []
        for items in zip(*(each for _, each in found), strict=False):
            image = found[0][0].analysis.read_image(items[0]["image"])
            image = image.resize((_HEAT_SIDE, _HEAT_SIDE), Image.Resampling.BICUBIC)
            pictures = [(f"true: {items[0]['truth']}", image)]
            for (run, _), item in zip(found, items, strict=True):
                pictures.append((f"{run.label or 'answer'}: {item['predicted']}", _overlay(image, item["heat"])))
            cards.append(Card("", items[0]["name"], pictures))
        if cards:
            page.cards("gradcam", cards)


def _overlay(image: Image.Image, heat: list[list[float]]) -> Image.Image:
    from matplotlib import colormaps

    smooth = np.array(Image.fromarray(np.array(heat, np.float32)).resize(image.size, Image.Resampling.BICUBIC))
    colours = Image.fromarray(colormaps["inferno"](smooth.clip(0, 1), bytes=True)[..., :3])
    return Image.blend(image.convert("L").convert("RGB"), colours, 0.6)


def frequency(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = (
        "Validation images were split into coarse shapes (frequencies up to a radius r) and fine detail (the rest). "
        "A model that scores well on the coarse part depends less on texture."
    )
    with page.section("Shapes or detail", intro + _of_lead(runs)):
        if not (found := collected(page, runs, "frequency")):
            return
        (first, part), scoring = found[0], runs[0].scoring
        pictures = [(name, first.analysis.read_image(file)) for name, file in part["images"].items()]
        if pictures:
            page.cards("frequency-example", [Card("", f"One of {part['samples']:,} images", pictures)])
        else:
            page.text(NOTE, "note")
        names = [f"{line['part']}, r = {line['radius']:.3g}" for line in part["lines"]]
        rows = [[name, *(each["lines"][n]["final"] for _, each in found)] for n, name in enumerate(names)]
        page.table("frequency", ["frequencies", *(run.label or "score" for run, _ in found)], rows, scoring=scoring)
        for run, each in found:
            if len(each["steps"]) > 1:
                series = [
                    Line(name, each["steps"], line["scores"], dashed=line["part"] == "high")
                    for name, line in zip(names, each["lines"], strict=True)
                ]
                draw = partial(
                    charts.lines, series=series, labels=("step", scoring.label), scale=scoring.scale, marks=_marks(run)
                )
                alt = "Scores on the low and the high frequencies at each step."
                page.chart(f"frequency-{run.label}", draw, run.titled("over training"), alt)


def head_shares(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = (
        "MAD gives each class several heads that soak up easy cues. Each row shows, in percent, which head responds "
        "most to some training samples of the class. A row with one dark cell uses just one."
    )
    with page.section("MAD's biased heads", intro):
        for run in runs:
            for record in run.events("head-shares")[-1:]:
                counts = np.array(record["counts"])
                rows = _largest(counts.sum(1), _ROWS)
                heads = _largest(counts.sum(0), _HEADS) if counts.shape[1] > _HEADS else range(counts.shape[1])
                shares = counts[np.ix_(rows, heads)] / counts.sum(1)[rows, None]
                names = {"rows": [run.classes[n] for n in rows], "columns": [str(n + 1) for n in heads]}
                draw = partial(charts.matrix, shares=shares, labels=("head", "class"), **names)
                alt = f"A class's busiest head takes {percent(shares.max(1).mean())} of its samples on average."
                page.chart(f"head-shares-{run.label}", draw, run.titled("samples by head"), alt)


def pseudo_labels(page: Page, runs: Sequence[StoredRun]) -> None:
    intro = (
        "How many samples of each unlabeled domain the model assigned to each class; an arrow leads from the first "
        "time to the last. A class that empties or swallows the others is a sign that this went wrong."
    )
    with page.section("Pseudo-labels", intro):
        for run in runs:
            if not (records := run.events("pseudo-labels")):
                continue
            if run.label:
                page.text(run.label, "heading")
            last, ends = records[-1]["counts"], [each["counts"] for each in (records[0], *records[1:][-1:])]
            order = sorted(range(len(run.classes)), key=lambda n: -sum(each[n] for each in last.values()))
            rows = [
                [run.classes[n], *(" → ".join(f"{end[name][n]:,}" for end in ends) for name in last)] for n in order
            ]
            page.table(f"pseudo-labels-{run.label}", ["class", *last], rows, _ROWS)
            steps, shown = [each["step"] for each in records], sorted(order[: _LINES + 1])
            for name in list(last)[:3] if len(records) > 1 else ():
                series = [Line(run.classes[n], steps, [each["counts"][name][n] for each in records]) for n in shown]
                draw = partial(charts.lines, series=series, labels=("step", "samples"), scale=1)
                alt = f"The samples of {name} that were assigned to each class, at each step."
                page.chart(f"pseudo-labels-{run.titled(name)}", draw, name, alt)


def _largest(totals: np.ndarray, most: int) -> list[int]:
    return sorted(n for n in np.argsort(-totals, kind="stable")[:most].tolist() if totals[n])


def sections(page: Page, runs: Sequence[StoredRun]) -> None:
    for section in (learning, embedding, gradcam, frequency, head_shares, pseudo_labels):
        section(page, runs)
