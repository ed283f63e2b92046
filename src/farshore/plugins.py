"""Registries of methods, learners, predictors, targets and data types, and the files and packages that add to them."""

import hashlib
import importlib
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Generic, TypeVar

from farshore.errors import UsageError, unknown

_PLUGIN = "farshore_plugin_"
_PLUGIN_FILES: dict[str, Path] = {}
"""By module name."""
_REGISTRIES: dict[str, "Registry[Any]"] = {}
Member = TypeVar("Member")
AnyClass = TypeVar("AnyClass", bound=type)


class Registry(Generic[Member]):
    """Classes by their `name`. They register where they are defined, so there is no list to keep.

    Built-in ones are the modules of `package`, or the module `inside` each of its folders. Installed ones are the
    entry points of the group called `package`.
    A name belongs to one class. `shares_names_with` is the package of a registry whose names the same flag takes.
    """

    def __init__(self, kind: str, package: str, inside: str = "", shares_names_with: str = "") -> None:
        self.kind, self.package, self.inside, self.shares_names_with = kind, package, inside, shares_names_with
        self.members: dict[str, Any] = {}
        self._loaded: set[str] = set()
        _REGISTRIES[package] = self

    def register(self, member: AnyClass) -> AnyClass:
        """A class decorator that makes a class available under its `name`."""
        name, built_in = member.__dict__.get("name", ""), self.is_built_in(member)
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or (name == "auto" and not built_in):
            raise UsageError(f"{member.__name__} needs a `name` of lower-case letters, digits and dashes, not 'auto'.")
        for package in () if built_in else filter(None, (self.package, self.shares_names_with)):
            importlib.import_module(package)
            (registry := _REGISTRIES[package])._load_built_in()
            if (taken := registry.members.get(name)) and _origin(taken) != _origin(member):
                raise UsageError(f"The {self.kind} name '{name}' is taken by {_origin(taken)}. Choose another.")
        self.members[name] = member
        return member

    def available(self) -> dict[str, type[Member]]:
        if "built-in" not in self._loaded:
            self._load_built_in()
            self._loaded.add("built-in")
        self._load_installed()
        return dict(sorted(self.members.items()))

    def find(self, name: str, hint: str = "") -> type[Member]:
        """A built-in one in a module of its own name is found without importing the others."""
        self._load_installed()
        if name not in self.members:
            self._load_built_in(only=name)
        if name not in self.members and name not in (known := self.available()):
            raise UsageError(f"{unknown(self.kind, name, known)}{hint}")
        return self.members[name]

    @staticmethod
    def is_built_in(member: type) -> bool:
        return member.__module__.startswith("farshore.")

    def _load_built_in(self, only: str | None = None) -> None:
        for module in pkgutil.iter_modules(importlib.import_module(self.package).__path__):
            if only in (None, module.name) and (module.ispkg or not self.inside):
                importlib.import_module(".".join(filter(None, (self.package, module.name, self.inside))))

    def _load_installed(self) -> None:
        if "installed" not in self._loaded:
            for entry in entry_points(group=self.package):
                try:
                    entry.load()
                except Exception as error:
                    raise UsageError(f"The installed {self.kind} '{entry.value}' failed to load: {error}") from error
            self._loaded.add("installed")


def _origin(member: type) -> str:
    """Where a class is defined. It stays the same when a plugin file is edited and loaded again."""
    if member.__module__ in _PLUGIN_FILES:
        return str(_PLUGIN_FILES[member.__module__])
    return "farshore" if Registry.is_built_in(member) else member.__module__


def loaded_files() -> list[Path]:
    """The plugin files that have been run."""
    return list(dict.fromkeys(_PLUGIN_FILES.values()))


def load_plugins(paths: Iterable[str]) -> None:
    """Run users' files. A file runs once, and again if it changes."""
    for path in map(Path, paths):
        if not path.is_file():
            raise UsageError(f"The plugin {path} is not a file. Give --plugin the path of a Python file.")
        name = _PLUGIN + hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        if name in sys.modules:
            continue
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise UsageError(f"The plugin {path} is not a Python file. Its name must end in .py.")
        _PLUGIN_FILES[name] = path.resolve()
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except Exception as error:
            del sys.modules[name], _PLUGIN_FILES[name]
            raise UsageError(f"The plugin {path} failed to load: {type(error).__name__}: {error}") from error
