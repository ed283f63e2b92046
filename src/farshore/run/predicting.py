"""`Run.predict`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from farshore.console import log
from farshore.data.index import Index
from farshore.data.read import read_inputs
from farshore.errors import UsageError
from farshore.inference.decisions import at_coverage, describe_guarantees
from farshore.inference.masks import Masks, mask_paths, write_masks
from farshore.inference.outputs import check_not_input, check_out
from farshore.inference.predictions import Predictions, predict, predict_columns, segment
from farshore.inference.screening import find_problems, screen, warn
from farshore.run.opened import OpenRun
from farshore.settings import Settings

_SHORT_JOB = 5000


def predict_inputs(
    run: OpenRun,
    inputs: Any,
    out: str | os.PathLike[str] | None,
    abstain: float,
    probabilities: bool,
    adapt: str | None,
    unfamiliar: bool,
    coverage: float | None,
    reading: dict[str, Any],
) -> Predictions | Masks:
    if not 0 <= abstain <= 1:
        raise UsageError(f"--abstain is a confidence between 0 and 1, not {abstain}.")
    settings, dense = run.reading(reading), run.model.target.dense
    if (probabilities or abstain) and run.model.target.link == "identity":
        flag = "--probabilities" if probabilities else "--abstain"
        raise UsageError(f"{flag} needs classes or tags. Numbers get an interval instead, so leave it out.")
    if (probabilities or unfamiliar) and dense:
        flag = "--probabilities" if probabilities else "--unfamiliar"
        raise UsageError(f"{flag} adds columns to a CSV file, and segmentation writes masks. Leave it out.")
    covering = at_coverage(run.model, coverage)
    if adapt is not None:
        run.check_adaptable(adapt)
    if out is not None:
        check_out(Path(out), run.folder, "a folder for the masks" if dense else "a CSV file", dense)
    inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
    index = read_inputs(inputs, run.model.modality.name, settings)
    for problem in index.problems:
        if not problem.fatal:
            warn(problem)
    if dense:
        return _segment(run, run.usable(index, settings), None if out is None else Path(out), abstain, adapt)
    if out is not None:
        check_not_input(Path(out), inputs, index)
    result = _predict(run, index, settings, abstain, adapt, unfamiliar, coverage, whole=out is None or probabilities)
    for sentence in describe_guarantees(covering.calibration, adapted=result.adapt is not None):
        log.info("%s", sentence)
    if out is not None:
        result.to_csv(out, probabilities=probabilities)
    return result


def _predict(
    run: OpenRun,
    index: Index,
    settings: Settings,
    abstain: float,
    adapt: str | None,
    unfamiliar: bool,
    coverage: float | None,
    whole: bool,
) -> Predictions:
    """A short job reads each file once, and looks for all unreadable ones only if it meets one."""
    checked = settings.skip_bad or len(index) > _SHORT_JOB
    usable = run.usable(index, settings, checked)
    readable = index.meta["name"].isin(usable.meta["name"]).to_numpy() if len(usable) < len(index) else None
    try:
        model = at_coverage(run.adapted(usable, adapt), coverage)
        result = (predict if whole else predict_columns)(model, index, readable, abstain)
    except UsageError:
        if not checked:
            screen(index, find_problems(run.model.modality, index), skip_bad=False)
        raise
    if unfamiliar:
        result.columns["unfamiliar"] = column = np.full(len(index), np.nan, np.float32)
        column[slice(None) if readable is None else readable] = run.auditor.unfamiliar(usable)
    return result


def _segment(run: OpenRun, index: Index, out: Path | None, abstain: float, adapt: str | None) -> Masks:
    names = index.meta["name"].tolist()
    paths = [] if out is None else mask_paths(index.inputs["source"].tolist(), out)
    masks = segment(run.adapted(index, adapt), index, abstain)
    if out is None:
        by_row = dict(masks)
        return Masks(names, [by_row[row] for row in range(len(names))], run.classes, adapt)
    write_masks(((paths[row], mask) for row, mask in masks), run.classes, out, adapt)
    return Masks(names, [], run.classes, adapt)
