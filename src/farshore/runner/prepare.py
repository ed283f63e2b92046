"""Everything before training: settings, roles, preprocessing and the backbone."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from farshore import modalities
from farshore.console import log
from farshore.data.index import Problem, Roles
from farshore.data.keys import fingerprint
from farshore.errors import UsageError
from farshore.features.cache import weights_digest
from farshore.files import digest
from farshore.inference.evaluation import check_scorable
from farshore.machine import reseed
from farshore.methods.base import Method
from farshore.methods.combine import check_domains, combine, reads_unlabeled
from farshore.runner.resolve import choose_model, fill_defaults, method_name
from farshore.runner.workspace import Workspace
from farshore.settings import DataSettings, Settings
from farshore.storage.folder import Config, RunFolder
from farshore.training.job import Job

_NOT_TRAINING = ("unlabeled", "test", "report", "figures", "tensorboard")


@dataclass
class Prepared:
    job: Job
    roles: Roles
    skipped: list[Problem]
    config: Config


def prepare(workspace: Workspace, settings: Settings, out: Path) -> Prepared:
    """Writes nothing."""
    kind = modalities.find(workspace.index.modality)
    settings = settings.model_copy(update={"method": method_name(settings, kind)})
    methods = combine(settings.method, settings)
    check_domains(methods, settings)
    for unused in settings.options.keys() - {kind.name, *(method.name for method in methods)}:
        log.warning("The options of %s have no effect: this run is %s on %s data.", unused, settings.method, kind.name)
    if settings.unlabeled and not reads_unlabeled(methods):
        log.warning("%s makes no use of unlabeled domains.", settings.method)
    modality = kind(choose_model(settings, kind, methods, workspace.module), copy.deepcopy(workspace.module))

    roles, skipped = workspace.roles(modality)
    domains = {"labeled": roles.labeled_domains, "unlabeled": roles.unlabeled_domains, "test": roles.test_domains}
    modality.settings = modality.settings.model_copy(update=domains)
    modality.settings = settings = fill_defaults(modality, methods, len(roles.train))
    modality.classes = modality.find_classes(roles.train.joined(roles.validation))
    if len(modality.classes) < 2:
        raise UsageError(f"Training needs at least two classes, and the labels show only {modality.classes}.")
    check_scorable(modality, roles.test)

    reseed(torch.device("cpu"), settings.seed, "backbone")
    backbone = modality.fit(roles.train)
    assert settings.tune
    backbone.set_tune(settings.tune)
    parts = {"training": roles.train, "validation": roles.validation, "unlabeled": roles.unlabeled, "test": roles.test}
    for role, part in parts.items():
        for note in modality.notes(part) if len(part) else ():
            log.info("In the %s data: %s", role, note)
        for warning in modality.warnings(part) if len(part) else ():
            log.warning("In the %s data: %s", role, warning)

    fingerprints = {f"{role} data": fingerprint(part) for role, part in parts.items()}
    fingerprints["backbone"] = weights_digest(backbone)
    fingerprints["plugins"] = digest([hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in settings.plugins])
    config = Config(settings, workspace.data, fingerprints)
    job = Job(settings, modality, backbone, roles.train, roles.validation, roles.unlabeled, RunFolder(out))
    if workspace.shared and not settings.curves:
        job.first_stage = workspace.shared / "stages" / f"{_first_stage_key(config, methods)}.safetensors"
    return Prepared(job, roles, skipped, config)


def _first_stage_key(config: Config, methods: Sequence[Method]) -> str:
    """Equal for runs whose first stages give the same weights."""
    values = config.settings.model_dump(mode="json", exclude={*DataSettings.model_fields, *_NOT_TRAINING})
    for method in methods:
        if (names := method.first_stage_options) is not None:
            values["options"][method.name] = {name: getattr(method.options, name) for name in names}
    active = [method for method in methods if method.first_stage_options is None]
    unread = {"test data"} if reads_unlabeled(active) else {"test data", "unlabeled data"}
    return digest([values, {name: value for name, value in config.fingerprints.items() if name not in unread}])
