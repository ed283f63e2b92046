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
    all_epochs = prepare(workspace, settings, Path()).job.settings.epochs or 1
    share, epochs, previous = min(_FIRST_SAMPLES / _labeled(workspace, settings), 1), 1, (0.0, 0.0)

    def trial() -> tuple[float, float]:
        """Its work, in samples for all epochs, and its seconds."""
        part, started = _part(workspace, share), time.monotonic()
        shorter = {"report": False, "curves": False} | ({"epochs": epochs} if epochs < all_epochs else {})
        with TemporaryDirectory(prefix="farshore-") as folder:
            execute(part, settings.model_copy(update=shorter), Path(folder))
        return _labeled(part, settings) * epochs / all_epochs, time.monotonic() - started

    trial()  # It pays for imports.
    latest = trial()
    while (epochs < all_epochs or share < 1) and (not previous[0] or latest[1] - previous[1] < _CLEAR_SECONDS):
        if epochs < all_epochs:
            epochs = min(epochs * _GROWTH, all_epochs)
        else:
            share = min(share * _GROWTH, 1)
        previous, latest = latest, trial()
    slope = max(latest[1] - previous[1], 0) / max(latest[0] - previous[0], 1e-9)
    return _Cost(max(latest[1] - slope * latest[0], 0), slope, min(trial()[1] / latest[1], 1))


def _part(workspace: Workspace, share: float) -> Workspace:
    """That share of each class in each domain. A larger part holds the smaller ones."""
    meta = workspace.index.meta.reset_index(drop=True).sample(frac=1, random_state=0)
    labels = meta["label"] if targets.find(workspace.index.target).has_classes else meta["label"] == ""
    strata = meta.groupby([meta["domain"], meta["split"], labels])["name"]
    chosen = strata.cumcount() < np.maximum(share * strata.transform("size"), _FEWEST_IN_STRATUM)
    return replace(workspace, index=workspace.index.take(chosen.sort_index().to_numpy()), shared=None)
