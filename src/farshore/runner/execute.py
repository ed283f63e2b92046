"""One run, from settings to a finished folder."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from farshore.console import log
from farshore.errors import TrainingError, UsageError
from farshore.files import write_json
from farshore.inference.estimation import reference
from farshore.inference.evaluation import Evaluation, summarize, validate
from farshore.learners.resolve import announce
from farshore.predictors import Predictor
from farshore.predictors.evidence import Evidence
from farshore.predictors.stored import save_predictor
from farshore.replacement import swap_in
from farshore.report import ReportInputs, collect, drop_snapshots, finish_run, try_report
from farshore.report.privacy import describe_skipped
from farshore.runner.claim import check_free, check_outside, check_same, differences, locked, working_folder
from farshore.runner.findings import findings, guarantee
from farshore.runner.prepare import Prepared, prepare
from farshore.runner.scoring import score_test_domains
from farshore.runner.workspace import Workspace
from farshore.settings import Settings
from farshore.sites.kept import keep
from farshore.storage.folder import RunFolder


def execute(
    workspace: Workspace,
    settings: Settings,
    out: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
    preparing: Callable[[Workspace, Settings, Path], Prepared] = prepare,
) -> Predictor | None:
    """Train, calibrate, test and report. None if the run had finished before.

    `started`, by `time.monotonic`, is when work on the run began.
    """
    started = started or time.monotonic()
    final = RunFolder(out)
    check_outside(out, workspace.data, settings)
    check_free(final, resume, overwrite)
    folder = working_folder(final, resume)
    prepared = preparing(workspace, settings, folder.path)
    with locked(out):
        check_free(final, resume, overwrite)
        if working_folder(final, resume).path != folder.path:
            raise UsageError(f"Another process has just written to {out}. Run the command again.")
        if resume and folder.config.is_file():
            if differences(folder.read_config(), prepared.config) and final.finished:
                folder = folder if differences(final.read_config(), prepared.config) else final
            check_same(folder.read_config(), prepared.config, out)
        else:
            folder.clear()
        model = None
        if not folder.finished:
            model = _train(prepared, workspace, started)
        elif folder is final:
            log.info("%s has already finished.", out)
            drop_snapshots(folder, settings)
            folder.tidy()
            if prepared.job.settings.report and not folder.report.is_file():
                try_report(out)
        if folder is not final:
            swap_in(folder.path, outdated=final.contents())
    return model


def _train(prepared: Prepared, workspace: Workspace, started: float) -> Predictor:
    job, roles = prepared.job, prepared.roles
    folder, settings = job.folder, job.settings
    folder.write_config(prepared.config)
    job.started, job.test_samples = started, len(roles.test)
    if not prepared.learner.chooses_models:
        log.info("Training %s on %s, --tune %s.", settings.method, settings.backbone, settings.tune)
    model = prepared.learner.fit(job)
    evidence, validation = _save(model, prepared, workspace.shared)
    if prepared.learner.chooses_models:
        announce(model.modality, {"test": roles.test})
    tests, marks = score_test_domains(model, prepared, workspace.index)
    metrics = _metrics(model, prepared, validation, tests) | marks
    metrics["skipped"] = describe_skipped(metrics["skipped"], workspace.index, settings)
    metrics |= findings(model, evidence, roles.train, workspace.index, settings, folder)
    metrics |= {"folds": int(evidence.folds.max()) + 1, "seconds": time.monotonic() - started}
    collect(ReportInputs(folder, model, roles, validation, tests, workspace.index))
    finish_run(folder, metrics, settings)
    drop_snapshots(folder, settings)
    folder.tidy()
    return model


def _save(model: Predictor, prepared: Prepared, shared: Path | None) -> tuple[Evidence, Evaluation]:
    """Write the calibrated model, before any test domain is looked at."""
    job = prepared.job
    evidence, validation = validate(model, job.validation, job.evidence)
    outputs, targets = evidence.outputs, evidence.targets
    if outputs.isnan().any():
        raise TrainingError("The trained model's outputs are NaN. Lower --lr, or choose another --method.")
    if (known := model.target.has_value(targets)).any():
        model.calibrate(outputs[known], targets[known])
    guarantee(model, evidence, validation, job.settings)
    save_predictor(model, job.folder, shared)
    write_json(job.folder.reference, reference(validation, model))
    keep(model, job.train, evidence, job.settings, job.folder)
    return evidence, validation


def _metrics(
    model: Predictor, prepared: Prepared, validation: Evaluation, tests: dict[str, Evaluation]
) -> dict[str, Any]:
    roles = prepared.roles
    return {
        **model.lead.settings.model_dump(mode="json", include={"method", "modality", "backbone", "tune", "seed"}),
        "effort": prepared.job.settings.effort or "fast",
        "labeled": list(roles.labeled_domains),
        "unlabeled": list(roles.unlabeled_domains),
        "validation": validation.scores.score(),
        **summarize(tests, model),
        "validation_details": validation.details(model),
        "samples": {role: len(getattr(roles, role)) for role in ("train", "validation", "unlabeled", "test")},
        "skipped": [{"where": problem.where, "what": problem.what} for problem in prepared.skipped],
        "train_samples_per_second": 0.0,
        **prepared.job.results,
    }
