"""One run, from settings to a finished folder."""

import time
from pathlib import Path
from typing import Any

from farshore.console import log
from farshore.features.cache import weights_digest
from farshore.files import write_json
from farshore.inference.calibration import fit_temperature
from farshore.inference.estimation import reference
from farshore.inference.evaluation import Evaluation, evaluate, summarize
from farshore.inference.model import Model
from farshore.inference.run import Run
from farshore.machine import find_device
from farshore.report import Subject, collect, drop_snapshots, try_report
from farshore.runner.claim import check_free, check_outside, check_same, locked
from farshore.runner.prepare import Prepared, prepare
from farshore.runner.workspace import Workspace
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.training.launch import make_loop, train


def execute(
    workspace: Workspace,
    settings: Settings,
    out: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
) -> Run:
    """Train, calibrate, test and report. `started`, by `time.monotonic`, is when work on the run began."""
    started = started or time.monotonic()
    folder = RunFolder(out)
    check_outside(out, workspace.data, settings)
    check_free(folder, resume, overwrite)
    prepared = prepare(workspace, settings, out)
    job, settings = prepared.job, prepared.job.settings
    loop = make_loop(job)
    with locked(out):
        check_free(folder, resume, overwrite)
        if resume and folder.config.is_file():
            check_same(folder.read_config(), prepared.config, out)
            if folder.finished:
                log.info("%s has already finished.", out)
                if settings.report and not folder.report.is_file():
                    try_report(out)
                return Run(out, settings.device, workspace.module)
        else:
            folder.clear()
        folder.write_config(prepared.config)
        log.info("Training %s on %s, --tune %s.", settings.method, settings.backbone, settings.tune)
        trained = train(job, loop)
        model = Model(job.modality, trained.net, find_device(settings.device))
        validation = _save(model, prepared, workspace.shared)
        roles = prepared.roles
        tests = {name: evaluate(model, roles.test.of(name), f"Testing {name}") for name in roles.test_domains}
        metrics = _metrics(prepared, validation, tests)
        metrics |= {"seconds": time.monotonic() - started, "train_samples_per_second": trained.samples_per_second}
        collect(Subject(folder, model, roles, validation, tests, workspace.index))
        if settings.report:
            try_report(out, metrics)
        write_json(folder.metrics, metrics)
        drop_snapshots(folder, settings)
        folder.tidy()
    return Run(out, model=model)


def _save(model: Model, prepared: Prepared, shared: Path | None) -> Evaluation:
    """Write the calibrated model, before any test domain is looked at."""
    folder, backbone = prepared.job.folder, model.net.backbone
    folder.preprocess.mkdir(exist_ok=True)
    model.modality.save(folder.preprocess)
    frozen = shared and shared / "backbones" / f"{weights_digest(backbone.frozen())}.safetensors"
    folder.write_model(model.net, model.classes, frozen)
    validation = evaluate(model, prepared.roles.validation, "Validating")
    if (known := validation.targets >= 0).any():
        model.temperature = fit_temperature(validation.logits[known], validation.targets[known])
    write_json(folder.calibration, {"temperature": model.temperature})
    write_json(folder.reference, reference(validation, model.temperature))
    return validation


def _metrics(prepared: Prepared, validation: Evaluation, tests: dict[str, Evaluation]) -> dict[str, Any]:
    settings, roles, classes = prepared.job.settings, prepared.roles, prepared.job.modality.classes
    assert settings.metric
    return {
        **settings.model_dump(mode="json", include={"method", "modality", "backbone", "tune", "seed"}),
        "labeled": list(roles.labeled_domains),
        "unlabeled": list(roles.unlabeled_domains),
        "validation": validation.tally.score(settings.metric),
        **summarize(tests, settings.metric, classes),
        "validation_details": validation.details(settings.metric, classes),
        "samples": {role: len(getattr(roles, role)) for role in ("train", "validation", "unlabeled", "test")},
        "skipped": [{"where": problem.where, "what": problem.what} for problem in prepared.skipped],
    }
