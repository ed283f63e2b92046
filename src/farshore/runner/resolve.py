"""From what users set to a full set of settings. Whatever cannot work is refused here, before samples are read."""

import math
from collections.abc import Sequence
from dataclasses import asdict

from torch import nn

from farshore import modalities, targets
from farshore.errors import UsageError, unknown
from farshore.machine import find_device
from farshore.methods import combine
from farshore.methods.base import Method
from farshore.methods.registry import available, load_plugins
from farshore.modalities.base import Modality
from farshore.report import check_figures
from farshore.settings import TUNES, Settings, parse
from farshore.training.board import check_board


def check_early(settings: Settings) -> None:
    """All that can be checked without looking at the data."""
    load_plugins(settings.plugins)
    find_device(settings.device)
    check_figures(settings)
    check_board(settings)
    if settings.modality:
        modalities.find(settings.modality)
    known = available()
    for group, options in settings.options.items():
        if group not in known and group not in modalities.names():
            raise unknown("method or data type in a setting", group, [*known, *modalities.names()])
        parse((known.get(group) or modalities.find(group)).Options, options, f"{group}.")
    if named := [part for part in combine.parts(settings.method) if part != "auto"]:
        methods = combine.combine("+".join(named), settings)
        combine.check_domains(methods, settings)
        combine.choose_tune(methods, TUNES, settings.tune)


def method_name(settings: Settings, kind: type[Modality]) -> str:
    """With `auto` replaced by the data type's choice."""
    auto = kind.auto[bool(settings.unlabeled)]
    return "+".join(auto if part == "auto" else part for part in combine.parts(settings.method))


def choose_model(
    settings: Settings, kind: type[Modality], methods: Sequence[Method], module: nn.Module | None = None
) -> Settings:
    """Fill in a backbone and a tuning mode in which all these methods act."""
    combine.check_modality(methods, kind)
    needs = frozenset().union(*(method.needs.traits for method in methods))
    backbone = "custom" if module is not None else settings.backbone or kind.default_backbone(needs)
    settings = settings.model_copy(update={"modality": kind.name, "backbone": backbone})
    modality = kind(settings, module)
    if not modality.pretrained() and (needy := [each.name for each in methods if "pretrained" in each.needs.traits]):
        raise UsageError(f"{needy[0]} needs pretrained weights, and {backbone} has none. Choose another --backbone.")
    offered = modality.tunes()
    if settings.tune and settings.tune not in offered:
        reason = f"on {kind.name} data" if modality.pretrained() else "without pretrained weights to freeze"
        raise UsageError(f"--tune {settings.tune} cannot work with {backbone} {reason}. Use --tune {offered[0]}.")
    return settings.model_copy(update={"tune": combine.choose_tune(methods, offered, settings.tune)})


def fill_defaults(modality: Modality, methods: Sequence[Method], samples: int) -> Settings:
    """Give every open setting its value, so that a stored run does not depend on a later release's defaults."""
    settings, defaults = modality.settings, asdict(modality.defaults())
    metric = targets.find("class" if "one-label" in modality.traits else "mask").check_metric(settings.metric).name
    if metric == "balanced-accuracy":
        defaults["class_balance"] = 1.0
    fewest, most = defaults.pop("steps")
    steps = math.ceil(samples / (settings.batch_size or defaults["batch_size"]))
    defaults["epochs"] = max(min(defaults["epochs"], most // steps), math.ceil(fewest / steps), 1)
    values = settings.model_dump()
    values |= {name: value for name, value in defaults.items() if values[name] is None}
    owners: list[Modality | Method] = [modality, *methods]
    options = {each.name: each.options.model_dump(mode="json", by_alias=True) for each in owners}
    return parse(
        Settings, values | {"metric": metric, "options": {name: each for name, each in options.items() if each}}
    )
