"""`Run.update`."""

import os
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from farshore.data.index import Index
from farshore.data.keys import fingerprint, with_keys
from farshore.errors import UsageError, listing
from farshore.inference.evaluation import summarize
from farshore.predictors.stored import save_predictor
from farshore.report import finish_run
from farshore.run.opened import OpenRun
from farshore.runner.claim import locked
from farshore.settings import Settings, parse
from farshore.sites import adaptation, updating
from farshore.sites.addresses import read_addressed
from farshore.sites.labels import read_labels
from farshore.sites.reference import ReferenceSummary
from farshore.storage.folder import RunFolder

_MARK = "new samples"
"""The fingerprint that only an updated run has."""
_OF_THE_PARENT_ALONE = ("likely_wrong_labels", "importance", "min_recall")


def update_run(
    run: OpenRun,
    labels: Any,
    out: Path,
    unlabeled: Any,
    adapt: str,
    new_classes: str | Sequence[str],
    min_recall: Mapping[str, float] | None,
    reading: dict[str, Any],
) -> None:
    started, settings, model, folder = time.monotonic(), run.reading(reading), run.model, RunFolder(out)
    if labels is None and unlabeled is None:
        raise UsageError("update has nothing to learn from. Give --labels, --unlabeled or both.")
    if labels is None and min_recall:
        raise UsageError("--min-recall needs measuring labels from the site. Give --labels, or leave it out.")
    given = unlabeled if isinstance(unlabeled, list | tuple) else [unlabeled]
    for each in given:
        run.check_new_folder(out, each, settings)
    _check_free(folder)
    adapter, reference = adaptation.find_adapter(model, adapt), ReferenceSummary.load(run.folder, model.target)
    inputs = None
    if unlabeled is not None:
        inputs = run.readable(read_addressed(given, model.modality.name, settings), settings)
    if labels is None:
        assert inputs is not None
        update = updating.from_inputs(adapter, model, reference, samples := run.usable(inputs, settings, False))
    else:
        if model.target.dense:
            raise UsageError("update learns no masks. Give --unlabeled alone, or train with the site as labeled.")
        if reference is None:
            raise UsageError(
                "This run keeps no summary of its training data, which update needs: it has format 1, or was trained "
                "with --set keep=nothing. Train it again."
            )
        file = read_labels(labels, model, settings)
        allowed = [*parse(Settings, {"classes": new_classes}).classes, *file.new_classes]
        samples = run.usable(file.samples(model, settings, inputs), settings)
        target, samples = updating.with_new_names(model.target, samples, allowed)
        if inputs is None and (site := file.site(model, settings)) is not None:
            inputs = run.readable(site, settings.model_copy(update={"skip_bad": True}))
        update = updating.from_labels(adapter, model, reference, target, samples, inputs, min_recall)
    metrics = {key: value for key, value in run.metrics.items() if key not in _OF_THE_PARENT_ALONE}
    metrics |= summarize({}, update.model) | {"parent": os.path.abspath(run.path), "update": update.summary}
    with locked(out):
        _check_free(folder)
        _write(run, update, samples, metrics | {"seconds": time.monotonic() - started}, folder)


def _check_free(folder: RunFolder) -> None:
    """An update that was cut short starts again."""
    cut_short = not folder.finished and folder.config.is_file() and _MARK in folder.read_config().fingerprints
    if (found := folder.contents()) and not cut_short:
        raise UsageError(f"--out {folder.path} holds {listing(each.name for each in found)}. Choose a new folder.")


def _write(
    parent: OpenRun, update: updating.Update, samples: Index, metrics: dict[str, Any], folder: RunFolder
) -> None:
    metrics["update"]["fingerprint"] = fingerprint(with_keys(samples))
    folder.clear()
    fingerprints = parent.config.fingerprints | {_MARK: metrics["update"]["fingerprint"]}
    folder.write_config(replace(parent.config, fingerprints=fingerprints))
    save_predictor(update.model, folder)
    shutil.copyfile(parent.folder.reference, folder.reference)
    if update.reference:
        update.reference.save(folder)
    folder.write_log(parent.folder.read_log() if parent.folder.log.is_file() else [])
    finish_run(folder, metrics, parent.config.settings)
    folder.tidy()
