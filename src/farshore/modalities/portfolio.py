"""What a data type gives `auto`: models to try, and made-up shifts to try them under."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from farshore.data.index import Index
from farshore.data.registry import layout_of
from farshore.errors import UsageError
from farshore.machine import physical_gigabytes


@dataclass(frozen=True)
class Candidate:
    """One model that `auto` tries. List cheap ones first, and make them fail in different ways."""

    name: str
    settings: Mapping[str, Any]
    """As `--set` takes them: `method`, `backbone`, and any others. `method` may list several, best first."""
    effort: Literal["standard", "thorough"] = "standard"
    """The least effort at which it is tried."""
    cost: float = 1.0
    """Its time relative to the data type's other candidates, for the time left and for `--time-limit`."""
    costly: bool = False
    """Whether it is skipped once another holds under every shift. A costly network is refitted with fewer steps."""
    good_enough: float = 0.93
    """The skill of another candidate from which a costly one is skipped, at the standard effort."""
    prior: float = 1.0
    """For classes, it gets so many times the weight of a candidate with the same skill."""
    races: bool = False
    """Whether, on large data, it is first fitted to a few samples, and dropped if it is far behind on those."""
    quicker: tuple[tuple[float, Mapping[str, Any]], ...] = ()
    """For a frozen backbone that comes first and would overrun the time limit: shares of its time, with the settings
    that give them, from the slowest."""
    steps: tuple[int, int] | None = None
    """The fewest and the most training steps, in place of the data type's."""
    best_after: float = 0.0
    """The first share of training, from which no checkpoint is kept: validation peaks before augmentation pays."""
    fallback: bool = False
    """Whether it always keeps a small weight, to answer for the samples that the others cannot read."""
    if_harmless: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """More settings for data whose labels survive one of `Modality.symmetries`, by its name."""
    fewest_rows: int = 0
    most_rows: float = math.inf
    """It is tried only for so many labeled samples."""
    most_columns: float = math.inf
    """Of a table."""
    gigabytes: float = 0.0
    bytes_per_cell: float = 0.0
    """The memory that it needs: a fixed part, and so much for each row times each column."""

    def refusal(self, rows: int, columns: int) -> str | None:
        """Why it does not suit data of this size, if it does not."""
        if rows < self.fewest_rows:
            return f"it needs {self.fewest_rows:,} labeled samples"
        if rows > self.most_rows:
            return f"it takes at most {self.most_rows:,} labeled samples"
        if columns > self.most_columns:
            return f"it takes at most {self.most_columns:,} columns"
        if (needed := self.gigabytes + self.bytes_per_cell * rows * columns / 1e9) > physical_gigabytes():
            return f"it needs {needed:,.1f} GB of memory, which is more than this machine has"
        return None


_REGISTERED: dict[str, dict[str, Candidate]] = {}


def register_candidate(modality: str, candidate: Candidate) -> None:
    """Have `auto` also try this on a data type, after the built-in candidates."""
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", candidate.name) or "method" not in candidate.settings:
        raise UsageError(
            f"The candidate '{candidate.name}' needs a `method`, and a name of lower-case letters and dashes."
        )
    if candidate.name in ("constant", *(each.name for each in layout_of(modality).modality().candidates)):
        raise UsageError(f"The candidate name '{candidate.name}' is taken by farshore. Choose another.")
    _REGISTERED.setdefault(modality, {})[candidate.name] = candidate


def registered_candidates(modality: str) -> tuple[Candidate, ...]:
    return tuple(_REGISTERED.get(modality, {}).values())


FROZEN_HEADS = ("self-train", "ridge", "linear")
"""For pretrained features: with unlabeled domains, without them, and for numbers and tags."""


Shift = Callable[[Index, np.random.Generator], Index]
"""The same samples, in the same order, as another place might have recorded them. Their labels still hold.

The new inputs are held in memory. Use `Index.with_inputs`, which drops the hashes of the old content.
"""
