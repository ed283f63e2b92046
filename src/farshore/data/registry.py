"""Data types register their layouts where they are defined: built-in ones, plugins and installed packages."""

import importlib
from collections.abc import Callable
from pathlib import Path

from farshore.data.layout import Layout
from farshore.errors import UsageError, unknown
from farshore.plugins import Registry


class _DataTypes(Registry[Layout]):
    def _load(self) -> None:
        """Of each built-in folder only `layout.py` is imported, as the other modules need PyTorch."""
        if "built-in" not in self._loaded:
            for file in sorted(Path(importlib.import_module(self.package).__path__[0]).glob("*/layout.py")):
                importlib.import_module(f"{self.package}.{file.parent.name}.layout")
            self._loaded.add("built-in")
        super()._load()


DATA_TYPES = _DataTypes("modality", "farshore.modalities")
register = DATA_TYPES.register


def layouts() -> dict[str, Layout]:
    return {name: kind() for name, kind in DATA_TYPES.available().items()}


def layout_of(name: str) -> Layout:
    if name not in (known := DATA_TYPES.available()):
        raise UsageError(f"{unknown('modality', name, known)} If a plugin brings it, give that file to --plugin.")
    return known[name]()


def best_layout(score: Callable[[Layout], float], least: float = 0.0) -> Layout | None:
    """The layout with the highest score, if that is above 0 and at `least`. A tie goes to the first by name."""
    highest, layout = max(((score(each), each) for each in layouts().values()), key=lambda scored: scored[0])
    return layout if highest > 0 and highest >= least else None
