"""Metrics that a few labels can measure with a guarantee: each is a mean of bounded values, or an average of such.

A *site* here is a frame with a row for each of a site's samples, in the order of their drawing: the model's `answer`
and `confidence`, the `weight` of its drawing, and its `label`, which is `""` where there is none. Its first `drawn`
rows were put before the labeller. One of them that has no label was skipped, and counts against either verdict.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from farshore.errors import listing
from farshore.targets import betting
from farshore.targets.betting import Bets, Draws

_FOR_HOLDING: Bets = ((0.13, 0.88), (0.06, 0.08), (0.025, 0.03), (0.008, 0.01))
"""A sound site lies about 10 points above its limit."""
_FOR_FAILING: Bets = ((0.29, 0.88), (0.12, 0.08), (0.045, 0.03), (0.012, 0.01))
_FOR_RECALLS: Bets = ((0.4, 0.15), (0.18, 0.3), (0.08, 0.25), (0.03, 0.1), (0.0, 0.2))
"""A class with few labels needs large bets, and the share that is never staked keeps one class from losing all that the
others have won."""
_CONTROL_SLOPE = 0.8
"""Below 1, since confidence is seldom as well calibrated at a new site as on validation."""


class SequentialTest(ABC):
    """Bounds a metric on both sides. Each bound is wrong with a chance of at most 5%, wherever the labels stop."""

    bets: ClassVar[tuple[Bets, Bets]] = (_FOR_HOLDING, _FOR_FAILING)
    reads_whole_site: ClassVar[bool] = True
    """Whether it needs the model's answers for samples without a label too."""

    @abstractmethod
    def outcomes(self, site: pd.DataFrame) -> np.ndarray:
        """For labeled rows, from 0 for the worst answer to 1 for the best."""

    @abstractmethod
    def rule(self) -> dict[str, Any]:
        """What tells the labelling page how to compute `outcomes`, `groups` and `score`."""

    def groups(self, labels: pd.Series) -> tuple[np.ndarray, int]:
        """Each label's group, and how many there are. The metric averages the groups' mean outcomes."""
        return np.zeros(len(labels), int), 1

    def score(self, mean: float) -> float:
        """The metric, from a mean outcome."""
        return mean

    def mean(self, score: float) -> float:
        """Undo `score`."""
        return score

    def weights(self, answers: pd.Series) -> np.ndarray:
        """How much likelier each sample is to be drawn than the least likely."""
        return np.ones(len(answers))

    def controls(self, site: pd.DataFrame) -> np.ndarray:
        """Control variates: guesses of each outcome's distance from the site's mean. They average 0."""
        return np.zeros(len(site))

    def notes(self, site: pd.DataFrame) -> list[str]:
        return []

    def estimate(self, site: pd.DataFrame) -> float:
        rows, stands_for = site[site["label"] != ""], _samples_per_label(site)
        groups = self.groups(rows["label"])[0]
        sums, counts = (np.bincount(groups, each) for each in (self.outcomes(rows) * stands_for, stands_for))
        return self.score(float(np.mean(sums[counts > 0] / counts[counts > 0])))

    def sides(self, site: pd.DataFrame, drawn: int) -> tuple[Draws, Draws]:
        """The outcomes, whose mean shows that a model holds, and their complements, whose mean shows that it fails."""
        rows, controls = site.iloc[:drawn], self.controls(site)
        known = (rows["label"] != "").to_numpy()
        good, bad, groups = np.zeros(len(rows)), np.zeros(len(rows)), np.full(len(rows), -1)
        good[known] = self.outcomes(rows[known])
        bad[known] = 1 - good[known]
        groups[known], count = self.groups(rows["label"][known])
        plain = Draws(bad, groups, count, rows["weight"].to_numpy(), float(site["weight"].sum()))
        # A model that fails is seldom aware of it, so its confidence is of use on one side only.
        return replace(plain, values=good - controls[:drawn], floor=-float(controls.max())), plain

    def interval(self, site: pd.DataFrame, drawn: int) -> tuple[float, float]:
        """In rising order. It holds the estimate."""
        estimate, rows = self.estimate(site), site[site["label"] != ""]
        if not (unlabeled := len(site) - len(rows)):
            return estimate, estimate
        (groups, count), outcomes = self.groups(rows["label"]), self.outcomes(rows)
        sizes, ends = np.bincount(groups, minlength=count) + unlabeled, []
        for draws, bets, values in zip(self.sides(site, drawn), self.bets, (outcomes, 1 - outcomes), strict=True):
            certain = np.mean(np.bincount(groups, values, count) / sizes)  # Were every other sample at its worst.
            ends.append(float(betting.lower_bounds(draws, bets).max(initial=certain)))
        worst, best = self.score(ends[0]), self.score(1 - ends[1])
        low, high = (worst, best) if self.score(0) < self.score(1) else (best, worst)
        return min(low, estimate), max(high, estimate)

    def labels_needed(self, estimate: float, limit: float, site: pd.DataFrame | None = None) -> float:
        """About how many labels settle the verdict at an endless site, if the estimate is right."""
        mean, bar = (float(np.clip(self.mean(each), 0, 1)) for each in (estimate, limit))
        variance, groups = self._variance((3 * mean + bar) / 4, site)
        return betting.draws_needed(*((mean, variance, bar) if mean > bar else (1 - mean, variance, 1 - bar)), groups)

    def _variance(self, mean: float, site: pd.DataFrame | None) -> tuple[float, int]:
        """What one label contributes, and the number of groups."""
        return mean * (1 - mean), 1

    def plan(self, site: pd.DataFrame, drawn: int) -> dict[str, Any]:
        """All that the labelling page needs to compute `interval` for labels of the first rows."""
        rows, controls = site.iloc[:drawn], self.controls(site)
        return self.rule() | {
            "answers": [None if pd.isna(each) else each for each in rows["answer"].tolist()],
            "controls": controls[:drawn].tolist(),
            "floor": -float(controls.max()),
            "weights": rows["weight"].tolist(),
            "equallyWeighted": rows["weight"].map(site["weight"].value_counts()).tolist(),
            "totalWeight": float(site["weight"].sum()),
            "samples": len(site),
            "bets": self.bets,
            "risk": betting.RISK,
            "largestStake": betting.LARGEST_STAKE,
            "steps": betting.STEPS,
            "multipliers": betting.MULTIPLIERS.tolist(),
        }


def _samples_per_label(site: pd.DataFrame) -> np.ndarray:
    """Each labeled sample stands for an equal part of the samples that have its weight."""
    known = site["label"] != ""
    return 1 / known.groupby(site["weight"]).transform("mean")[known].to_numpy()


def _is_right(site: pd.DataFrame) -> np.ndarray:
    return (site["answer"].to_numpy(object) == site["label"].to_numpy(object)).astype(float)


class Accuracy(SequentialTest):
    def outcomes(self, site: pd.DataFrame) -> np.ndarray:
        return _is_right(site)

    def rule(self) -> dict[str, Any]:
        return {}

    def controls(self, site: pd.DataFrame) -> np.ndarray:
        confidence = np.nan_to_num(site["confidence"].to_numpy(np.float64))
        return _CONTROL_SLOPE * (confidence - confidence.mean())


class BalancedAccuracy(SequentialTest):
    """A class without a label may have any recall, since a single sample of it could hide among the others."""

    bets = (_FOR_RECALLS, _FOR_RECALLS)

    def __init__(self, classes: list[str]) -> None:
        self.classes = classes

    def outcomes(self, site: pd.DataFrame) -> np.ndarray:
        return _is_right(site)

    def rule(self) -> dict[str, Any]:
        return {"classes": self.classes}

    def groups(self, labels: pd.Series) -> tuple[np.ndarray, int]:
        """A class that the model does not know is one more group, whose recall is 0."""
        names = pd.Index(list(dict.fromkeys([*self.classes, *labels])))
        return names.get_indexer(labels), len(names)

    def weights(self, answers: pd.Series) -> np.ndarray:
        """A predicted class gets labels by the root of its size: a rare class's misses hide in the common ones."""
        codes = pd.factorize(answers, use_na_sentinel=False)[0]
        sizes = np.bincount(codes)
        return np.sqrt(sizes.max() / sizes)[codes]

    def notes(self, site: pd.DataFrame) -> list[str]:
        seen = set(site["label"].unique())
        if "" not in seen or not (unseen := [name for name in self.classes if name not in seen]):
            return []
        return [f"No label is of {listing(unseen, 5)} yet, so the range allows any recall there."]

    def _variance(self, mean: float, site: pd.DataFrame | None) -> tuple[float, int]:
        labels = pd.Series([], dtype="str") if site is None else site["label"][site["label"] != ""]
        groups, count = self.groups(labels)
        sizes = np.bincount(groups, minlength=count) + 1
        return mean * (1 - mean) * float(np.mean(sizes.mean() / sizes)), count


class CappedError(SequentialTest):
    """MAE for the power 1, and RMSE for 2. The guarantee is for errors that are cut off at `cap`."""

    reads_whole_site = False

    def __init__(self, cap: float, power: int) -> None:
        self.cap, self.power = cap, power

    def _errors(self, site: pd.DataFrame) -> np.ndarray:
        errors = np.abs(site["answer"].to_numpy(np.float64) - site["label"].to_numpy(object).astype(np.float64))
        return np.nan_to_num(errors, nan=self.cap)

    def outcomes(self, site: pd.DataFrame) -> np.ndarray:
        return 1 - np.minimum(self._errors(site) / self.cap, 1) ** self.power

    def rule(self) -> dict[str, Any]:
        return {"cap": self.cap, "power": self.power}

    def score(self, mean: float) -> float:
        return float(self.cap * max(1 - mean, 0) ** (1 / self.power))

    def mean(self, score: float) -> float:
        return 1 - (max(score, 0) / self.cap) ** self.power

    def estimate(self, site: pd.DataFrame) -> float:
        """Of the errors as they are, so that the cap never hides a large one that was seen."""
        return float(np.mean(self._errors(site[site["label"] != ""]) ** self.power) ** (1 / self.power))

    def notes(self, site: pd.DataFrame) -> list[str]:
        return [f"The guarantee counts no error as larger than {self.cap:.4g}, the range of the training labels."]

    def _variance(self, mean: float, site: pd.DataFrame | None) -> tuple[float, int]:
        """That of errors with an exponential law, or of their squares with a normal one."""
        return self.power * (1 - mean) ** 2, 1


def recalls(site: pd.DataFrame, drawn: int) -> dict[str, dict[str, Any]]:
    """For each class among the labels, its recall and an interval that is as sure as a verdict."""
    rows, found = site[site["label"] != ""], {}
    names = sorted(rows["label"].unique())
    sides, right, stands_for = BalancedAccuracy(names).sides(site, drawn), _is_right(rows), _samples_per_label(site)
    for number, name in enumerate(names):
        own = (rows["label"] == name).to_numpy()
        low = high = estimate = float(np.average(right[own], weights=stands_for[own]))
        if len(rows) < len(site):
            hits, misses = (float(betting.lower_bounds(each, _FOR_RECALLS, number).max(initial=0)) for each in sides)
            low, high = min(hits, estimate), max(1 - misses, estimate)
        found[name] = {"estimate": estimate, "interval": [low, high], "labeled": int(own.sum())}
    return found
