"""Samples that live in memory or in a PyTorch-style data set."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from farshore.data.encoding import printable


def split_item(item: Any) -> tuple[Any, Any]:
    """The input and the label, or `None`, of a data set's item."""
    if isinstance(item, tuple | list) and item and not isinstance(item[0], int | float):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def as_array(value: Any) -> np.ndarray:
    """An array from an array, a list or a tensor."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    return np.asarray(value)


def numeric_shape(value: Any, kinds: str = "fiub") -> tuple[int, ...]:
    """The shape of an array, list or tensor whose dtype is of these kinds; otherwise `()`."""
    if not (isinstance(value, list | tuple) or hasattr(value, "shape")):
        return ()
    try:
        values = as_array(value)
    except ValueError:  # Rows of different lengths.
        return ()
    return values.shape if values.dtype.kind in kinds else ()


@dataclass(frozen=True, eq=False)
class DatasetItem:
    """One item of a data set, fetched only when it is needed."""

    dataset: Any
    position: int

    def load(self) -> Any:
        """The item's input, without its label."""
        return split_item(self.dataset[self.position])[0]

    def __repr__(self) -> str:
        return f"item {self.position}"


def describe(source: Any) -> str:
    """What a message calls a source."""
    if isinstance(source, str | os.PathLike):
        return printable(os.fspath(source))
    return repr(source) if isinstance(source, DatasetItem) else "the sample"


def cause(error: Exception) -> str:
    """Why a library could not read a file, in one line."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.split()).rstrip(".")[:200] or type(error).__name__
