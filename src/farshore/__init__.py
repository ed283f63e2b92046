"""Train on the domain you have labels for, and ship a model that holds on unseen ones."""

import importlib
from typing import TYPE_CHECKING, Any

from farshore.errors import TrainingError, UsageError

if TYPE_CHECKING:
    from farshore import methods, nn, testing
    from farshore.api import compare, train, wrap
    from farshore.run import Run, load

__all__ = ["Run", "TrainingError", "UsageError", "compare", "load", "methods", "nn", "testing", "train", "wrap"]


def _import(module: str) -> Any:
    """Some libraries add warning filters or draw random numbers as they are imported."""
    from farshore.machine import keeping_global_state, wait_passively

    with keeping_global_state():
        wait_passively()
        return importlib.import_module(f"farshore.{module}")


def __getattr__(name: str) -> Any:
    """PyTorch is imported on first use, so that `farshore --help` answers at once."""
    if name in ("methods", "nn", "sklearn", "testing"):
        return _import(name)
    if name in ("Run", "load"):  # Predicting needs nothing of training, which is slow to import.
        return getattr(_import("run"), name)
    if name in __all__:
        return getattr(_import("api"), name)
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("farshore")
    raise AttributeError(f"module 'farshore' has no attribute '{name}'")
