"""One module per data type, each behind `base.Modality`."""

import importlib

from farshore.errors import unknown
from farshore.modalities.base import Modality

NAMES = ("image", "text", "sparse", "points", "table", "segmentation")


def find(name: str) -> type[Modality]:
    """The module `name` defines the class `Name`."""
    if name not in NAMES:
        raise unknown("modality", name, NAMES)
    return getattr(importlib.import_module(f"{__name__}.{name}.modality"), name.capitalize())
