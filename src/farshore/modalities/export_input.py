"""What stands in front of a network in an exported graph. Each data type describes its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.data.registry import layout_of

Feeds = dict[str, np.ndarray]
Lookup = tuple[dict[Any, int], int]
"""The number of each key, and the number of any other."""


@dataclass(frozen=True)
class Input:
    name: str
    axes: tuple[str | int, ...]
    """After the batch axis: the name of a free size, or a fixed one."""
    meaning: str
    lookups: tuple[Lookup, ...] = ()
    """What the graph turns into numbers before the layer sees it: one for all cells, or one for each column."""


@dataclass(frozen=True)
class ExportInput:
    layer: nn.Module
    """From the inputs to the network's own."""
    inputs: list[Input]
    example: ModuleType
    about: dict[str, Any]
    """What the example needs to know."""
    feeds: Callable[[Index], Feeds]
    """Samples, as `predict` has read them, as one batch."""
    invent: Callable[[np.random.Generator, int, int], Any]
    """The `Index.inputs` of so many made-up samples, whose free sizes follow from the last number."""
    trim: Callable[[Index], Index] = lambda index: index
    """Cuts real samples to what can share one call of the graph."""
    beside: dict[str, Path] = field(default_factory=dict)
    """Files to copy, by the suffix that they get."""
    restrict: Callable[[Tensor], Tensor] = lambda logits: logits
    """What `Modality.logits` does to a network's output, such as ruling out classes."""
    sizes: tuple[str, ...] = ()
    """The keys of `about` in which models may differ and still share their inputs. The example gets the largest."""
    readable: Callable[[Index], Any] | None = None
    """`Modality.readable` by way of the example's `readable(samples, about)`, where some samples cannot be read."""
    suffixes: tuple[str, ...] = ()
    """Of the files that the example's `read(path, about)` turns into samples for its `prepare(samples, about)`."""
    batched: bool = False
    """Whether any samples can share a batch without `trim`."""
    invent_file: Callable[[Path], Path] | None = None
    """Writes a made-up file into a folder, spelled in the ways that users' files are."""

    def generated(self, modality: str, count: int, size: int) -> Index:
        inputs = self.invent(np.random.default_rng(size), count, size)
        return layout_of(modality).build(inputs, "generated", name=[f"generated:{row}" for row in range(count)])


def with_sources(index: Index, values: list[Any]) -> Index:
    return layout_of(index.modality).build({"source": values}, name=index.meta["name"])
