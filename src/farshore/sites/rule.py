"""From a site's signals to its loss. `benchmarks/suite/audits.py` fits and scores `RULE`."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from farshore.sites.scale import TOLERATED_LOSS, Scale
from farshore.sites.signals import Signals

_NOISE_REACH = 1.645
"""Standard errors to either side of a range that holds nine in ten."""


@dataclass(frozen=True)
class Loss:
    """As `Scale` defines it."""

    expected: float
    least: float
    most: float
    warns: bool


@dataclass(frozen=True)
class Rule:
    weights: Mapping[str, float]
    """The error is expected to grow by this weighted sum of the signals."""
    warning_weights: Mapping[str, float]
    warning_level: float
    """A site gets a warning where that second sum would cost more, under the default limit."""
    better: tuple[float, float]
    worse: tuple[float, float]
    """The range reaches `a + b * expected` to that side, beside the noise of the validation score."""

    def loss(self, signals: Signals, scale: Scale, samples: int) -> Loss:
        expected, sign_of_loss = (_weighted(each, signals, scale) for each in (self.weights, self.warning_weights))
        noise = _NOISE_REACH * scale.noise * (1 + scale.samples / samples) ** 0.5
        better, worse = (math.hypot(a + b * expected, noise) for a, b in (self.better, self.worse))
        allowed = scale.loss(scale.limit)
        warns = expected >= allowed or sign_of_loss >= self.warning_level * allowed / TOLERATED_LOSS
        return Loss(expected, expected - better, expected + worse, warns and expected + worse >= allowed)


def completed(signals: Signals, names: Iterable[str]) -> list[float]:
    """Each signal is a guess of the same growth, so the mean of the others stands in for one that is missing."""
    mean = statistics.fmean(signals.values())
    return [signals.get(name, mean) for name in names]


def _weighted(weights: Mapping[str, float], signals: Signals, scale: Scale) -> float:
    return scale.cost(max(float(np.dot(list(weights.values()), completed(signals, weights))), 0.0))


RULE = Rule(
    weights={"contradiction": 0.55, "doubt": 0.15, "member_disagreement": 0.15, "feature_shift": 0.2},
    warning_weights={"contradiction": 0.55, "move_effect": 0.15, "member_disagreement": 0.15, "feature_shift": 0.2},
    warning_level=0.05,
    better=(0.04, 0.4),
    worse=(0.12, 0.3),
)
