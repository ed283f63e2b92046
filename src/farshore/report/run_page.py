"""The report of one run."""

from pathlib import Path
from typing import Any

from farshore.console import duration
from farshore.errors import listing
from farshore.report import decision_sections, error_sections, training_sections
from farshore.report.analysis import VALIDATION, StoredRun
from farshore.report.page import Bar, Page
from farshore.report.scoring import Scoring, candidate_table, marks
from farshore.report.words import counted, percent
from farshore.targets.classes import ACCURACY

_FEW_SAMPLES, _FEW_MASKS = 50, 10
_LOW_COVERAGE = 0.8


def run_page(run: StoredRun, save_figures: bool = True) -> Page:
    metrics = run.metrics
    model = f"an ensemble of {run.members}" if run.members > 1 else f"{metrics['method']} · {metrics['backbone']}"
    title, subtitle = f"A model trained on {listing(metrics['labeled'], 4)}", f"{model} · {metrics['modality']} data"
    if wrapped := metrics.get("wrapped"):
        title = f"{Path(wrapped['name']).name}, checked on {listing(metrics['labeled'], 4)}"
        subtitle = f"a model from elsewhere · {metrics['modality']} data"
    page = Page(run.folder.path if save_figures else None, title, subtitle, run.scoring, ", ".join(marks(metrics)))
    if "update" in metrics:
        with page.section("What the update changed"):
            _update(page, run)
    with page.section("How well it travels"):
        _answer(page, run)
    decision_sections.thresholds(page, run)
    intro = (
        "auto tried these models. Each was scored on held-out samples, as they are and under shifts that stand in for "
        "a new place; no test domain had a say. A skill of 0 is the constant answer's, and 1 is perfect. The run's "
        "answer is the weighted mean of the candidates' answers."
    )
    with page.section("The candidates", intro):
        _candidates(page, metrics)
    error_sections.sections(page, [run])
    decision_sections.importance(page, run)
    decision_sections.label_suspects(page, run)
    training_sections.sections(page, [run])
    with page.section("About this run"):
        _about(page, run)
    return page


def _update(page: Page, run: StoredRun) -> None:
    update, scoring = run.metrics["update"], run.scoring
    if not update.get("changed", True):
        page.text("The update left the model as it is.", "lead")
    elif site := update.get("site"):
        ends = f"from {scoring.show(site['before'])} to {scoring.show(site['after'])}"
        page.text(f"On the new labels, the {scoring.title} went {ends}.", "lead")
    else:
        page.text("The model was adapted to the new site. Only labels from there can show what that gained.", "lead")
    if reason := update.get("reason"):
        page.text(reason.replace("`", ""))
    parts = {"the new site": update.get("site"), "the old domain": update.get("old_domain")}
    if rows := [[name, float(part["before"]), float(part["after"])] for name, part in parts.items() if part]:
        page.table("update", [scoring.title, "before", "after"], rows, scoring=scoring)
    if update.get("site"):
        page.text(
            "Each new label was predicted by a fit that lacked it. A score on so few labels is rough, so measure the "
            "new run with fresh ones.",
            "small",
        )


def _answer(page: Page, run: StoredRun) -> None:
    metrics, scoring, show = run.metrics, run.scoring, run.scoring.show
    tests, home = metrics["test"], f"held-out samples of {listing(metrics['labeled'], 4)}"
    if not tests:
        page.text("Transfer was not measured: there was no test domain.", "lead")
        page.text(
            f"On {home}, the model's {scoring.title} is {show(metrics['validation'])}. That says little about new "
            "places. To find out, label some samples from one and run farshore evaluate on them."
        )
    else:
        worst = scoring.worst_first(tests)[0]
        where = f"on {worst}" if len(tests) == 1 else f"on average over {len(tests)} test domains"
        page.text(f"The model's {scoring.title} is {show(metrics['test_mean'])} {where}.", "lead")
        weakest = f"It is worst on {worst}, at {show(tests[worst])}. " if len(tests) > 1 else ""
        learned = "" if "wrapped" in metrics else " where it learned,"
        page.text(f"{weakest}On {home},{learned} it is {show(metrics['validation'])}.")
    for sentence in marks(metrics).values():
        page.text(sentence, "note")
    parts = {name: run.details[name] for name in (*tests, VALIDATION)}
    bars = [_bar(name, part, run) for name, part in parts.items()]
    page.bars(bars)
    page.text(
        f"{scoring.meaning} The black bracket is the 95% interval: how far the score could move with other samples "
        f"from the same place. The orange mark is the score of always giving the {scoring.constant}.",
        "small",
    )
    for warning in score_warnings(metrics):
        page.text(warning, "note")
    page.save_bars("scores", bars)


def _bar(name: str, part: dict[str, Any], run: StoredRun) -> Bar:
    scoring, dense = run.scoring, run.scoring.dense
    remarks = [counted(part["samples"], "image" if dense else "sample")]
    remarks += [
        f"{'pixel ' * dense}{each.title} {each.show(part[each.key])}" for each in scoring.others if each.key in part
    ]
    remarks.append(f"{scoring.constant} {scoring.show(part['majority'])}")
    if "coverage" in part:
        remarks.append(f"{percent(part['coverage'])} inside their 90% interval")
    title = f"{listing(run.metrics['labeled'], 3)} (validation)" if name == VALIDATION else name
    interval = None if dense and part["samples"] == 1 else part["interval"]
    return Bar(title, part["score"], interval, part["majority"], " · ".join(remarks), name == VALIDATION)


def score_warnings(metrics: dict[str, Any]) -> list[str]:
    scoring, parts = Scoring.of(metrics), metrics["test_details"] | {"validation": metrics["validation_details"]}
    found = []
    if weak := [name for name, part in parts.items() if not scoring.beats_constant(part)]:
        found.append(f"The model is not clearly better than always giving the {scoring.constant} on: {listing(weak)}.")
    if scoring.metric.name == ACCURACY.name and (
        uneven := [name for name, part in parts.items() if part["score"] - part.get("balanced_accuracy", 1) > 0.1]
    ):
        found.append(f"Rare classes do much worse than common ones, which accuracy hides, on: {listing(uneven)}.")
    if narrow := [name for name, part in parts.items() if part.get("coverage", 1) < _LOW_COVERAGE]:
        found.append(f"The 90% intervals, which are set on the labeled domains, are too narrow on: {listing(narrow)}.")
    enough = _FEW_MASKS if scoring.dense else _FEW_SAMPLES
    if few := [name for name, part in parts.items() if part["samples"] < enough]:
        found.append(f"Scores on fewer than {enough} samples are rough: {listing(few)}.")
    if partly := [f"{percent(part['scored'])} of {name}" for name, part in parts.items() if part["scored"] < 1]:
        found.append(f"Samples of classes that were never trained on are left out. Scores cover {listing(partly)}.")
    if metrics.get("wrapped", {}).get("seems_trained_on_data"):
        found.append("The validation data looks like the model's own training data. If so, its score is too good.")
    if seen := [name for name in metrics["test"] if name in metrics["labeled"] + metrics["unlabeled"]]:
        found.append(f"Training also saw samples of {listing(seen)}, so that is no unseen domain.")
    return found


def _candidates(page: Page, metrics: dict[str, Any]) -> None:
    header, rows = candidate_table(metrics)
    if len(rows) > 1:
        page.table("candidates", header[:-1], [[cell or None for cell in row[:-1]] for row in rows])
        page.facts({row[0]: row[-1] for row in rows})


def _about(page: Page, run: StoredRun) -> None:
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
    training = schedule if settings.epochs else None  # `auto` leaves these to each candidate.
    if run.members == 1 and not stepped:
        training = "solved in one go, so there is no learning curve"
    model = {
        "Method" if run.members == 1 else "Leading method": metrics["method"],
        "Backbone": f"{metrics['backbone']}, {tunes[metrics['tune']]}",
        "Training": training,
    }
    if wrapped := metrics.get("wrapped"):
        model = {"Model": f"{wrapped['name']}, trained elsewhere", "Features": wrapped["features"]}
    update = metrics.get("update")
    page.facts(
        {
            **model,
            "Updated": update and f"from {metrics['parent']}, with {counted(update.get('labeled', 0), 'label')}",
            "Labeled": listing(metrics["labeled"], 30),
            "Unlabeled": listing(metrics["unlabeled"], 30),
            "Samples": ", ".join(f"{count:,} {role}" for role, count in metrics["samples"].items() if count),
            "Unreadable, left out": listing(each["where"] for each in metrics["skipped"]),
            "Classes" if run.scoring.has_classes else "Outputs": f"{len(run.classes):,}",
            "Seed": metrics["seed"],
            "Time": duration(metrics["seconds"]),
        }
    )
    if options:
        page.text(f"Options: {', '.join(options)}", "small")
    if wrapped:
        return
    page.text(
        "For more, train with --curves (scores on every domain over training) or --set figures=all (a larger map of "
        "the features and, for images, more Grad-CAMs and the frequency analysis).",
        "small",
    )
