"""How long a study will take, from short trial runs on a part of its data."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from farshore import targets
from farshore.console import log, quiet, saying_once
from farshore.runner.execute import execute
from farshore.runner.prepare import prepare
from farshore.runner.workspace import Workspace
from farshore.settings import Settings
from farshore.study.executor import Executor, PlannedRun

_FIRST_SAMPLES, _FEWEST_IN_STRATUM, _GROWTH = 128, 5, 4
_CLEAR_SECONDS = 1.5
"""Trials grow until one takes this much longer than the one before, or is a whole run."""


@dataclass(frozen=True)
class _Trial:
    work: float
    """Its labeled samples, times its share of the epochs."""
    seconds: float
    busy: float
    """Those seconds without the waiting that other programs cause."""


@dataclass(frozen=True)
class _Cost:
    """A straight line from a run's labeled samples to its seconds."""

    fixed: float
    per_sample: float
    cached_share: float
    """Of that time, for a run that finds its features in the cache."""


def estimate_seconds(executor: Executor, runs: list[PlannedRun]) -> float | None:
    """For one run at a time on this machine. None if a trial fails, as the runs themselves then will."""
    costs: dict[tuple[object, ...], _Cost] = {}
    total = 0.0
    for planned in runs:
        settings, workspace = planned.settings, executor.workspace(planned.settings)
        kind = settings.method, settings.backbone, settings.tune, settings.epochs, settings.image_size, settings.effort
        if first := kind not in costs:
            log.info("Timing %s on a part of the data.", settings.method)
            try:
                with quiet(), saying_once(""):
                    costs[kind] = _measure(workspace, settings)
            except Exception as error:
                log.warning("A trial run of %s failed: %s", settings.method, error)
                return None
        cost = costs[kind]
        total += (cost.fixed + cost.per_sample * _labeled(workspace, settings)) * (1 if first else cost.cached_share)
    return total


def _labeled(workspace: Workspace, settings: Settings) -> int:
    return int(workspace.index.meta["domain"].isin(settings.labeled).sum())


def _measure(workspace: Workspace, settings: Settings) -> _Cost:
    """First the epochs grow, and then the samples."""
    resolved = prepare(workspace, settings, Path()).job.settings
    all_epochs, first_samples = resolved.epochs or 1, max(_FIRST_SAMPLES, 2 * (resolved.batch_size or 0))
    share, epochs = min(first_samples / _labeled(workspace, settings), 1), 1

    def trial() -> _Trial:
        part, started, busy_before = _part(workspace, share), time.monotonic(), time.process_time()
        shorter = {"report": False, "curves": False} | ({"epochs": epochs} if epochs < all_epochs else {})
        with TemporaryDirectory(prefix="farshore-") as folder:
            execute(part, settings.model_copy(update=shorter), Path(folder))
        seconds, busy = time.monotonic() - started, time.process_time() - busy_before
        return _Trial(_labeled(part, settings) * epochs / all_epochs, seconds, min(seconds, busy))

    trial()  # It pays for imports.
    previous, latest = _Trial(0, 0, 0), trial()
    while (epochs < all_epochs or share < 1) and (not previous.work or latest.busy - previous.busy < _CLEAR_SECONDS):
        if epochs < all_epochs:
            epochs = min(epochs * _GROWTH, all_epochs)
        else:
            share = min(share * _GROWTH, 1)
        previous, latest = latest, trial()
    slope = max(latest.seconds - previous.seconds, 0) / max(latest.work - previous.work, 1e-9)
    return _Cost(max(latest.seconds - slope * latest.work, 0), slope, min(trial().seconds / latest.seconds, 1))


def _part(workspace: Workspace, share: float) -> Workspace:
    """That share of each class in each domain. A larger part holds the smaller ones."""
    meta = workspace.index.meta.reset_index(drop=True).sample(frac=1, random_state=0)
    labels = meta["label"] if targets.find(workspace.index.target).has_classes else meta["label"] == ""
    strata = meta.groupby([meta["domain"], meta["split"], labels])["name"]
    chosen = strata.cumcount() < np.maximum(share * strata.transform("size"), _FEWEST_IN_STRATUM)
    return replace(workspace, index=workspace.index.take(chosen.sort_index().to_numpy()), shared=None)
