"""What a data type gives `auto`: models to try, and made-up shifts to try them under."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from farshore.data.index import Index


@dataclass(frozen=True)
class Candidate:
    """One model that `auto` tries. List cheap ones first, and make them fail in different ways."""

    name: str
    settings: Mapping[str, Any]
    """As `--set` takes them: `method`, `backbone`, and any others. `method` may list several, best first."""
    effort: Literal["standard", "thorough"] = "standard"
    """The least effort at which it is tried."""
    cost: float = 1.0
    """Its time relative to the data type's other candidates, for the estimate of the time left."""
    costly: bool = False
    """Whether it is skipped once another holds under every shift, and is refitted with fewer steps."""
    steps: tuple[int, int] | None = None
    """The fewest and the most training steps, in place of the data type's."""
    best_after: float = 0.0
    """The first share of training, from which no checkpoint is kept: validation peaks before augmentation pays."""
    fallback: bool = False
    """Whether it always keeps a small weight, to answer for the samples that the others cannot read."""
    if_harmless: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """More settings for data whose labels survive one of `Modality.symmetries`, by its name."""


FROZEN_HEADS = ("self-train", "ridge", "linear")
"""For pretrained features: with unlabeled domains, without them, and for numbers and tags."""


Shift = Callable[[Index, np.random.Generator], Index]
"""The same samples, in the same order, as another place might have recorded them. Their labels still hold.

The new inputs are held in memory. Use `Index.with_inputs`, which drops the hashes of the old content.
"""
