"""From a name such as `mad+dsu` to methods that are known to fit each other and the run."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, ClassVar, Protocol

from farshore import modalities
from farshore.errors import UsageError, unknown
from farshore.methods.base import Method, Needs
from farshore.methods.registry import available
from farshore.modalities.base import Modality, Trait
from farshore.settings import Settings, Tune, parse
from farshore.targets import Target

_EXCLUSIVE = {"updates": "the objective", "head": "the head", "weights": "which weights are kept"}
_TRAITS: dict[Trait, str] = {
    "pixels": "images",
    "one-label": "one label per sample",
    "mixable": "inputs that can be blended",
    "pretrained": "a pretrained backbone",
    "features": "table columns or frozen features",
    "batchnorm": "a backbone with BatchNorm",
}


class Part(Protocol):
    """A method or a learner, as one part of `--method`."""

    name: ClassVar[str]
    needs: ClassVar[Needs]
    options: Any


def parts(name: str) -> list[str]:
    return [part.strip().lower() for part in name.split("+")]


def combine(name: str, settings: Settings) -> list[Method]:
    """The methods that `name` joins, with their options."""
    known, names = available(), parts(name)
    for part in names:
        if part not in known:
            raise unknown("method", part, [*known, "auto"])
        if names.count(part) > 1:
            raise UsageError(f"--method {name} names {part} twice. Name it once.")
    methods = [known[part](parse(known[part].Options, settings.options.get(part, {}), f"{part}.")) for part in names]
    for first, second in permutations(methods, 2):
        shared = [slot for hook, slot in _EXCLUSIVE.items() if first.fills(hook) and second.fills(hook)]
        if reason := (f"both set {shared[0]}" if shared else first.clash(second)):
            raise UsageError(f"{first.name} and {second.name} cannot be joined: {reason.rstrip('.')}. Drop one.")
    return methods


def objective(methods: Sequence[Method]) -> Method:
    """Any method that does not override `updates` inherits plain training."""
    return next((method for method in methods if method.fills("updates")), methods[0])


def reads_unlabeled(methods: Sequence[Part]) -> bool:
    return any("unlabeled" in method.needs.domains for method in methods)


def check_domains(methods: Sequence[Part], settings: Settings) -> None:
    several, unlabeled = len(settings.labeled) > 1, bool(settings.unlabeled)
    for method in methods:
        lacking = {
            "unlabeled": not unlabeled and "unlabeled domains. Name them with --unlabeled",
            "several-labeled": not several and "two or more labeled domains. Name them as --labeled A,B",
            "unlabeled-or-several": not (unlabeled or several)
            and "unlabeled domains (--unlabeled) or two or more labeled ones (--labeled A,B)",
        }.get(method.needs.domains)
        if lacking:
            raise UsageError(f"{method.name} needs {lacking}.")


def supports(methods: Sequence[Part | type[Part]], modality: str) -> bool:
    """Whether some backbone of the data type lets all these methods act."""
    return all(method.needs.traits <= modalities.find(modality).traits for method in methods)


def check_modality(methods: Sequence[Part], modality: type[Modality]) -> None:
    for method in methods:
        if lacking := sorted(method.needs.traits - modality.traits):
            raise UsageError(
                f"{method.name} needs {_TRAITS[lacking[0]]}, so it cannot train on {modality.name} data. "
                "`farshore methods` lists the data types of each method."
            )


def serves(needs: Needs, target: type[Target]) -> bool:
    return target.has_classes or not needs.classes


def check_target(methods: Sequence[Part], target: type[Target]) -> None:
    for method in methods:
        if not serves(method.needs, target):
            raise UsageError(
                f"{method.name} needs one class for each sample, and the target type is {target.name}. "
                "Use auto, linear, trees or erm; `farshore methods` lists the target types of each method."
            )


def choose_tune(methods: Sequence[Part], offered: Sequence[Tune], asked: Tune | None) -> Tune:
    """The mode that was asked for, or the first offered one in which every method acts."""
    modes = [asked] if asked else list(offered)
    for method in methods:
        if not (left := [mode for mode in modes if ("all" if mode == "lora" else mode) in method.needs.tunes]):
            what = "feature maps" if "last" in method.needs.tunes else "raw inputs or the whole network"
            raise UsageError(
                f"{method.name} cannot act under --tune {' or '.join(modes)}, because it needs {what}. "
                f"Use --tune {' or '.join(method.needs.tunes)}, or leave --tune out."
            )
        modes = left
    return modes[0]
