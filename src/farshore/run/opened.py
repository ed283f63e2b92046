"""What every use of a finished run starts from: its model, and its way of reading data."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.files import read_json
from farshore.inference.outputs import check_out
from farshore.inference.screening import find_problems, screen
from farshore.machine import keeping_global_state
from farshore.predictors import Predictor
from farshore.predictors.stored import load_predictor
from farshore.settings import DataSettings, Settings, merge, parse
from farshore.storage import migrations
from farshore.storage.folder import RunFolder

if TYPE_CHECKING:
    from farshore.sites.auditing import Auditor

_OF_THE_TRAINING_DATA: dict[str, Any] = {
    "labeled": (),
    "unlabeled": (),
    "test": None,
    "domains": {},
    "splits": None,
    "skip_bad": False,
}


class OpenRun:
    """`sites` is imported on first use, since a plain prediction needs none of it."""

    def __init__(
        self, path: Path, device: str = "auto", backbone: nn.Module | None = None, model: Predictor | None = None
    ) -> None:
        self.path, self.folder, self.device, self.backbone = path, RunFolder(path), device, backbone
        self.config = self.folder.open()
        self.metrics: dict[str, Any] = migrations.metrics(read_json(self.folder.metrics))
        self.classes: list[str] = self.folder.read_classes()
        if model is not None:
            self.model = model

    @cached_property
    @keeping_global_state()
    def model(self) -> Predictor:
        return load_predictor(self.folder, self.device, self.backbone)

    @cached_property
    def auditor(self) -> "Auditor":
        from farshore.sites.auditing import Auditor

        return Auditor(self.model, self.folder, self.metrics)

    def check_adaptable(self, method: str) -> None:
        from farshore.sites.adaptation import find_adapter

        find_adapter(self.model, method)

    def adapted(self, index: Index, method: str | None) -> Predictor:
        if method is None:
            return self.model
        from farshore.sites.adaptation import adapt

        return adapt(self.model, self.folder, index, method)

    def reading(self, given: dict[str, Any]) -> Settings:
        """The run's way of reading data, with users' changes."""
        given = {name: value for name, value in merge(given).items() if name != "options"}
        parse(DataSettings, given)
        return parse(Settings, self.config.settings.model_dump() | _OF_THE_TRAINING_DATA | given)

    def check_new_folder(self, out: Path, data: Any, settings: Settings) -> None:
        """Refuse an `--out` that would change the run or the data."""
        from farshore.runner.claim import check_outside

        check_out(out, self.folder, "a folder", folder=True)
        if out.resolve() == self.path.resolve():
            raise UsageError(f"--out {out} is the run itself, which is never changed. Choose another folder.")
        check_outside(out, os.fspath(data) if isinstance(data, str | os.PathLike) else None, settings)

    def readable(self, index: Index, settings: Settings, trying: bool = True) -> Index:
        index, _ = screen(index, find_problems(self.model.modality, index, trying), settings.skip_bad)
        if not len(index):
            raise UsageError("No readable sample is left. Check the paths.")
        return index

    def usable(self, index: Index, settings: Settings, trying: bool = True) -> Index:
        """The readable samples, after the data type's notes and warnings about them."""
        modality, index = self.model.modality, self.readable(index, settings, trying)
        for note in modality.notes(index):
            log.info("%s", note)
        for warning in self.model.warnings(index):
            log.warning("%s", warning)
        return index
