"""What a data type gives `auto`: models to try, and made-up shifts to try them under."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from farshore.data.index import Index


@dataclass(frozen=True)
class Candidate:
    """One model that `auto` tries. List cheap ones first, and make them fail in different ways."""

    name: str
    settings: Mapping[str, Any]
    """As `--set` takes them: `method`, `backbone`, and any others."""
    effort: Literal["standard", "thorough"] = "standard"
    """The least effort at which it is tried."""


Shift = Callable[[Index, np.random.Generator], Index]
"""The same samples, in the same order, as another place might have recorded them. Their labels still hold.

The new inputs are held in memory. Use `Index.with_inputs`, which drops the hashes of the old content.
"""
