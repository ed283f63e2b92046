"""The data and the settings of a method's runs on toy data. Each data set is written, read and split once."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

from farshore import modalities
from farshore.console import log
from farshore.data.index import Problem, Roles
from farshore.learners.resolve import make_learner
from farshore.methods.combine import reads_unlabeled
from farshore.modalities.base import Modality
from farshore.runner.workspace import Workspace
from farshore.settings import DataSettings, Settings, merge, parse
from farshore.testing import toys

OTHER_LABELS = {"number": ("-1.5", "0.25", "3"), "multilabel": ("none", "legs", "legs;wings")}
"""By target type, the label that stands for each of the toy classes."""
_ROLE_SETTINGS = {*DataSettings.model_fields, "labeled", "unlabeled", "test", "validation_fraction", "seed"}


@dataclass
class _ToyWorkspace(Workspace):
    _splits: dict[str, tuple[Roles, list[Problem]]] = field(default_factory=dict)

    def roles(self, modality: Modality) -> tuple[Roles, list[Problem]]:
        if (key := modality.settings.model_dump_json(include=_ROLE_SETTINGS)) not in self._splits:
            self._splits[key] = super().roles(modality)
        return self._splits[key]


def toy_workspace(modality: str, target_type: str | None = None) -> Workspace:
    return _workspace(modality, target_type if target_type in OTHER_LABELS else None)


def toy_settings(name: str, modality: str, given: Mapping[str, Any]) -> Settings:
    """Nine steps of a method or a learner, with the domains that it needs and nothing to download."""
    parts, toy, kind = make_learner(Settings(method=name)).parts, toys.toy(modality), modalities.find(modality)
    values: dict[str, Any] = {
        "method": name,
        "labeled": "a,b" if any(part.needs.domains == "several-labeled" for part in parts) else "a",
        "unlabeled": "u,v" if reads_unlabeled(parts) else (),
        "test": "t",
        "epochs": 3,
        "batch_size": 8,
        "device": "cpu",
        "report": False,
        "keep": "nothing",
    }
    default = kind.default_backbone(frozenset().union(*(part.needs.traits for part in parts)))
    if toy.write_backbone:
        values["backbone"] = _backbone(modality)
    elif kind(Settings(backbone=default)).pretrained():
        values["backbone"] = kind.default_backbone(frozenset())
    return parse(Settings, merge(values, toy.settings, given))


@contextmanager
def isolated() -> Iterator[None]:
    """Runs are silent, use a feature cache of their own, and do not wait for the disk."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with mock.patch.dict("os.environ", FARSHORE_CACHE=str(scratch_folder() / "cache")), mock.patch("os.fsync"):
            yield
    finally:
        log.setLevel(level)


def scratch_folder() -> Path:
    """It lasts as long as the process."""
    return Path(_scratch().name)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="farshore-")


@cache
def _workspace(modality: str, target_type: str | None) -> Workspace:
    if target_type is None:
        return _ToyWorkspace.read(toys.write_data(modality, scratch_folder() / modality), Settings())
    classes = _workspace(modality, None)
    meta = classes.index.meta
    labels = dict(zip(sorted(set(meta["label"])), OTHER_LABELS[target_type], strict=True))
    index = replace(classes.index, meta=meta.assign(label=meta["label"].replace(labels)), target=target_type)
    return _ToyWorkspace(index, classes.data)


@cache
def _backbone(modality: str) -> str:
    return str(toys.write_backbone(modality, scratch_folder() / f"{modality}-backbone"))
