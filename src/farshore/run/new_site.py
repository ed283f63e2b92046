"""`Run.update`."""

import os
from pathlib import Path
from typing import Any

from farshore.run.opened import OpenRun
from farshore.runner.claim import locked
from farshore.sites import updating
from farshore.sites.addresses import read_addressed
from farshore.sites.labels import read_labels
from farshore.storage.folder import RunFolder


def update(run: OpenRun, labels: Any, out: str | os.PathLike[str], unlabeled: Any, reading: dict[str, Any]) -> None:
    settings, model, folder = run.reading(reading), run.model, RunFolder(Path(out))
    kept = updating.check_updatable(model, run.auditor.kept, folder)
    run.check_new_folder(folder.path, unlabeled, settings)
    file = read_labels(labels, model, settings)
    if unlabeled is not None:
        unlabeled = unlabeled if isinstance(unlabeled, list | tuple) else [unlabeled]
        unlabeled = run.readable(read_addressed(unlabeled, model.modality.name, settings), settings)
    labeled = run.usable(file.samples(model, settings, unlabeled), settings)
    updated = updating.update(model, kept, labeled, unlabeled, run.folder, run.metrics)
    with locked(folder.path):
        updating.write_run(*updated, run.folder, folder)
