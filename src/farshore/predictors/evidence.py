"""What is known of how well a model does: its answers for labeled samples that it had not learned from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from farshore.data.index import Index
from farshore.predictors.base import Predictor


@dataclass
class Evidence:
    """The judge, calibration, intervals and a run's `validation` all read this.

    For masks the rows are evenly spread pixels of `samples`, and the groups are their images' groups.
    """

    samples: Index
    outputs: Tensor
    """(N, K), uncalibrated. Each row is from a fit that lacked its fold."""
    targets: Tensor
    """As `Target.encode` gives them."""
    groups: np.ndarray
    """(N,). Samples with one number are not independent: copies, one group, or one block of time."""
    folds: np.ndarray
    """(N,). Fold 0 is the hold-out, the only fold of a network."""
    members: list[Tensor] = field(default_factory=list)
    """Like `outputs`, for each of `Predictor.members`; none for masks.

    A network among refitted members has NaN outside the hold-out, and `outputs` there blends the others.
    """
    refitted: bool = False
    """Whether the final model has learned from these samples too, so that its own answers for them prove nothing."""
    probe: Callable[[], Predictor] | None = None
    """Where it was refitted: gives the model as fitted without the hold-out."""

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, rows: np.ndarray) -> "Evidence":
        """The rows at these positions, or where a boolean array is true. Not for masks."""
        arrays = {name: getattr(self, name)[rows] for name in ("outputs", "targets", "groups", "folds")}
        return replace(self, samples=self.samples.take(rows), members=[each[rows] for each in self.members], **arrays)
