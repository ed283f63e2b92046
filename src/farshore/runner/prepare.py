"""Everything before training: settings, roles, preprocessing and the backbone."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from farshore import modalities
from farshore.console import log
from farshore.data.index import Problem, Roles
from farshore.data.keys import fingerprint
from farshore.features.cache import weights_digest
from farshore.files import digest
from farshore.inference.decisions import check_min_recall
from farshore.inference.evaluation import check_scorable
from farshore.learners import Learner
from farshore.learners.network import NetworkLearner
from farshore.learners.resolve import announce, make_job, make_learner, make_modality, with_method
from farshore.methods.base import Method
from farshore.methods.combine import reads_unlabeled
from farshore.runner.workspace import Workspace
from farshore.settings import DataSettings, Settings
from farshore.storage.folder import Config, RunFolder
from farshore.training.job import Job

_NOT_TRAINING = ("unlabeled", "test", "report", "keep", "figures", "tensorboard", "min_recall")


@dataclass
class Prepared:
    learner: Learner
    job: Job
    roles: Roles
    skipped: list[Problem]
    config: Config


def prepare(workspace: Workspace, settings: Settings, out: Path) -> Prepared:
    """Writes nothing."""
    index = workspace.index
    kind = modalities.find(index.modality)
    settings = with_method(settings, kind, index.target, workspace.module is not None)
    learner = make_learner(settings)
    modality = make_modality(settings, learner, workspace.module)
    if not learner.chooses_models:
        for unused in settings.options.keys() - {kind.name, *(part.name for part in learner.parts)}:
            log.warning(
                "The options of %s have no effect: this run is %s on %s data.", unused, settings.method, kind.name
            )
        if settings.unlabeled and not reads_unlabeled(learner.parts):
            log.warning("%s makes no use of unlabeled domains.", settings.method)

    roles, skipped = workspace.roles(modality)
    domains = {"labeled": roles.labeled_domains, "unlabeled": roles.unlabeled_domains, "test": roles.test_domains}
    modality.settings = modality.settings.model_copy(update=domains)
    job = make_job(learner, modality, roles.train, roles.validation, roles.unlabeled, RunFolder(out))
    check_scorable(job.target, roles.test)
    held_out = roles.validation if isinstance(learner, NetworkLearner) else roles.train.joined(roles.validation)
    check_min_recall(job.target, settings.min_recall, held_out.meta["label"])

    parts = {"training": roles.train, "validation": roles.validation, "unlabeled": roles.unlabeled, "test": roles.test}
    fingerprints = {f"{role} data": fingerprint(part) for role, part in parts.items()}
    if not learner.chooses_models:
        fingerprints["backbone"] = weights_digest(job.backbone)
        announce(modality, parts)
    fingerprints["plugins"] = digest([hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in settings.plugins])
    config = Config(job.settings, workspace.data, fingerprints)
    if workspace.shared and not settings.curves and not learner.chooses_models:
        job.first_stage = workspace.shared / "stages" / f"{_first_stage_key(config, learner.methods)}.safetensors"
    learner.validate(job)
    return Prepared(learner, job, roles, skipped, config)


def _first_stage_key(config: Config, methods: Sequence[Method]) -> str:
    """Equal for runs whose first stages give the same weights."""
    values = config.settings.model_dump(mode="json", exclude={*DataSettings.model_fields, *_NOT_TRAINING})
    for method in methods:
        if (names := method.first_stage_options) is not None:
            values["options"][method.name] = {name: getattr(method.options, name) for name in names}
    active = [method for method in methods if method.first_stage_options is None]
    unread = {"test data"} if reads_unlabeled(active) else {"test data", "unlabeled data"}
    return digest([values, {name: value for name, value in config.fingerprints.items() if name not in unread}])
