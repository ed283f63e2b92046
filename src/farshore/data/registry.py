"""Data types register their layouts where they are defined: built-in ones, plugins and installed packages."""

import importlib
import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

from farshore.data.layout import Layout
from farshore.errors import UsageError, unknown

ENTRY_POINTS = "farshore.modalities"
_BUILT_IN = "farshore.modalities"
_LAYOUTS: dict[str, Layout] = {}
AnyLayout = TypeVar("AnyLayout", bound=type[Layout])


def register(layout: AnyLayout) -> AnyLayout:
    """A class decorator that makes a data type available under its `name`. A plugin replaces a built-in one."""
    name = layout.__dict__.get("name", "")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise UsageError(f"{layout.__name__} needs a `name` of lower-case letters, digits and dashes. Give it one.")
    if not layout.__module__.startswith(f"{_BUILT_IN}."):
        _load_built_in()
    _LAYOUTS[name] = layout()
    return layout


def layouts() -> dict[str, Layout]:
    _load_built_in()
    _load_installed()
    return dict(sorted(_LAYOUTS.items()))


def layout_of(name: str) -> Layout:
    known = layouts()
    if name not in known:
        raise unknown("modality", name, known)
    return known[name]


def best_layout(score: Callable[[Layout], float], least: float = 0.0) -> Layout | None:
    """The layout with the highest score, if that is above 0 and at `least`. A tie goes to the first by name."""
    highest, layout = max(((score(each), each) for each in layouts().values()), key=lambda scored: scored[0])
    return layout if highest > 0 and highest >= least else None


@cache
def _load_built_in() -> None:
    for folder in importlib.import_module(_BUILT_IN).__path__:
        for file in sorted(Path(folder).glob("*/layout.py")):
            importlib.import_module(f"{_BUILT_IN}.{file.parent.name}.layout")


@cache
def _load_installed() -> None:
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            raise UsageError(f"The installed data type '{entry.value}' failed to load: {error}") from error
