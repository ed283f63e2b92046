"""`Run.audit` and `Run.update`."""

import os
from pathlib import Path
from typing import Any

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.inference.outputs import check_out
from farshore.run.opened import OpenRun
from farshore.runner.claim import check_outside, locked
from farshore.settings import Settings
from farshore.sites import updating
from farshore.sites.addresses import read_addressed, read_sites
from farshore.sites.audit_page import check_page_free, write_audit_page
from farshore.sites.labels import read_labels
from farshore.storage.folder import RunFolder


def audit(
    run: OpenRun, data: Any, labels: Any, out: str | os.PathLike[str] | None, reading: dict[str, Any]
) -> dict[str, Any]:
    settings, auditor = run.reading(reading), run.auditor
    if out is not None:
        _check_new_folder(run, Path(out), data, settings)
        check_page_free(Path(out))
    file = None if labels is None else read_labels(labels, run.model, settings)
    index = read_sites(data, settings, run.classes)
    log.info("%s", index.layout)
    index = index.take(index.meta["domain"].isin(_sites(run, index, settings)).to_numpy())
    labeled = None
    if file is not None:
        labeled = auditor.usable_labels(file, run.readable(file.samples(run.model, settings, index), settings), index)
    sites = {
        name: auditor.site(name, run.usable(index.of(name), settings), labeled.of(name) if labeled else None)
        for name in index.domains
    }
    if out is not None:
        write_audit_page(auditor, sites, run.path, Path(out))
    return auditor.summary(sites)


def update(run: OpenRun, labels: Any, out: str | os.PathLike[str], unlabeled: Any, reading: dict[str, Any]) -> None:
    settings, model, folder = run.reading(reading), run.model, RunFolder(Path(out))
    kept = updating.check_updatable(model, run.auditor.kept, folder)
    _check_new_folder(run, folder.path, unlabeled, settings)
    file = read_labels(labels, model, settings)
    if unlabeled is not None:
        unlabeled = unlabeled if isinstance(unlabeled, list | tuple) else [unlabeled]
        unlabeled = run.readable(read_addressed(unlabeled, model.modality.name, settings), settings)
    labeled = run.usable(file.samples(model, settings, unlabeled), settings)
    updated = updating.update(model, kept, labeled, unlabeled, run.folder, run.metrics)
    with locked(folder.path):
        updating.write_run(*updated, run.folder, folder)


def _check_new_folder(run: OpenRun, out: Path, data: Any, settings: Settings) -> None:
    check_out(out, run.folder, "a folder", folder=True)
    if out.resolve() == run.path.resolve():
        raise UsageError(f"--out {out} is the run itself, which is never changed. Choose another folder.")
    check_outside(out, os.fspath(data) if isinstance(data, str | os.PathLike) else None, settings)


def _sites(run: OpenRun, index: Index, settings: Settings) -> list[str]:
    trained = set(run.config.settings.labeled) - set(settings.domains)
    return [domain for domain in index.domains if domain not in trained] or index.domains
