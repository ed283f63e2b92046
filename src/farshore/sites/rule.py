"""From a site's signals to the loss against validation. `benchmarks/sites.py` fits and scores `CLASSES`."""

from collections.abc import Mapping
from dataclasses import dataclass

from farshore.sites.signals import Signals

LIMIT = 0.10
"""A model holds if it lost less: in accuracy, or for numbers as a share of the constant answer's error."""


@dataclass(frozen=True)
class Loss:
    """Of accuracy; or the growth of the error, as a share of the constant answer's."""

    expected: float
    least: float
    most: float
    small: bool
    """Whether it is very likely below `LIMIT`."""


@dataclass(frozen=True)
class Rule:
    weights: Mapping[str, float]
    """The expected loss is the weighted sum of the signals."""
    margin: float
    growth: float
    """The range reaches `margin + growth * loss` to either side."""
    holds_below: float

    def loss(self, signals: Signals) -> Loss:
        expected = max(sum(weight * signals[name] for name, weight in self.weights.items()), 0.0)
        reach = self.margin + self.growth * expected
        return Loss(expected, expected - reach, expected + reach, expected < self.holds_below)


CLASSES = Rule(
    weights={
        "second_opinion": 0.34,
        "group_opinion": 0.37,
        "dissent": 0.19,
        "disagreement": 0.2,
        "shift_cost": 0.06,
        "lopsidedness": 0.19,
        "luck": 0.06,
    },
    margin=0.11,
    growth=0.2,
    holds_below=0.055,
)
ROUGH = Rule({"doubt": 1.0, "answer_shift": 0.3, "disagreement": 0.5, "strangeness": 0.1}, 0.05, 1.0, 0.025)
"""For tags, masks, updated runs and runs that keep no samples. Set by judgement, it errs towards `uncertain`."""
NUMBERS = Rule({"strangeness": 0.3, "moved": 0.4, "disagreement": 1.0, "shift_cost": 0.3}, 0.05, 1.0, 0.025)
"""Likewise."""
