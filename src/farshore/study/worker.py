"""What a Ray worker does. It shares no disk with the driver: work arrives as bytes, and results leave as bytes."""

import filecmp
import logging
import pickle
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from farshore.console import log
from farshore.files import write_bytes
from farshore.machine import keep_freed_memory
from farshore.plugins import load_plugins
from farshore.storage.folder import RunFolder
from farshore.study.executor import Executor, PlannedRun, RunResult


@dataclass(frozen=True)
class SharedInputs:
    """What all runs of a study need."""

    token: str
    """Names the study's scratch folder on each machine."""
    executor: Any
    """Ray's reference to the driver's pickled `Executor`."""
    plugins: list[bytes]
    threads: int


@dataclass(frozen=True)
class RunFiles:
    outcome: RunResult
    warnings: list[str]
    files: dict[str, bytes]
    """The run's folder, without the frozen weights."""
    frozen: str | None
    """Their file's name in `shared/backbones`."""


_executors: dict[str, Executor] = {}


def work(shared: SharedInputs, planned: PlannedRun) -> tuple[RunFiles, bytes]:
    """One run, and apart from it the frozen weights, which the driver fetches only once."""
    import ray

    root = Path(tempfile.gettempdir()) / shared.token
    root.mkdir(mode=0o700, exist_ok=True)
    plugins = [root / "plugins" / f"{number}.py" for number in range(len(shared.plugins))]
    for path, content in zip(plugins, shared.plugins, strict=True):
        write_bytes(path, content)
    settings = planned.settings.model_copy(update={"plugins": tuple(map(str, plugins))})
    load_plugins(settings.plugins)
    if shared.token not in _executors:
        _executors.clear()
        _executors[shared.token] = pickle.loads(ray.get(shared.executor))
    keep_freed_memory()
    torch.set_num_threads(shared.threads)

    warnings: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return True

    log.addFilter(note)
    try:
        outcome = _executors[shared.token].attempt(replace(planned, settings=settings), root)
    finally:
        log.removeFilter(note)
    folder, files, frozen = RunFolder(root / planned.path), {}, None
    if outcome.error is None:
        paths = [path for path in folder.path.rglob("*") if path.is_file() and path != folder.frozen]
        files = {path.relative_to(folder.path).as_posix(): path.read_bytes() for path in paths}
        if folder.frozen.is_file():
            copies = (root / "shared" / "backbones").glob("*.safetensors")
            frozen = next(path for path in copies if _same(path, folder.frozen))
    shutil.rmtree(folder.path, ignore_errors=True)
    name, weights = (frozen.name, frozen.read_bytes()) if frozen else (None, b"")
    return RunFiles(outcome, warnings, files, name), weights


def _same(first: Path, second: Path) -> bool:
    return first.samefile(second) or filecmp.cmp(first, second, shallow=False)
