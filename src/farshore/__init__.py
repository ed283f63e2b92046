"""Train on the domain you have labels for, and ship a model that holds on unseen ones."""

import importlib
from typing import TYPE_CHECKING, Any

from farshore.errors import TrainingError, UsageError

if TYPE_CHECKING:
    from farshore import methods, nn, testing
    from farshore.api import compare, train
    from farshore.run import Run, load

__all__ = ["Run", "TrainingError", "UsageError", "compare", "load", "methods", "nn", "testing", "train"]


def __getattr__(name: str) -> Any:
    """PyTorch is imported on first use, so that `farshore --help` answers at once."""
    if name in ("methods", "nn", "sklearn", "testing"):
        return importlib.import_module(f"farshore.{name}")
    if name in ("Run", "load"):  # Predicting needs nothing of training, which is slow to import.
        return getattr(importlib.import_module("farshore.run"), name)
    if name in __all__:
        return getattr(importlib.import_module("farshore.api"), name)
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("farshore")
    raise AttributeError(f"module 'farshore' has no attribute '{name}'")
