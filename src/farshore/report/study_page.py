"""The report of a study."""

from pathlib import Path
from typing import Any

from farshore.errors import listing
from farshore.report import grid, insight, outcome
from farshore.report.analysis import Stored
from farshore.report.page import Bar, Page
from farshore.report.words import MEANINGS, METRICS, PLAIN, counted, percent, row_name
from farshore.storage.folder import RunFolder

_SIDE_BY_SIDE, _FAILURES = 5, 10
_PROTOCOLS = {
    "single-source": "Each model learned from one domain and was tested on the others.",
    "single-labeled": "Each model had one domain with labels and others without, and was tested on a further one.",
    "leave-one-out": "Each model learned from all domains but one, and was tested on that one.",
}


def study_page(folder: Path, metrics: dict[str, Any]) -> Page:
    methods = list(dict.fromkeys(row["method"] for row in metrics["summary"].values()))
    subtitle = f"{metrics['protocol']} · {metrics['backbone']} · {counted(len(metrics['runs']), 'run')}"
    page = Page(folder, f"A comparison of {listing(methods, 4)}", subtitle)
    # Validation chose each method's settings; test scores only order the methods here.
    rows = {name: metrics["summary"][name] for name in metrics["selected"].values()}
    rows = dict(sorted(rows.items(), key=lambda item: -item[1]["mean"]))
    with page.section("Which method travels best"):
        _answer(page, metrics, rows)
    with page.section("Domain by domain", "The score on each domain, when it was a test domain."):
        _domains(page, metrics, rows)
    with page.section("Task by task", "Means over seeds. A task names the labeled domain, the test domain or both."):
        _tasks(page, metrics)
    grid.sections(page, metrics)
    if runs := _side_by_side(folder, metrics, rows):
        with page.section("One task up close"):
            first = runs[0].metrics
            page.text(
                f"The rest of this page sets methods side by side on one task, with seed {first['seed']}: trained on "
                f"{listing(first['labeled'])} and tested on {listing(first['test'])}."
            )
            page.facts({run.label: run.metrics["path"] for run in runs})
        outcome.sections(page, runs)
        insight.sections(page, runs)
    return page


def _answer(page: Page, metrics: dict[str, Any], rows: dict[str, dict[str, Any]]) -> None:
    metric, seeds = METRICS[metrics["metric"]], len(metrics["seeds"])
    if rows:
        name, best = next(iter(rows.items()))
        top = f"{row_name(name)} has the highest {metric}" if len(rows) > 1 else f"The {metric} of {row_name(name)}"
        page.text(f"{top} on the test domains: {percent(best['mean'])}. {_verdict(best)}", "lead")
        page.text(
            f"{_PROTOCOLS.get(metrics['protocol'], '')} Scores are means over tasks and {counted(seeds, 'seed')}."
        )
        bars = [grid.bar(name, row, seeds, _remark(row)) for name, row in rows.items()]
        page.bars(bars)
        page.save_bars("scores", bars, metric)
        page.text(
            f"{MEANINGS[metrics['metric']]} {grid.BRACKETS if seeds > 1 else ''} "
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


def _verdict(row: dict[str, Any]) -> str:
    if not (difference := row["difference"]):
        return ""
    gap = f"That is {abs(100 * difference['mean']):.1f} points {'below' if difference['mean'] < 0 else 'above'}"
    if difference["interval"] is None:
        return f"{gap} plain training, on one seed."
    return (
        f"{gap} plain training, {'which may be luck' if difference['verdict'] == 'tie' else 'more than luck explains'}."
    )


def _remark(row: dict[str, Any]) -> str:
    parts = []
    if difference := row["difference"]:
        parts.append(f"{100 * difference['mean']:+.1f} points against plain training")
        if interval := difference["interval"]:
            verdict = "no clear difference" if difference["verdict"] == "tie" else difference["verdict"]
            parts[0] += f" ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f}): {verdict}"
    if len(row["domains"]) > 1 and row["worst"]["domain"] is not None:
        parts.append(f"lowest on {row['worst']['domain']}, {percent(row['worst']['score'])}")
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
            balanced = sum(part["balanced_accuracy"] for part in parts) / len(parts)
            remark = f"balanced accuracy {percent(balanced)}" if metrics["metric"] == "accuracy" else ""
            score, plain = row["domains"][domain]["mean"], row["method"] == PLAIN
            bars.append(Bar(row_name(name), score, interval, parts[0]["majority"], remark, plain))
        page.bars(bars, domain)
    page.text(
        "A black bracket is a 95% interval: over seeds, or over the domain's samples where it was scored just once. "
        "The orange mark is the score of always giving the commonest answer.",
        "small",
    )


def _tasks(page: Page, metrics: dict[str, Any]) -> None:
    summary, published = metrics["summary"], metrics.get("published")
    tasks, rows = list(next(iter(summary.values()))["tasks"]), []
    for name, row in summary.items():
        rows.append([name, row["mean"], *(row["tasks"][task]["mean"] for task in tasks)])
        if published and (scores := published["scores"].get(name)):
            rows.append([f"{name}, published", *(scores.get(task) for task in ("mean", *tasks))])
    header = ["method", "mean", *tasks]
    if len(tasks) > len(rows):
        header, *rows = map(list, zip(["task", *header[1:]], *rows, strict=True))
    page.table("tasks", header, rows)
    if published:
        page.text(f"Published scores were not measured here. Their source: {published['source']}", "small")


def _side_by_side(folder: Path, metrics: dict[str, Any], rows: dict[str, dict[str, Any]]) -> list[Stored]:
    """Plain training and the best methods on the first task, as far as their folders are here."""
    names = sorted(rows, key=lambda name: rows[name]["method"] != PLAIN)[:_SIDE_BY_SIDE]
    runs, found = metrics["runs"], {}
    for run in runs:
        if run["variant"] in names and (run["task"], run["seed"]) == (runs[0]["task"], runs[0]["seed"]):
            found[run["variant"]] = Stored(RunFolder(folder / run["path"]), run, run["variant"])
    return [found[name] for name in names if name in found and found[name].folder.analysis.is_dir()]
