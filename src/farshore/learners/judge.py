"""Estimates which candidates travel, without any test domain, and weighs them by it.

Scores are compared as *skill*: 0 is the constant answer's score, and 1 is a perfect one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from farshore.modalities.portfolio import Candidate
from farshore.targets import Target

VALIDATION, SHIFTS, PARTS, DOMAINS = "validation", "made-up shifts", "parts left out", "domains left out"
_TEST_WEIGHTS = {VALIDATION: 0.5, SHIFTS: 1.0, PARTS: 1.0, DOMAINS: 4.0}
_AGREEMENT = 0.15
"""The share of a candidate's skill that comes from agreeing with the others on unlabeled domains."""
_TEMPERATURE, _STANDARD_ERRORS = 0.04, 1.0
"""A candidate with this much less skill, and so many standard errors less, gets 1/e of the weight."""
_LEAST_WEIGHT, _FALLBACK_WEIGHT, _MOST_MEMBERS = 0.1, 0.02, 5
_CONSTANT_SHARES = (0.0, 0.25, 0.5, 0.75, 0.9)
_NO_SKILL, _FULL_TRUST_SCORE = 0.05, 0.4
"""Skills away from home: below the first nothing travels, and from the second a model of numbers is trusted in full."""


@dataclass
class TestAnswers:
    """What one candidate answered where the truth is known."""

    __test__ = False  # For pytest, which collects classes by their names.

    answers: dict[str, Tensor] = field(default_factory=dict)
    """Calibrated, (N, K), by kind of test."""
    targets: dict[str, Tensor] = field(default_factory=dict)
    """The same for every candidate, but that a network's validation ends after the hold-out."""
    unlabeled: Tensor | None = None
    """Its answers for some unlabeled samples."""
    readable: float = 1.0
    """The share of the labeled and the unlabeled domains that it can read."""

    def add(self, test: str, answers: Tensor, targets: Tensor) -> None:
        self.answers[test] = torch.cat([self.answers.get(test, answers[:0]), answers])
        self.targets[test] = torch.cat([self.targets.get(test, targets[:0]), targets])

    def validated_on(self, count: int) -> "TestAnswers":
        """With only the first validation samples, which are the hold-out."""
        answers, targets = (each | {VALIDATION: each[VALIDATION][:count]} for each in (self.answers, self.targets))
        return replace(self, answers=answers, targets=targets)


@dataclass(frozen=True)
class Weighting:
    skills: list[float]
    weights: list[float]
    """What they leave of 1 goes to the constant answer."""


def score(target: Target, answers: Tensor, targets: Tensor) -> float:
    return target.score(target.outputs_of(answers), targets)


def _constant(target: Target, like: Tensor) -> Tensor:
    return target.answers(torch.tensor([target.constant]), {}).expand_as(like)


def shifted_score(target: Target, tested: TestAnswers) -> float:
    """In the run's metric: the mean over all tests but plain validation, if there are any."""
    tests = [test for test in tested.answers if test != VALIDATION] or [VALIDATION]
    scores = [score(target, tested.answers[test], tested.targets[test]) for test in tests]
    return float(np.average(scores, weights=[_TEST_WEIGHTS[test] for test in tests]))


def _skill(target: Target, answers: Tensor, targets: Tensor) -> float:
    """No test counts for less than -1, so that one wild extrapolation does not decide alone."""
    perfect = float(target.metric.higher_is_better)
    found, constant = (score(target, each, targets) for each in (answers, _constant(target, answers)))
    return max((found - constant) / (perfect - constant), -1.0) if perfect != constant else 0.0


def skill(target: Target, tested: TestAnswers) -> float:
    skills = [_skill(target, answers, tested.targets[test]) for test, answers in tested.answers.items()]
    return float(np.average(skills, weights=[_TEST_WEIGHTS[test] for test in tested.answers]))


def comparable_skills(target: Target, tested: Sequence[TestAnswers]) -> np.ndarray:
    """A network is validated on the hold-out alone. What that is easier or harder for the others is taken off."""
    sizes = np.array([len(each.targets[VALIDATION]) for each in tested])
    whole = [each for each, size in zip(tested, sizes, strict=True) if size > sizes.min()]
    optimism = [skill(target, each.validated_on(sizes.min())) - skill(target, each) for each in whole]
    return np.array([skill(target, each) for each in tested]) - (sizes == sizes.min()) * np.mean(optimism or 0)


def _agreement(target: Target, tested: Sequence[TestAnswers], skills: np.ndarray) -> np.ndarray:
    """Each candidate's correlation with the others' mean answer on unlabeled samples. A constant answer has none."""
    centred = [(each.unlabeled - each.unlabeled.mean(0)).flatten() for each in tested if each.unlabeled is not None]
    if len(centred) < 3:
        return skills
    unit = torch.nn.functional.normalize(torch.stack(centred).double(), dim=1).numpy()
    trust = skills.clip(min=1e-3) * (1 - np.eye(len(skills)))
    return (unit @ unit.T * trust).sum(1) / trust.sum(1)


def weigh(target: Target, tested: Sequence[TestAnswers], candidates: Sequence[Candidate]) -> Weighting:
    skills = comparable_skills(target, tested)
    skills = (1 - _AGREEMENT) * skills + _AGREEMENT * _agreement(target, tested, skills)
    skills = np.minimum(skills, skills * [each.readable for each in tested])
    best = float(np.clip(skills.max(), 0.02, 0.98))
    noise = (best * (1 - best) / max(len(each.targets[VALIDATION]) for each in tested)) ** 0.5
    weights = np.exp((skills - skills.max()) / (_TEMPERATURE + _STANDARD_ERRORS * noise))
    weights[np.argsort(-weights, kind="stable")[_MOST_MEMBERS:]] = 0
    weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
    weights = np.maximum(weights / weights.sum(), _FALLBACK_WEIGHT * np.array([each.fallback for each in candidates]))
    weights /= weights.sum()
    return Weighting(skills.tolist(), (weights * (1 - _constant_share(target, tested, weights))).tolist())


def _constant_share(target: Target, tested: Sequence[TestAnswers], weights: np.ndarray) -> float:
    """How far the blend is drawn towards the constant answer: at least as far as helps it away from home.

    Real shifts are harsher than made-up ones. So a weak model of numbers, whose errors have no bound, keeps only the
    share of its weight that it kept of its skill.
    """
    kept = [(weight, each) for weight, each in zip(weights, tested, strict=True) if weight]
    shared = min(len(each.targets[VALIDATION]) for _, each in kept)
    kept = [(weight, each.validated_on(shared)) for weight, each in kept]
    away = [test for test in tested[0].answers if test != VALIDATION] or [VALIDATION]

    def blended(tests: Sequence[str], share: float = 0.0) -> float:
        answers = {}
        for test in tests:
            blend = torch.stack([each.answers[test] * weight for weight, each in kept]).sum(0)
            answers[test] = blend.lerp(_constant(target, blend).to(blend.dtype), share)
        return skill(target, TestAnswers(answers, kept[0][1].targets))

    skills = [blended(away, share) for share in _CONSTANT_SHARES]
    share = next(share for share, found in zip(_CONSTANT_SHARES, skills, strict=True) if found >= max(skills) - 0.005)
    if target.link != "identity":  # A share only moves the threshold between classes, and would fit the tests' noise.
        return share if skills[0] < _NO_SKILL else 0.0
    lost = 1 - skills[0] / np.clip(blended([VALIDATION]), 1e-6, _FULL_TRUST_SCORE)
    return float(np.clip(round(lost, 1), share, _CONSTANT_SHARES[-1]))
