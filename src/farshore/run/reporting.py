"""The report with its samples, drawn from the data into a file outside the run."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from farshore.data.read import read_index
from farshore.errors import UsageError
from farshore.inference.evaluation import evaluate
from farshore.report import ReportInputs
from farshore.report.analysis import Analysis, StoredRun
from farshore.report.collection import collect_parts
from farshore.report.privacy import SAMPLE_PARTS
from farshore.report.write import make_page
from farshore.run.opened import OpenRun
from farshore.runner.workspace import Workspace
from farshore.storage.folder import RunFolder


def write_report_with_samples(path: Path, out: Path, data: Any = None, opened: OpenRun | None = None) -> Path:
    """`path` is a run or a study. `data` stands in for the DATA that it was trained on."""
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise UsageError(f"--out {out} must be a file that ends in .html, such as samples.html.")
    if out.resolve().is_relative_to(path.resolve()):
        raise UsageError(f"--out {out} is inside {path}, which is to hold no samples. Put it elsewhere.")
    with TemporaryDirectory(prefix="farshore-") as scratch:
        make_page(RunFolder(path), add_samples=partial(_add_samples, data, opened, Path(scratch))).write(out)
    return out


def _add_samples(data: Any, opened: OpenRun | None, scratch: Path, stored: StoredRun) -> StoredRun:
    run = opened or OpenRun(stored.folder.path)
    model, settings = run.model, run.config.settings
    try:
        index = read_index(run.config.data if data is None else data, settings, run.classes)
    except UsageError as error:
        if data is not None:
            raise
        raise UsageError(f"The run's data cannot be read where it was. Name it with --data. ({error})") from None
    roles, _ = Workspace(index, None).roles(model.modality)
    analysis = Analysis(RunFolder(Path(mkdtemp(dir=scratch))))
    if run.folder.analysis.is_dir():
        shutil.copytree(run.folder.analysis, analysis.path, ignore=shutil.ignore_patterns("snapshots"))
    tests = {name: evaluate(model, roles.test.of(name), f"Testing {name}", warn=False) for name in roles.test_domains}
    validation = evaluate(model, roles.validation, "Validating", warn=False)
    source = ReportInputs(run.folder, model, roles, validation, tests, index, analysis)
    collect_parts(source, (*SAMPLE_PARTS, "tsne", "frequency"))
    return replace(stored, elsewhere=analysis)
