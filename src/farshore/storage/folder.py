"""The files of a run."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor

from farshore.data.yaml_file import read_yaml
from farshore.errors import UsageError
from farshore.files import PARTIAL, atomic, read_json, remove, write_json, write_text
from farshore.models.network import Network
from farshore.settings import Settings, parse
from farshore.storage import migrations
from farshore.storage.tensor_file import load_tensors, save_tensors

FORMAT = 2


@dataclass(frozen=True)
class Config:
    """`config.yaml`: the resolved settings, and what they were applied to."""

    settings: Settings
    data: str | None
    fingerprints: dict[str, str]
    """Of each role's samples, and of the backbone and the plugins."""
    version: int = FORMAT


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.model = path / "model.safetensors"
        self.frozen = path / "backbone.safetensors"
        """Only in a study's runs: the frozen weights, as a hard link to the study's one copy."""
        self.metrics = path / "metrics.json"
        self.log = path / "log.jsonl"
        self.preprocess = path / "preprocess"
        self.network = self.preprocess / "network.json"
        self.predictor = self.preprocess / "predictor.json"
        self.calibration = self.preprocess / "calibration.json"
        self.reference = self.preprocess / "reference.json"
        self.checkpoint = path / "checkpoint" / "last.safetensors"
        self.members = path / "members"
        self.analysis = path / "analysis"
        self.snapshots = self.analysis / "snapshots"
        self.report = path / "report.html"
        self.figures = path / "figures"
        self.tensorboard = path / "tensorboard"

    @property
    def finished(self) -> bool:
        return self.metrics.is_file() and self.config.is_file()

    def contents(self) -> list[Path]:
        """What exists of a run's own files, in an order in which removing them can be interrupted."""
        own = [self.metrics, self.checkpoint.parent, self.model, self.frozen, self.log, self.report]
        own += [self.preprocess, self.members, self.analysis, self.figures, self.tensorboard, self.config]
        return [path for path in own if path.exists()]

    def clear(self) -> None:
        remove(self.contents())

    def tidy(self) -> None:
        """Remove what a finished run no longer needs."""
        shutil.rmtree(self.checkpoint.parent, ignore_errors=True)
        for partial in self.path.rglob(f".*{PARTIAL}"):
            partial.unlink()

    def write_config(self, config: Config) -> None:
        record = {"format": FORMAT, "data": config.data, **config.settings.model_dump(mode="json")}
        record["fingerprints"] = config.fingerprints
        write_text(self.config, yaml.safe_dump(record, sort_keys=False, allow_unicode=True))

    def read_config(self) -> Config:
        record = read_yaml(self.config) if self.config.is_file() else {}
        if not isinstance(version := record.pop("format", None), int):
            raise UsageError(f"{self.path} is not a run: it has no config.yaml of farshore's. Give the --out of train.")
        if version > FORMAT:
            raise UsageError(f"{self.path} has format {version}, and this release reads up to {FORMAT}. Upgrade it.")
        data, fingerprints = record.pop("data", None), record.pop("fingerprints", {})
        return Config(parse(Settings, migrations.settings(record, version)), data, fingerprints, version)

    def read_predictor(self) -> dict[str, Any]:
        """What `predictors.stored` wrote."""
        if (config := self.read_config()).version == 1:
            return migrations.predictor(config.settings, self.read_network())
        return read_json(self.predictor)

    def read_classes(self) -> list[str]:
        """The names of the model's outputs."""
        return self.read_predictor()["target"]["names"]

    def member(self, number: int) -> "RunFolder":
        """Of an ensemble. The first member lies where a single model would."""
        return RunFolder(self.members / str(number)) if number else self

    def write_log(self, records: list[dict[str, Any]]) -> None:
        with atomic(self.log, sync=False) as temporary:
            temporary.write_text("".join(json.dumps(record) + "\n" for record in records))

    def read_log(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def snapshot(self, step: int) -> Path:
        """`Network.snapshot()` after so many steps; one is kept for each validation under `curves`."""
        return self.snapshots / f"step-{step:09d}.safetensors"

    def stage_end(self, number: int) -> Path:
        """`Network.snapshot()` as a stage left it; there is one for each stage but the last."""
        return self.snapshots / f"stage-{number}.safetensors"

    def write_model(self, net: Network, classes: list[str], shared: Path | None = None) -> None:
        """With `shared`, the frozen weights are stored there, once for all runs that name the same file."""
        weights = net.state_dict()
        if shared is not None and net.backbone.tune != "all":
            changing = net.changing_state()
            if not shared.is_file():
                save_tensors(shared, {name: value for name, value in weights.items() if name not in changing})
            link(shared, self.frozen)
            weights = changing
        save_tensors(self.model, weights)
        write_json(self.network, {"class_names": classes, **net.describe()})

    def read_network(self) -> dict[str, Any]:
        return read_json(self.network)

    def read_weights(self) -> dict[str, Tensor]:
        return (load_tensors(self.frozen) if self.frozen.is_file() else {}) | load_tensors(self.model)


def link(source: Path, target: Path) -> None:
    """A hard link, or a copy where the file system has none."""
    with atomic(target, sync=False) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)
