"""One file per kind of label. Importing these needs no PyTorch, so that `farshore check` starts at once."""

from farshore.targets.base import Labels, Target, available, detect, find, find_metric, register
from farshore.targets.scores import Metric, Scores

__all__ = ["Labels", "Metric", "Scores", "Target", "available", "detect", "find", "find_metric", "register"]
