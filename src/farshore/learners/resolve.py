"""From what users set to a learner and a full set of settings. Whatever cannot work is refused here."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from torch import nn

from farshore import modalities, targets
from farshore.console import log
from farshore.data.index import Index
from farshore.errors import UsageError, unknown
from farshore.learners.base import LEARNERS, Learner
from farshore.learners.network import NetworkLearner
from farshore.methods import combine
from farshore.methods.combine import Part
from farshore.methods.registry import METHODS
from farshore.modalities.base import Modality
from farshore.modalities.portfolio import Candidate, registered_candidates
from farshore.settings import Settings, parse
from farshore.storage.folder import RunFolder
from farshore.training.job import Job

AUTO = "auto"
MODEL_SETTINGS = (
    *("backbone", "tune", "image_size", "epochs", "batch_size", "optimizer", "lr", "backbone_lr_scale"),
    *("weight_decay", "schedule", "warmup", "class_balance"),
)
"""Whoever sets one of these describes a model."""


def nameable() -> dict[str, Any]:
    """The methods and learners that `--method` can name, but for `auto`."""
    learners = {name: each for name, each in LEARNERS.available().items() if each is not NetworkLearner}
    known = learners | METHODS.available()
    return {name: known[name] for name in sorted(known) if name != AUTO}


def make_learner(settings: Settings) -> Learner:
    """The learner that `settings.method` names, with the methods that it names beside it."""
    known, names = nameable() | {AUTO: LEARNERS.find(AUTO)}, combine.parts(settings.method)
    for name in names:
        if name not in known:
            raise unknown("method", name, known)
    learners = [name for name in names if issubclass(known[name], Learner)]
    if len(learners) > 1:
        raise UsageError(f"{learners[0]} and {learners[1]} cannot be joined: each fits the whole model. Drop one.")
    others = "+".join(name for name in names if name not in learners)
    kind = known[learners[0]] if learners else NetworkLearner
    options = parse(kind.Options, settings.options.get(kind.name, {}) if learners else {}, f"{kind.name}.")
    return kind(options, combine.combine(others, settings) if others else [])


def with_method(settings: Settings, kind: type[Modality], target_type: str, own_backbone: bool = False) -> Settings:
    """Settle the target, the metric and the effort. At `fast`, `auto` gives way to the data type's choice."""
    target, names = targets.find(target_type), combine.parts(settings.method)
    update = {"modality": kind.name, "target_type": target.name, "metric": target.check_metric(settings.metric).name}
    if AUTO not in names:
        if settings.effort not in (None, "fast"):
            log.warning("--effort applies to auto alone. This run trains %s.", settings.method)
        return _untimed(settings).model_copy(update=update | {"method": "+".join(names), "effort": None})
    options = {(group, key) for group, each in settings.options.items() for key in each}
    options -= {(kind.name, key) for key in kind.reading_options}
    described = (
        own_backbone or len(names) > 1 or options or any(getattr(settings, s) is not None for s in MODEL_SETTINGS)
    )
    effort = settings.effort or ("fast" if described else "standard")
    if effort != "fast" and (kind.candidates or registered_candidates(kind.name)) and not own_backbone:
        return settings.model_copy(update=update | {"method": "+".join(names), "effort": effort})
    choice, known = kind.auto[bool(settings.unlabeled)], nameable()
    if not all(combine.serves(known[name].needs, target) for name in combine.parts(choice)):
        frozen = kind(settings.model_copy(update={"backbone": settings.backbone or kind.default_backbone(frozenset())}))
        choice = "linear" if "features" in kind.traits and "head" in frozen.tunes() else "erm"
    method = "+".join(choice if name == AUTO else name for name in names)
    return _untimed(settings).model_copy(update=update | {"method": method, "effort": None})


def _untimed(settings: Settings) -> Settings:
    if settings.time_limit:
        log.warning("--time-limit applies where auto chooses among models. This run trains one, to its end.")
    return settings.model_copy(update={"time_limit": None})


def choose_model(
    settings: Settings, kind: type[Modality], parts: Sequence[Part], module: nn.Module | None = None
) -> Settings:
    """Fill in a backbone and a tuning mode in which all these methods and learners act."""
    combine.check_modality(parts, kind)
    needs = frozenset().union(*(part.needs.traits for part in parts))
    backbone = "custom" if module is not None else settings.backbone or kind.default_backbone(needs)
    settings = settings.model_copy(update={"modality": kind.name, "backbone": backbone})
    modality = kind(settings, module)
    if not modality.pretrained() and (needy := [each.name for each in parts if "pretrained" in each.needs.traits]):
        raise UsageError(f"{needy[0]} needs pretrained weights, and {backbone} has none. Choose another --backbone.")
    offered = modality.tunes()
    if settings.tune and settings.tune not in offered:
        reason = f"on {kind.name} data" if modality.pretrained() else "without pretrained weights to freeze"
        raise UsageError(f"--tune {settings.tune} cannot work with {backbone} {reason}. Use --tune {offered[0]}.")
    return settings.model_copy(update={"tune": combine.choose_tune(parts, offered, settings.tune)})


def make_modality(settings: Settings, learner: Learner, module: nn.Module | None = None) -> Modality:
    """The run's data type with its model chosen, after checking all that the learner and its methods need."""
    kind = modalities.find(str(settings.modality))
    combine.check_domains(learner.parts, settings)
    combine.check_target(learner.parts, targets.find(str(settings.target_type)))
    if learner.chooses_models:
        return kind(settings)
    return kind(choose_model(settings, kind, learner.parts, module), copy.deepcopy(module))


def fill_defaults(
    modality: Modality, parts: Sequence[Part], samples: int, candidate: Candidate | None = None
) -> Settings:
    """Give every open setting its value, so that a stored run does not depend on a later release's defaults."""
    settings, defaults = modality.settings, asdict(modality.defaults())
    defaults["class_balance"] = modality.target.metric.class_balance or defaults["class_balance"]
    usual_range = defaults.pop("steps")
    fewest, most = (candidate and candidate.steps) or usual_range
    steps = math.ceil(samples / (settings.batch_size or defaults["batch_size"]))
    defaults["epochs"] = max(min(defaults["epochs"], most // steps), math.ceil(fewest / steps), 1)
    values = settings.model_dump()
    values |= {name: value for name, value in defaults.items() if values[name] is None}
    owners: list[Modality | Part] = [modality, *parts]
    options = {each.name: each.options.model_dump(mode="json", by_alias=True) for each in owners}
    return parse(Settings, values | {"options": {name: each for name, each in options.items() if each}})


def make_job(
    learner: Learner,
    modality: Modality,
    train: Index,
    validation: Index,
    unlabeled: Index,
    folder: RunFolder,
    candidate: Candidate | None = None,
) -> Job:
    """Fit the target to the labeled samples, and fill in the defaults that depend on their number."""
    labeled = train.joined(validation)
    modality.target.names = modality.find_classes(labeled)
    modality.target.fit(labeled.meta["label"])
    if not learner.chooses_models:
        modality.settings = fill_defaults(modality, learner.parts, len(train), candidate)
    best_after = candidate.best_after if candidate else 0.0
    return Job(modality.settings, modality, train, validation, unlabeled, folder, best_after=best_after)


def announce(modality: Modality, samples: Mapping[str, Index]) -> None:
    """Say how a fitted data type reads the samples of each role."""
    for role, part in samples.items():
        for note in modality.notes(part) if len(part) else ():
            log.info("In the %s data: %s", role, note)
        for warning in modality.warnings(part) if len(part) else ():
            log.warning("In the %s data: %s", role, warning)
