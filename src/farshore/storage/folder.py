"""The files of a run."""

import copy
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor

from farshore.console import log
from farshore.data.yaml_file import read_yaml
from farshore.errors import UsageError
from farshore.files import PARTIAL, as_json, atomic, digest, read_json, remove, write_bytes, write_json, write_text
from farshore.models.network import Network
from farshore.replacement import recover
from farshore.settings import Settings, parse
from farshore.storage import migrations
from farshore.storage.checksums import checksum, damaged, file_checksum
from farshore.storage.tensor_file import load_tensors, save_tensors

FORMAT = 3
_PLACES = ("data", "domains", "splits", "plugins", "backbone")
"""Paths in `config.yaml`, which may be edited when files move."""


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
        self._parsed: tuple[bytes, dict[str, Any]] | None = None
        self.model = path / "model.safetensors"
        self.frozen = path / "backbone.safetensors"
        """Only in a study's runs: the frozen weights, as a hard link to the study's one copy."""
        self.metrics = path / "metrics.json"
        self.checksums = path / "checksums.json"
        self.log = path / "log.jsonl"
        self.preprocess = path / "preprocess"
        self.network = self.preprocess / "network.json"
        self.predictor = self.preprocess / "predictor.json"
        self.calibration = self.preprocess / "calibration.json"
        self.reference = self.preprocess / "reference.json"
        self.summary = self.preprocess / "summary.safetensors"
        self.samples = self.preprocess / "samples.safetensors"
        """Only where users asked for samples to be kept, and in runs of format 2."""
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
        own = [self.metrics, self.checksums, self.checkpoint.parent, self.model, self.frozen, self.log, self.report]
        own += [self.preprocess, self.members, self.analysis, self.figures, self.tensorboard, self.config]
        return [path for path in own if path.exists()]

    def clear(self) -> None:
        remove(self.contents())

    def tidy(self) -> None:
        """Remove what a finished run no longer needs."""
        shutil.rmtree(self.checkpoint.parent, ignore_errors=True)
        for partial in self.path.rglob(f".*{PARTIAL}"):
            remove([partial])

    def finish(self, metrics: dict[str, Any]) -> None:
        """Record the checksums of all that predicts, and then write the scores, which mark the run as finished."""
        scores = as_json(metrics)
        files = [
            path
            for folder in (self, *map(RunFolder, sorted(self.members.glob("*"))))
            for path in (folder.model, folder.frozen, *sorted(folder.preprocess.rglob("*")))
            if path.is_file() and not path.name.startswith(".")
        ]
        checksums = {self.config.name: self._config_checksum(), self.metrics.name: checksum([scores])}
        checksums |= {path.relative_to(self.path).as_posix(): file_checksum(path) for path in files}
        write_json(self.checksums, {"files": checksums, "checksum": digest(checksums)})
        write_bytes(self.metrics, scores)

    def open(self) -> Config:
        """The config of a finished and undamaged run."""
        recover(self.path)
        if self.finished and self.checksums.is_file():
            self._verify()
            return self.read_config()
        config = self.read_config()
        if not self.finished:
            raise UsageError(f"The run {self.path} has not finished. Repeat its train command with --resume.")
        if config.version == 1:
            migrations.check_keys(self.path)
        else:
            log.warning("%s is missing, so damage to the run would go unnoticed.", self.checksums)
        return config

    def _verify(self) -> None:
        record = read_json(self.checksums)
        if not isinstance(record, dict) or digest(record.get("files")) != record.get("checksum"):
            raise damaged(self.checksums, "its own checksum does not match")
        for name, expected in record["files"].items():
            path = self.path / name
            if (self._config_checksum() if path == self.config else file_checksum(path)) != expected:
                if path == self.config:
                    self._read_record()  # A later format says so.
                raise damaged(path, "its checksum does not match")

    def _config_checksum(self) -> str:
        record = {name: value for name, value in self._read_yaml().items() if name not in _PLACES}
        return checksum([json.dumps(record, default=str).encode()])

    def write_config(self, config: Config) -> None:
        record = {"format": FORMAT, "data": config.data, **config.settings.model_dump(mode="json")}
        record["fingerprints"] = config.fingerprints
        write_text(self.config, yaml.safe_dump(record, sort_keys=False, allow_unicode=True))

    def read_config(self) -> Config:
        record, version = self._read_record()
        data, fingerprints = record.pop("data", None), record.pop("fingerprints", {})
        return Config(parse(Settings, migrations.settings(record, version)), data, fingerprints, version)

    def _read_yaml(self) -> dict[str, Any]:
        """Opening a run reads it four times, and parsing is slow."""
        content = self.config.read_bytes()
        if self._parsed is None or self._parsed[0] != content:
            self._parsed = content, read_yaml(self.config)
        return copy.deepcopy(self._parsed[1])

    def _read_record(self) -> tuple[dict[str, Any], int]:
        record = self._read_yaml() if self.config.is_file() else {}
        if not isinstance(version := record.pop("format", None), int):
            raise UsageError(f"{self.path} is not a run: it has no config.yaml of farshore's. Give the --out of train.")
        if version > FORMAT:
            raise UsageError(f"{self.path} has format {version}, and this release reads up to {FORMAT}. Upgrade it.")
        return record, version

    def read_predictor(self) -> dict[str, Any]:
        """What `predictors.stored` wrote."""
        if (config := self.read_config()).version == 1:
            return migrations.predictor(config.settings, self.read_network())
        record = read_json(self.predictor)
        if not isinstance(record, dict) or not {"kind", "settings", "target"} <= record.keys():
            raise damaged(self.predictor, "it describes no predictor")
        return record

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
