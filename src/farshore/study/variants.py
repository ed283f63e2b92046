"""The rows of a study's table: each method at each point of the grid."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from farshore import modalities
from farshore.console import log
from farshore.errors import UsageError, unknown
from farshore.learners.resolve import nameable
from farshore.methods.combine import parts
from farshore.settings import Options, Settings, merge, parse

UNLABELED = "unlabeled"
"""In a grid: how many of a task's unlabeled domains are used."""
_FIXED = {
    "method": "List the methods in --methods",
    "seed": "Use --seeds",
    **dict.fromkeys(("labeled", "test"), "Use --protocol or --task"),
    **dict.fromkeys(("metric", "modality", "target_type", "adapt"), "Run a study for each"),
    **dict.fromkeys(("domains", "domain_column", "plugins", "options"), "Run a study for each"),
}


@dataclass(frozen=True)
class Variant:
    name: str
    method: str
    grid: dict[str, Any]
    """Its own settings: those written after the method, and its point of the grid."""


def read_grid(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    """With full keys and checked, typed values."""
    found = {}
    for key, given in grid.items():
        values = [each.strip() for each in given.split(",")] if isinstance(given, str) else given
        values = list(values) if isinstance(values, Iterable) else [values]
        if not values:
            raise UsageError(f"--grid {key} has no values. Write --grid {key}=a,b,c.")
        typed = [_typed(_key(key), value) for value in values]
        found[_key(key)] = [value for place, value in enumerate(typed) if value not in typed[:place]]
    return found


def make_variants(entries: Sequence[str], grid: dict[str, list[Any]]) -> list[Variant]:
    """An entry is a method, and then any settings of its own: `mad heads=1`."""
    variants: dict[str, Variant] = {}
    for entry in entries:
        method, own = _read_entry(entry)
        keys = [key for key in grid if key not in own and _applies(key, method)]
        for values in product(*(grid[key] for key in keys)):
            point = own | dict(zip(keys, values, strict=True))
            if point.get(UNLABELED) == 0 and method != "auto":
                log.info("%s has no row with 0 unlabeled domains; erm is that point.", method)
                continue
            name = _name(method, point)
            variants[name] = Variant(name, method, point)
    for key in grid:
        if not any(key in variant.grid for variant in variants.values()):
            raise UsageError(f"--grid {key} changes none of the methods. Add one that it applies to, or drop it.")
    return list(variants.values())


def _read_entry(entry: str) -> tuple[str, dict[str, Any]]:
    words = entry.split()
    method = "+".join(parts(" ".join(word for word in words if "=" not in word)))
    known = nameable()
    for part in parts(method):
        if part != "auto" and part not in known:
            raise unknown("method", part, [*known, "auto"])
    own = {}
    for word in (word for word in words if "=" in word):
        key, _, value = word.partition("=")
        owners = [part for part in parts(method) if part in known and _key(key) in _fields(known[part].Options)]
        key = _key(f"{owners[0]}.{key}" if owners else key)
        if not _applies(key, method):
            raise UsageError(f"In --methods, {word} does not apply to {method}. Drop it.")
        own[key] = _typed(key, value)
    return method, own


def _fields(options: type[Options]) -> list[str]:
    return [field.alias or name for name, field in options.model_fields.items()]


def _key(key: str) -> str:
    group, dot, name = key.rpartition(".")
    return group + dot + name.replace("-", "_")


def _typed(key: str, value: Any) -> Any:
    if key in _FIXED:
        raise UsageError(f"A study cannot vary {key} in its grid. {_FIXED[key]}.")
    if key == UNLABELED:
        if not str(value).isdecimal():
            raise UsageError(f"--grid unlabeled counts domains, as in unlabeled=1,2,3, so it cannot be '{value}'.")
        return int(value)
    group, _, name = key.rpartition(".")
    if not group:
        owners = [f"{each}.{name}" for each, kind in nameable().items() if name in _fields(kind.Options)]
        if owners and name not in Settings.model_fields:
            raise UsageError(f"{name} is an option of a method. Write {' or '.join(owners)}.")
        return parse(Settings, merge({key: value})).model_dump(mode="json")[key]
    if group not in nameable() and group not in modalities.names():
        raise unknown("method or data type in a setting", group, [*nameable(), *modalities.names()])
    options = parse((nameable().get(group) or modalities.find(group)).Options, {name: value}, f"{group}.")
    return options.model_dump(mode="json", by_alias=True)[name]


def _applies(key: str, method: str) -> bool:
    known, group = nameable(), key.rpartition(".")[0]
    if key == UNLABELED:
        return any(part == "auto" or "unlabeled" in known[part].needs.domains for part in parts(method))
    return group not in known or group in parts(method)


def _name(method: str, point: dict[str, Any]) -> str:
    shorts = [key.rpartition(".")[2] for key in point]
    words = [method]
    for short, (key, value) in zip(shorts, point.items(), strict=True):
        clear = shorts.count(short) == 1 and short not in Settings.model_fields
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":")).removesuffix(".0")
        words.append(f"{short if clear else key}={text}")
    return " ".join(words)
