"""Data types register their layouts where they are defined: built-in ones, plugins and installed packages."""

from collections.abc import Callable

from farshore.data.layout import Layout
from farshore.plugins import Registry

DATA_TYPES: Registry[Layout] = Registry("modality", "farshore.modalities", inside="layout")
register = DATA_TYPES.register


def layouts() -> dict[str, Layout]:
    return {name: kind() for name, kind in DATA_TYPES.available().items()}


def layout_of(name: str) -> Layout:
    return DATA_TYPES.find(name, " If a plugin brings it, give that file to --plugin.")()


def best_layout(score: Callable[[Layout], float], least: float = 0.0) -> Layout | None:
    """The layout with the highest score, if that is above 0 and at `least`. A tie goes to the first by name."""
    highest, layout = max(((score(each), each) for each in layouts().values()), key=lambda scored: scored[0])
    return layout if highest > 0 and highest >= least else None
