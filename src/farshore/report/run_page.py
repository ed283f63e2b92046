"""The report of one run."""

from typing import Any

from farshore.console import duration
from farshore.errors import listing
from farshore.report import insight, outcome
from farshore.report.analysis import VALIDATION, Stored
from farshore.report.page import Bar, Page
from farshore.report.words import MEANINGS, METRICS, counted, percent

_FEW_SAMPLES, _FEW_MASKS = 50, 10


def run_page(run: Stored) -> Page:
    metrics = run.metrics
    subtitle = f"{metrics['method']} · {metrics['backbone']} · {metrics['modality']} data"
    page = Page(run.folder.path, f"A model trained on {listing(metrics['labeled'], 4)}", subtitle)
    with page.section("How well it travels"):
        _answer(page, run)
    outcome.sections(page, [run])
    insight.sections(page, [run])
    with page.section("About this run"):
        _about(page, run)
    return page


def _answer(page: Page, run: Stored) -> None:
    metrics, metric = run.metrics, METRICS[run.metrics["metric"]]
    tests, home = metrics["test"], f"held-out samples of {listing(metrics['labeled'], 4)}"
    if not tests:
        page.text("Transfer was not measured: there was no test domain.", "lead")
        page.text(
            f"On {home}, the model's {metric} is {percent(metrics['validation'])}. That says little about new places. "
            "To find out, label some samples from one and run farshore evaluate on them."
        )
    else:
        worst = min(tests, key=tests.get)
        where = f"on {worst}" if len(tests) == 1 else f"on average over {len(tests)} test domains"
        page.text(f"The model's {metric} is {percent(metrics['test_mean'])} {where}.", "lead")
        lowest = f"It is lowest on {worst}, at {percent(tests[worst])}. " if len(tests) > 1 else ""
        page.text(f"{lowest}On {home}, where it learned, it is {percent(metrics['validation'])}.")
    parts = {name: run.details[name] for name in (*tests, VALIDATION)}
    bars = [_bar(name, part, metrics) for name, part in parts.items()]
    page.bars(bars)
    page.text(
        f"{MEANINGS[metrics['metric']]} The black bracket is the 95% interval: how far the score could move with "
        "other samples from the same place. The orange mark is the score of always giving the commonest answer.",
        "small",
    )
    for warning in _warnings(parts, metrics):
        page.text(warning, "note")
    page.save_bars("scores", bars, metric)


def _bar(name: str, part: dict[str, Any], metrics: dict[str, Any]) -> Bar:
    dense = metrics["metric"] == "miou"
    remarks = [counted(part["samples"], "image" if dense else "sample")]
    for key in ("accuracy", "balanced-accuracy"):
        if key != metrics["metric"]:
            remarks.append(f"{'pixel ' * dense}{METRICS[key]} {percent(part[key.replace('-', '_')])}")
    remarks.append(f"commonest answer {percent(part['majority'])}")
    title = f"{listing(metrics['labeled'], 3)} (validation)" if name == VALIDATION else name
    interval = None if dense and part["samples"] == 1 else part["interval"]
    return Bar(title, part["score"], interval, part["majority"], " · ".join(remarks), name == VALIDATION)


def _warnings(parts: dict[str, dict[str, Any]], metrics: dict[str, Any]) -> list[str]:
    parts = {"validation" if name == VALIDATION else name: part for name, part in parts.items()}
    found = []
    if weak := [name for name, part in parts.items() if part["interval"][0] <= part["majority"]]:
        found.append(f"The model is not clearly better than always giving the commonest answer on: {listing(weak)}.")
    uneven = [name for name, part in parts.items() if part["accuracy"] - part["balanced_accuracy"] > 0.1]
    if uneven and metrics["metric"] == "accuracy":
        found.append(f"Rare classes do much worse than common ones, which accuracy hides, on: {listing(uneven)}.")
    enough = _FEW_MASKS if metrics["metric"] == "miou" else _FEW_SAMPLES
    if few := [name for name, part in parts.items() if part["samples"] < enough]:
        found.append(f"Scores on fewer than {enough} samples are rough: {listing(few)}.")
    if partly := [f"{percent(part['scored'])} of {name}" for name, part in parts.items() if part["scored"] < 1]:
        found.append(f"Samples of classes that were never trained on are left out. Scores cover {listing(partly)}.")
    if seen := [name for name in metrics["test"] if name in metrics["labeled"] + metrics["unlabeled"]]:
        found.append(f"Training also saw samples of {listing(seen)}, so that is no unseen domain.")
    return found


def _about(page: Page, run: Stored) -> None:
    metrics, settings = run.metrics, run.folder.read_config().settings
    tunes = {"head": "frozen", "last": "its last blocks trained", "lora": "tuned by LoRA", "all": "trained whole"}
    options = [
        f"{group}.{name}={value}"
        for group, each in settings.options.items()
        for name, value in each.items()
        if value is not None
    ]
    stepped = any(stage["steps"] for stage in run.events("stage"))
    schedule = (
        f"{counted(settings.epochs or 0, 'epoch')}, batches of {settings.batch_size}, learning rate {settings.lr}"
    )
    page.facts(
        {
            "Method": metrics["method"],
            "Backbone": f"{metrics['backbone']}, {tunes[metrics['tune']]}",
            "Labeled": listing(metrics["labeled"], 30),
            "Unlabeled": listing(metrics["unlabeled"], 30),
            "Samples": ", ".join(f"{count:,} {role}" for role, count in metrics["samples"].items() if count),
            "Unreadable, left out": listing(each["where"] for each in metrics["skipped"]),
            "Classes": f"{len(run.classes):,}",
            "Training": schedule if stepped else "solved in one go, so there is no learning curve",
            "Seed": metrics["seed"],
            "Time": duration(metrics["seconds"]),
        }
    )
    if options:
        page.text(f"Options: {', '.join(options)}", "small")
    page.text(
        "For more, train with --curves (scores on every domain over training) or --set figures=all (a larger map of "
        "the features and, for images, more Grad-CAMs and the frequency analysis).",
        "small",
    )
