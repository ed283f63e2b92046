"""One folder for each data type: a `Layout` reads it, and a `Modality` turns it into tensors and models.

Importing this package does not import PyTorch.
"""

from typing import TYPE_CHECKING, Any

from farshore.data.layout import Layout
from farshore.data.registry import layout_of, layouts, register

if TYPE_CHECKING:
    from farshore.modalities.base import Modality

__all__ = ["Layout", "Modality", "find", "names", "register"]


def names() -> tuple[str, ...]:
    return tuple(layouts())


def find(name: str) -> "type[Modality]":
    return layout_of(name).modality()


def __getattr__(name: str) -> Any:
    if name == "Modality":
        from farshore.modalities.base import Modality

        return Modality
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
