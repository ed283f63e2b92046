"""Where a study's runs are carried out: its data, read once, and the way that one run is tried."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from farshore.errors import TrainingError, UsageError
from farshore.files import digest
from farshore.report import drop_snapshots
from farshore.report.scoring import ORACLE
from farshore.runner.execute import execute
from farshore.runner.workspace import Workspace
from farshore.settings import DataSettings, Settings
from farshore.storage.folder import RunFolder


@dataclass(frozen=True)
class PlannedRun:
    """One run of a study."""

    variant: str
    task: str
    settings: Settings
    path: str
    """Its folder, relative to the study's."""


@dataclass(frozen=True)
class RunResult:
    seconds: float
    error: str | None = None


@dataclass
class Executor:
    data: Any
    settings: Settings
    """What the runs have in common."""
    module: nn.Module | None = None
    absolute: bool = False
    """Whether samples must be found from another working folder."""
    _workspaces: dict[str, Workspace] = field(default_factory=dict)

    def workspace(self, settings: Settings) -> Workspace:
        """The same one for all runs, unless the grid changes how the data is read."""
        key = digest(
            settings.model_dump(mode="json", include=set(DataSettings.model_fields) - {"modality", "target_type"})
        )
        if key not in self._workspaces:
            data, common = self.data, self.settings.model_dump(include={"labeled", "unlabeled", "test", "domains"})
            if self.absolute:
                data = _absolute(data)
                common["domains"] = _absolute(common["domains"])
            self._workspaces[key] = Workspace.read(data, settings.model_copy(update=common), self.module)
        return self._workspaces[key]

    def attempt(self, planned: PlannedRun, root: Path) -> RunResult:
        """Start or continue a run in the study folder `root`. Its failure is an outcome; Ctrl-C is not."""
        started, workspace = time.monotonic(), self.workspace(planned.settings)
        workspace.shared = root / "shared"
        settings = planned.settings
        if settings.selection == ORACLE:  # It chooses among the snapshots that `curves` keeps.
            settings = settings.model_copy(update={"curves": True})
        try:
            execute(workspace, settings, root / planned.path, resume=True)
            drop_snapshots(RunFolder(root / planned.path), planned.settings)
        except Exception as error:
            kind = "" if isinstance(error, UsageError | TrainingError) else f"{type(error).__name__}: "
            return RunResult(time.monotonic() - started, f"{kind}{error}")
        return RunResult(time.monotonic() - started)


def _absolute(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {domain: _absolute(source) for domain, source in data.items()}
    return Path(data).expanduser().absolute().as_posix() if isinstance(data, str | os.PathLike) else data
