"""The models that `auto` tries on sparse features, and the made-up shift that it judges them under."""

import numpy as np

from farshore.data.index import Index
from farshore.modalities.portfolio import Candidate, Shift

CANDIDATES: tuple[Candidate, ...] = (
    Candidate("linear", {"method": "linear", "backbone": "counts", "linear.kind": "ridge"}),
    Candidate("mlp", {"method": "erm", "backbone": "mlp"}),
)


def _lost_features(index: Index, generator: np.random.Generator) -> Index:
    """Another place lacks three features in ten."""
    lost = generator.random(4099) < 0.3
    rows = zip(index.inputs["indices"], index.inputs["values"], strict=True)
    return index.with_inputs({"values": [values * ~lost[indices % len(lost)] for indices, values in rows]})


SHIFTS: dict[str, Shift] = {"lost features": _lost_features}
