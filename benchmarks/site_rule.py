"""Fits the audit's rule for classes to pairs of domains, for `sites.py`. Each data set weighs the same."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import nnls

from farshore.sites.assessment import Assessment, Scale, conclude
from farshore.sites.rule import CLASSES, LIMIT, Rule
from farshore.sites.signals import Signals
from farshore.targets import Target

SEVERE, SLIGHT = 0.15, 0.05
_RIDGE = 0.003
"""Spreads the weight over signals that say the same."""
_COVERAGE, _SEVERE_HOLDS, _WRONG_HOLDS, _SLIGHT_HOLDS = 0.925, 0.025, 0.1, 0.8
"""Stricter than what is wanted of a new data set."""


@dataclass
class Pair:
    data_set: str
    name: str
    target: Target
    scale: Scale
    samples: int
    signals: Signals
    obstacles: list[str]
    error: float

    @property
    def loss(self) -> float:
        return (self.error - self.scale.baseline) / self.scale.unit

    def audit(self, rule: Rule) -> Assessment:
        return conclude(self.target, self.scale, self.signals, rule.loss(self.signals), self.obstacles)


def covers(pair: Pair, found: Assessment) -> bool:
    return found.errors[0] <= pair.error <= found.errors[1]


def fit(pairs: list[Pair]) -> Rule:
    counts = Counter(pair.data_set for pair in pairs)
    shares = np.array([1 / (counts[pair.data_set] * len(counts)) for pair in pairs])
    rule = replace(CLASSES, weights=_weights(pairs, shares))
    return replace(rule, **_range(rule, pairs, shares), holds_below=_threshold(rule, pairs))


def _weights(pairs: list[Pair], shares: np.ndarray) -> dict[str, float]:
    """No signal may speak for the model. Pairs that are far off are weighed down, as by Huber's loss."""
    names = list(CLASSES.weights)
    x = np.array([[pair.signals[name] for name in names] for pair in pairs])
    y, trust = np.array([pair.loss for pair in pairs]), np.ones(len(pairs))
    for _ in range(5):
        root = np.sqrt(shares * trust)
        rows = np.vstack([x * root[:, None], _RIDGE**0.5 * np.eye(len(names))])
        weights = nnls(rows, np.pad(y * root, (0, len(names))))[0]
        trust = 1 / np.maximum(np.abs(x @ weights - y) / 0.08, 1)
    return dict(zip(names, weights.round(2).tolist(), strict=True))


def _range(rule: Rule, pairs: list[Pair], shares: np.ndarray) -> dict[str, float]:
    """The narrowest that covers enough."""

    def cost(reach: dict[str, float]) -> tuple[float, float]:
        found = [pair.audit(replace(rule, **reach)) for pair in pairs]
        missing = max(_COVERAGE - shares @ list(map(covers, pairs, found)), 0)
        return missing, shares @ [high - low for low, high in (each.interval for each in found)]

    grid = product(np.arange(2, 21) / 100, np.arange(9) / 10)
    return min(({"margin": float(margin), "growth": float(growth)} for margin, growth in grid), key=cost)


def _threshold(rule: Rule, pairs: list[Pair]) -> float:
    """No higher than most sound models need, and low enough that few which hold have lost more than the limit."""
    losses, chosen = np.array([pair.loss for pair in pairs]), 0.0
    for threshold in np.arange(0.5, 100 * LIMIT, 0.5) / 100:
        holds = np.array([pair.audit(replace(rule, holds_below=threshold)).verdict == "holds" for pair in pairs])
        severe, wrong = (holds & (losses > SEVERE)).sum(), (holds & (losses > LIMIT)).sum()
        if severe <= _SEVERE_HOLDS * (losses > SEVERE).sum() and wrong <= _WRONG_HOLDS * holds.sum():
            chosen = float(threshold)
            if (holds & (losses < SLIGHT)).sum() >= _SLIGHT_HOLDS * (losses < SLIGHT).sum():
                break
    return chosen
