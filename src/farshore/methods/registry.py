"""Methods register where they are defined. Built-in ones, plugins and installed packages all land here."""

import hashlib
import importlib
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

from farshore.errors import UsageError
from farshore.methods.base import Method

ENTRY_POINTS = "farshore.methods"
_PLUGIN = "farshore_plugin_"
_METHODS: dict[str, type[Method]] = {}
AnyMethod = TypeVar("AnyMethod", bound=type[Method])


def register(method: AnyMethod) -> AnyMethod:
    """A class decorator that makes a method available under its `name`."""
    name = method.__dict__.get("name", "")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or name == "auto":
        raise UsageError(f"{method.__name__} needs a `name` of lower-case letters, digits and dashes, not 'auto'.")
    if not method.__module__.startswith(f"{__package__}."):
        _load_built_in()
    taken = _METHODS.get(name)
    if taken and taken.__module__ != method.__module__ and not taken.__module__.startswith(_PLUGIN):
        raise UsageError(f"The method name '{name}' is taken by {taken.__module__}. Choose another.")
    _METHODS[name] = method
    return method


def available() -> dict[str, type[Method]]:
    _load_built_in()
    _load_installed()
    return dict(sorted(_METHODS.items()))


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
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except Exception as error:
            del sys.modules[name]
            raise UsageError(f"The plugin {path} failed to load: {type(error).__name__}: {error}") from error


@cache
def _load_built_in() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")


@cache
def _load_installed() -> None:
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            raise UsageError(f"The installed method '{entry.value}' failed to load: {error}") from error
