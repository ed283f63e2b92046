"""One study, from its plan to a finished folder."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farshore import targets
from farshore.console import duration, log, saying_once
from farshore.errors import UsageError
from farshore.files import read_json, remove, write_json, write_text
from farshore.inference.evaluation import describe_metric
from farshore.machine import find_device
from farshore.replacement import recover, swap_in
from farshore.report import notebook, try_report
from farshore.report.scoring import Scoring, constant_scores, describe_model, marks
from farshore.runner.claim import check_outside, locked
from farshore.storage import migrations
from farshore.storage.folder import RunFolder
from farshore.study.cluster import Cluster, Resources
from farshore.study.estimate import estimate_seconds
from farshore.study.executor import Executor, PlannedRun, RunResult
from farshore.study.folder import StudyFolder, is_outdated, stored_effort
from farshore.study.plan import Plan, fingerprints, make_plan, validate_runs
from farshore.study.published import match_published
from farshore.study.recipe import Design, Recipe
from farshore.study.summary import summarize
from farshore.study.table import as_csv, make_table


@dataclass(frozen=True, repr=False)
class Study:
    """What `farshore.compare` returns."""

    path: Path
    metrics: dict[str, Any]
    """As in `metrics.json`. A dry run has no `runs`, and its plan in `dry_run`."""

    def __repr__(self) -> str:
        return f"<Study {self.path}: {len(self.metrics['runs'])} runs>"

    def _repr_html_(self) -> str:
        if plan := self.metrics.get("dry_run"):
            return notebook.html("A dry run", ("", "the plan"), plan.items())
        table = make_table(self.metrics)
        return notebook.html(table.title, table.header, table.rows, table.notes)


def execute_study(
    executor: Executor,
    design: Design,
    recipe: Recipe,
    out: Path,
    ray: Resources | None,
    overwrite: bool,
    dry_run: bool = False,
) -> Study:
    """Carry out the runs that `out` lacks, and write the table. A study that replaces another is made aside."""
    final = StudyFolder(out)
    recover(out)
    before = final.read_plan()
    if not overwrite and not executor.settings.effort:
        effort = stored_effort(final.replacement.read_plan() or before)
        executor.settings = executor.settings.model_copy(update={"effort": effort})
    settings = executor.settings
    device = "cpu" if ray else find_device(settings.device).type  # A cluster may have GPUs that this machine lacks.
    with ExitStack() as stack:
        # The protocol hands unlabeled domains to all methods.
        stack.enter_context(saying_once("makes no use of unlabeled domains."))
        plan = make_plan(executor, design, recipe.notes.spellings)
        data = executor.workspace(settings).data
        check_outside(out, data, settings)
        record = {"data": data, **plan.record(), "fingerprints": fingerprints(executor, plan)}
        folder, anew = final.place_for(record, overwrite)
        pending = plan.runs if anew else _unfinished(plan, folder)
        if before and folder is final and is_outdated(before):
            finished = _open_outdated(final, pending)
            if not dry_run:
                return finished
        validate_runs(executor, pending, folder.path, device)
        if dry_run:
            return Study(out, {"runs": [], "dry_run": _describe_plan(executor, plan, pending)})
        cluster = stack.enter_context(Cluster.joined(ray, settings)) if ray and pending else None

        stack.enter_context(locked(out, "Repeat the call to go on."))
        folder, anew = final.place_for(record, overwrite)  # Another process may have worked here meanwhile.
        remove(folder.contents() if anew else [folder.metrics])
        folder.write_plan(record)
        pending, root = _unfinished(plan, folder), folder.path
        _announce(plan, pending)
        outcomes = (
            cluster.attempt(executor, pending, root) if cluster else ((t, executor.attempt(t, root)) for t in pending)
        )
        with closing(outcomes):
            errors = _follow(outcomes, pending, root, cluster.slots if cluster else 1)
        metrics = _metrics(plan, root, errors) | {"published": match_published(recipe, plan)}
        _write_results(folder, metrics, settings.report)
        if folder is not final and errors and final.metrics.is_file():
            log.warning("The old study stays in %s until every run of the new one has finished.", out)
            return Study(root, metrics)
        if folder is not final:
            swap_in(root, outdated=final.contents())
    return Study(out, metrics)


def _describe_plan(executor: Executor, plan: Plan, pending: list[PlannedRun]) -> dict[str, Any]:
    return {
        "runs": len(plan.runs),
        "pending": len(pending),
        "methods": [variant.name for variant in plan.variants],
        "tasks": [task.name for task in plan.tasks],
        "seeds": plan.seeds,
        "estimated_seconds": estimate_seconds(executor, pending),
    }


def _open_outdated(folder: StudyFolder, pending: list[PlannedRun]) -> Study:
    if pending or not folder.metrics.is_file():
        raise UsageError(
            f"An earlier release began the study in {folder.path}, so this one cannot finish it or add runs to it. "
            "Use that release, choose another --out, or start anew with --overwrite."
        )
    return Study(folder.path, migrations.metrics(read_json(folder.metrics)))


def _unfinished(plan: Plan, folder: StudyFolder) -> list[PlannedRun]:
    return [planned for planned in plan.runs if not RunFolder(folder.path / planned.path).finished]


def _write_results(folder: StudyFolder, metrics: dict[str, Any], report: bool) -> None:
    table = make_table(metrics)
    for path, text in zip(folder.tables, (as_csv(metrics), table.markdown(), table.latex()), strict=True):
        write_text(path, text)
    if not metrics["failures"]:
        remove([folder.shared / "stages"])
    write_json(folder.metrics, metrics)
    if report:
        try_report(folder.path)


def _announce(plan: Plan, pending: list[PlannedRun]) -> None:
    sizes = f"methods: {len(plan.variants)}, tasks: {len(plan.tasks)}, seeds: {len(plan.seeds)}"
    model = describe_model(plan.chosen("backbone"), plan.chosen("tune"))
    log.info("Runs: %d (%s), on %s.", len(plan.runs), sizes, model)
    if finished := len(plan.runs) - len(pending):
        log.info("Already finished: %d.", finished)


def _follow(
    outcomes: Iterable[tuple[PlannedRun, RunResult]], pending: list[PlannedRun], out: Path, slots: int
) -> dict[str, str]:
    """Tell of each run as it ends, and of the time left. Returns the errors by path."""
    errors: dict[str, str] = {}
    left = Counter(planned.variant for planned in pending)
    times: dict[str, list[float]] = defaultdict(list)
    for number, (planned, outcome) in enumerate(outcomes, 1):
        left[planned.variant] -= 1
        title = f"[{number}/{len(pending)}] {planned.variant}, {planned.task}, seed {planned.settings.seed}"
        if outcome.error is not None:
            errors[planned.path] = outcome.error
            log.warning("%s failed: %s", title, outcome.error)
            continue
        times[planned.variant].append(outcome.seconds)
        # Medians, since the first run alone fills the feature cache.
        typical = {name: statistics.median_low(each) for name, each in times.items()}
        seconds = sum(count * typical.get(name, outcome.seconds) for name, count in left.items())
        estimate = f" About {duration(seconds / min(slots, left.total()))} left." if left.total() else ""
        score = _score_in_words(read_json(RunFolder(out / planned.path).metrics))
        log.info("%s: %s in %s.%s", title, score, duration(outcome.seconds), estimate)
    return errors


def _score_in_words(run: dict[str, Any]) -> str:
    scoring = Scoring.of(run)
    constant = statistics.fmean(part["majority"] for part in run["test_details"].values())
    remarks = [f"{scoring.constant} {scoring.show(constant)}", *marks(run)]
    return f"{scoring.title} {scoring.show(run['test_mean'])} ({'; '.join(remarks)})"


def _metrics(plan: Plan, out: Path, errors: dict[str, str]) -> dict[str, Any]:
    grids = {variant.name: variant.grid for variant in plan.variants}
    runs, failures = [], []
    for planned in plan.runs:
        place = {"variant": planned.variant, "task": planned.task}
        if planned.path in errors:
            failures.append(place | {"seed": planned.settings.seed, "error": errors[planned.path]})
        else:
            metrics = read_json(RunFolder(out / planned.path).metrics)
            runs.append(metrics | place | {"grid": grids[planned.variant], "path": planned.path})
    target = targets.find(plan.chosen("target_type"))
    scored = describe_metric(target.check_metric(plan.chosen("metric")), target.name)
    return {
        "protocol": plan.protocol,
        **scored,
        **{name: plan.chosen(name) for name in ("modality", "backbone", "tune", "selection")},
        "own_backbones": plan.left_to_auto("backbone"),
        "adapt": plan.settings.adapt,
        "seeds": plan.seeds,
        "tasks": [task.name for task in plan.tasks],
        "grid": plan.grid,
        "runs": runs,
        **summarize(runs, plan.variants, plan.tasks, plan.seeds, Scoring.of(scored)),
        "majority": constant_scores(runs),
        "failures": failures,
    }
