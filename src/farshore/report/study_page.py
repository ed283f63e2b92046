"""The report of a study."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from farshore.errors import listing
from farshore.report import error_sections, grid, training_sections
from farshore.report.analysis import StoredRun
from farshore.report.page import Bar, Page
from farshore.report.scoring import Scoring, constant_scores, marks, study_notes
from farshore.report.words import PLAIN, counted, row_name
from farshore.storage.folder import RunFolder

_SIDE_BY_SIDE, _FAILURES = 5, 10
_PROTOCOLS = {
    "single-source": "Each model learned from one domain and was tested on the others.",
    "single-labeled": "Each model had one domain with labels and others without, and was tested on a further one.",
    "leave-one-out": "Each model learned from all domains but one, and was tested on that one.",
}


def study_page(
    folder: Path, metrics: dict[str, Any], add_samples: Callable[[StoredRun], StoredRun] | None = None
) -> Page:
    """With `add_samples`, the page is for a place outside the study, and saves no figures."""
    methods = list(dict.fromkeys(row["method"] for row in metrics["summary"].values()))
    subtitle = f"{metrics['protocol']} · {metrics['backbone']} · {counted(len(metrics['runs']), 'run')}"
    scoring = Scoring.of(metrics)
    page = Page(
        None if add_samples else folder,
        f"A comparison of {listing(methods, 4)}",
        subtitle,
        scoring,
        ", ".join(marks(metrics)),
    )
    # Validation chose each method's settings; test scores only order the methods here.
    rows = {name: metrics["summary"][name] for name in metrics["selected"].values()}
    rows = dict(sorted(rows.items(), key=lambda item: -scoring.metric.sign * item[1]["mean"]))
    with page.section("Which method travels best"):
        _answer(page, metrics, rows)
    with page.section("Domain by domain", "The score on each domain, when it was a test domain."):
        _domains(page, metrics, rows)
    with page.section("Task by task", "Means over seeds. A task names the labeled domain, the test domain or both."):
        _tasks(page, metrics)
    grid.sections(page, metrics)
    if runs := _side_by_side(folder, metrics, rows):
        runs = list(map(add_samples, runs)) if add_samples else runs
        with page.section("One task up close"):
            first = runs[0].metrics
            page.text(
                f"The rest of this page sets methods side by side on one task, with seed {first['seed']}: trained on "
                f"{listing(first['labeled'])} and tested on {listing(first['test'])}."
            )
            page.facts({run.label: run.metrics["path"] for run in runs})
        error_sections.sections(page, runs)
        training_sections.sections(page, runs)
    return page


def _answer(page: Page, metrics: dict[str, Any], rows: dict[str, dict[str, Any]]) -> None:
    scoring, seeds = page.scoring, len(metrics["seeds"])
    if rows:
        name, best = next(iter(rows.items()))
        extreme = f"{'highest' if scoring.metric.higher_is_better else 'lowest'} {scoring.title}"
        top = f"{row_name(name)} has the {extreme}" if len(rows) > 1 else f"The {scoring.title} of {row_name(name)}"
        page.text(f"{top} on the test domains: {scoring.show(best['mean'])}. {_verdict(best, scoring)}", "lead")
        page.text(
            f"{_PROTOCOLS.get(metrics['protocol'], '')} Scores are means over tasks and {counted(seeds, 'seed')}."
        )
        for note in study_notes(metrics):
            page.text(note, "note")
        bars = [grid.bar(name, row, metrics, _remark(row, scoring)) for name, row in rows.items()]
        page.bars(bars)
        page.save_bars("scores", bars)
        page.text(
            f"{scoring.meaning} {grid.BRACKETS if seeds > 1 else ''} "
            f"The orange mark is always giving the {scoring.constant}, which scores {scoring.show(bars[0].baseline)}. "
            f"{'Each method has the settings that did best on validation.' * (len(rows) < len(metrics['summary']))}",
            "small",
        )
        if seeds == 1:
            page.text("With one seed, a small lead may be luck. Repeat the command with --seeds 3.", "note")
        if all(row["method"] != PLAIN for row in rows.values()):
            page.text(f"Nothing is measured against plain training. Add {PLAIN} to --methods for that.", "note")
    else:
        page.text("No method finished all its tasks, so there is no answer yet.", "lead")
    if failures := metrics["failures"]:
        page.text(f"{counted(len(failures), 'run')} failed; a seed counts only if all its tasks finished.", "note")
        shown = failures[:_FAILURES]
        page.facts({f"{each['variant']}, {each['task']}, seed {each['seed']}": each["error"] for each in shown})


def _verdict(row: dict[str, Any], scoring: Scoring) -> str:
    if not (difference := row["difference"]):
        return ""
    size = scoring.show(abs(difference["mean"]), " points", row["mean"])
    gap = f"That is {size} {'below' if difference['mean'] < 0 else 'above'}"
    if difference["interval"] is None:
        return f"{gap} plain training, on one seed."
    return (
        f"{gap} plain training, {'which may be luck' if difference['verdict'] == 'tie' else 'more than luck explains'}."
    )


def _remark(row: dict[str, Any], scoring: Scoring) -> str:
    parts = []
    if difference := row["difference"]:
        gap = partial(scoring.gap, like=row["mean"])
        parts.append(f"{gap(difference['mean'])}{' points' * scoring.metric.is_share} against plain training")
        if interval := difference["interval"]:
            verdict = "no clear difference" if difference["verdict"] == "tie" else difference["verdict"]
            parts[0] += f" ({gap(interval[0])} to {gap(interval[1])}): {verdict}"
    if len(row["domains"]) > 1 and row["worst"]["domain"] is not None:
        parts.append(f"worst on {row['worst']['domain']}, {scoring.show(row['worst']['score'])}")
    return " · ".join(parts)


def _domains(page: Page, metrics: dict[str, Any], rows: dict[str, dict[str, Any]]) -> None:
    if not rows:
        return
    for domain in next(iter(rows.values()))["domains"]:
        bars = []
        for name, row in rows.items():
            runs = [run for run in metrics["runs"] if run["variant"] == name and domain in run["test"]]
            parts = [run["test_details"][domain] for run in runs]
            interval = parts[0]["interval"] if len(parts) == 1 else row["domains"][domain]["interval"]
            others = [each for each in page.scoring.others if each.key in parts[0] and not page.scoring.dense]
            remark = " · ".join(f"{each.title} {each.show(fmean(part[each.key] for part in parts))}" for each in others)
            constant = fmean(part["majority"] for part in parts)
            score, plain = row["domains"][domain]["mean"], row["method"] == PLAIN
            bars.append(Bar(row_name(name), score, interval, constant, remark, plain))
        page.bars(bars, domain)
    page.text(
        "A black bracket is a 95% interval: over seeds, or over the domain's samples where it was scored just once. "
        f"The orange mark is the score of always giving the {page.scoring.constant}.",
        "small",
    )


def _tasks(page: Page, metrics: dict[str, Any]) -> None:
    summary, published = metrics["summary"], metrics.get("published")
    tasks, rows = list(next(iter(summary.values()))["tasks"]), []
    for name, row in summary.items():
        rows.append([name, row["mean"], *(row["tasks"][task]["mean"] for task in tasks)])
        if published and (scores := published["scores"].get(name)):
            rows.append([f"{name}, published", *(scores.get(task) for task in ("mean", *tasks))])
    if constant := constant_scores(metrics["runs"]):
        rows.append([f"({page.scoring.constant})", constant["mean"], *map(constant["tasks"].get, tasks)])
    header = ["method", "mean", *tasks]
    if len(tasks) > len(rows):
        header, *rows = map(list, zip(["task", *header[1:]], *rows, strict=True))
    page.table("tasks", header, rows, scoring=page.scoring)
    if published:
        page.text(f"Published scores were not measured here. Their source: {published['source']}", "small")


def _side_by_side(folder: Path, metrics: dict[str, Any], rows: dict[str, dict[str, Any]]) -> list[StoredRun]:
    """Plain training and the best methods on the first task, as far as their folders are here."""
    names = sorted(rows, key=lambda name: rows[name]["method"] != PLAIN)[:_SIDE_BY_SIDE]
    runs, found = metrics["runs"], {}
    for run in runs:
        if run["variant"] in names and (run["task"], run["seed"]) == (runs[0]["task"], runs[0]["seed"]):
            found[run["variant"]] = StoredRun(RunFolder(folder / run["path"]), run, run["variant"])
    return [found[name] for name in names if name in found and found[name].folder.analysis.is_dir()]
