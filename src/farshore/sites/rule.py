"""From the signs at a site to its loss. `benchmarks/suite/audits.py` fits and scores `RULE`."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from farshore.sites.scale import TOLERATED_LOSS, Scale
from farshore.sites.signals import Signals

NOISE_REACH = 1.645
"""Standard errors to either side of a range that holds nine in ten."""
Reach = tuple[tuple[float, float], tuple[float, float]]
"""To the better and to the worse side, the range reaches `a + b * expected`, beside the noise of the scores."""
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
    cross_validated: float = 0.0
    """What the labels of an update showed at a site like this, however few they were. The range reaches it."""

    def values(self, names: Iterable[str]) -> list[float]:
        """All signals guess the same growth, so the mean of some stands in for one that is missing."""
        found = {name: max(value, 0.0) for name, value in self.signals.items()}
        mean = statistics.fmean(found[name] for name in _STAND_INS if name in found)
        return [found.get(name, mean) for name in names]

    def growth(self, weights: Mapping[str, float]) -> float:
        return sum(weight * value for weight, value in zip(weights.values(), self.values(weights), strict=True))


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
    warning_level: float
    """A site gets a warning where that would cost as much. It moves in proportion with the limit."""
    share_reach: Reach
    error_reach: Reach
    """For numbers, whose errors have no upper bound."""

    def loss(self, signs: Signs, scale: Scale) -> Loss:
        guess, sure = scale.cost(signs.growth(self.weights)), scale.cost(signs.sure)
        noise = NOISE_REACH * scale.noise_at(signs.samples)
        reach = self.share_reach if scale.metric.is_share else self.error_reach
        better, worse = (math.hypot(a + b * guess, noise) for a, b in reach)
        least = (
            min(guess - better, -noise)
            if signs.too_few
            else max(guess - better, sure / 2 - noise if sure else -math.inf)
        )
        expected, most = max(guess, sure), max(guess, scale.cost(signs.at_stake)) + worse
        most = max(most, scale.cost(signs.cross_validated))
        allowed = scale.loss(scale.limit) - signs.by_mix
        warns = most >= allowed and expected >= allowed * self.warning_level / TOLERATED_LOSS
        least, most = least + min(signs.by_mix, 0), most + max(signs.by_mix, 0)  # The mix is only an estimate.
        return Loss(expected + signs.by_mix, least, most, warns or signs.at_stake > 0)


RULE = Rule(
    weights={"adapted_disagreement": 0.7, "contradiction": 0.37, "unmended_error": 0.65},
    warning_level=0.044,
    share_reach=((0.02, 0.65), (0.09, 0.05)),
    error_reach=((0.05, 0.5), (0.17, 0.0)),
)
