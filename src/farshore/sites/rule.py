"""From the signs at a site to its loss. `benchmarks/suite/audits.py` fits and scores `RULE`."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from farshore.sites.scale import TOLERATED_LOSS, Scale
from farshore.sites.signals import Signals

NOISE_REACH = 1.645
"""Standard errors to either side of a range that holds nine in ten."""
_STAND_INS = ("contradiction", "doubt", "unfamiliarity")


@dataclass(frozen=True)
class Signs:
    """All that the rule reads. Each figure but `samples` is a growth of `Scale.error`."""

    signals: Signals
    samples: int
    by_mix: float = 0.0
    """What another mix of classes does, where some are harder than others."""
    at_stake: float = 0.0
    """What faults of the inputs may cost. Any rules out `no-warning`."""
    sure: float = 0.0
    """What they do cost."""
    too_few: bool = False

    def values(self, names: Iterable[str]) -> list[float]:
        """All signals guess the same growth, so the mean of some stands in for one that is missing."""
        mean = statistics.fmean(self.signals[name] for name in _STAND_INS if name in self.signals)
        return [self.signals.get(name, mean) for name in names]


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

    def loss(self, signs: Signs, scale: Scale) -> Loss:
        guess, sure = weighted_cost(self.weights, signs, scale), scale.cost(signs.sure)
        noise = NOISE_REACH * scale.noise_at(signs.samples)
        better, worse = (math.hypot(a + b * guess, noise) for a, b in (self.better, self.worse))
        least = min(guess - better, -noise) if signs.too_few else max(guess, sure / 2) - better
        expected, most = max(guess, sure), max(guess, scale.cost(signs.at_stake)) + worse
        allowed = scale.loss(scale.limit) - signs.by_mix
        level = self.warning_level * allowed / TOLERATED_LOSS
        warns = most >= allowed and (expected >= allowed or weighted_cost(self.warning_weights, signs, scale) >= level)
        return Loss(expected + signs.by_mix, least + signs.by_mix, most + signs.by_mix, warns or signs.at_stake > 0)


def weighted_cost(weights: Mapping[str, float], signs: Signs, scale: Scale) -> float:
    growth = sum(weight * value for weight, value in zip(weights.values(), signs.values(weights), strict=True))
    return scale.cost(max(growth, 0.0))


RULE = Rule(
    weights={"adapted_disagreement": 0.62, "contradiction": 0.45, "unmended_error": 0.3},
    warning_weights={"adapted_disagreement": 0.4, "contradiction": 0.3, "move_effect": 0.3, "unmended_error": 0.2},
    warning_level=0.04,
    better=(0.04, 0.4),
    worse=(0.12, 0.3),
)
