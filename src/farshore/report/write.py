"""From a run's or a study's folder to its `report.html`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from farshore.console import log
from farshore.errors import UsageError
from farshore.files import read_json
from farshore.replacement import recover
from farshore.report.analysis import StoredRun
from farshore.report.card import write_card
from farshore.report.page import Page
from farshore.report.run_page import run_page
from farshore.report.study_page import study_page
from farshore.settings import Settings
from farshore.storage.folder import RunFolder


def write_report(path: str | os.PathLike[str], metrics: dict[str, Any] | None = None) -> Path:
    """Write `report.html` and `figures/` into a run or a study, from that folder alone.

    `metrics` stands in for a `metrics.json` that is yet to be written.
    """
    folder = RunFolder(Path(path))
    make_page(folder, metrics).write(folder.report)
    return folder.report


def make_page(
    folder: RunFolder,
    metrics: dict[str, Any] | None = None,
    add_samples: Callable[[StoredRun], StoredRun] | None = None,
) -> Page:
    """With `add_samples`, which gives a run another analysis, nothing is written into the folder."""
    recover(path := folder.path)
    is_study = (path / "study.yaml").is_file()
    if not is_study and not folder.config.is_file():
        raise UsageError(f"{path} is neither a run nor a study. Give the --out of train or compare.")
    if metrics is None:
        if not folder.metrics.is_file():
            raise UsageError(f"{path} has not finished. Repeat its command{' with --resume' * (not is_study)}.")
        metrics = read_json(folder.metrics)
    needed = {"metric", "summary", "runs"} if is_study else {"metric", "test_details", "validation_details"}
    if not isinstance(metrics, dict) or not needed <= metrics.keys():
        raise UsageError(f"{folder.metrics} does not hold farshore's scores. Restore it from a copy, or train again.")
    if is_study:
        return study_page(path, metrics, add_samples)
    run = StoredRun(folder, metrics)
    return run_page(add_samples(run), save_figures=False) if add_samples else run_page(run)


def try_report(path: Path, metrics: dict[str, Any] | None = None) -> None:
    """`write_report` after training, when no failure of it may cost the result."""
    try:
        write_report(path, metrics)
    except Exception as error:
        log.warning("No report was written (%s: %s). Try `farshore report %s`.", type(error).__name__, error, path)


def finish_run(folder: RunFolder, metrics: dict[str, Any], settings: Settings) -> None:
    """Write the model card and the report, and then the scores, which mark the run as finished."""
    write_card(folder, metrics)
    if settings.report:
        try_report(folder.path, metrics)
    folder.finish(metrics)
