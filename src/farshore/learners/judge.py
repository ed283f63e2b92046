"""Estimates which candidates travel, without any test domain, and weighs them by it.

Scores are compared as *skill*: 0 is the constant answer's score, and 1 is a perfect one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from farshore.modalities.portfolio import Candidate
from farshore.targets import Target

VALIDATION, SHIFTS, PARTS, DOMAINS = "validation", "made-up shifts", "parts left out", "domains left out"
_TEST_WEIGHTS = {VALIDATION: 0.5, SHIFTS: 1.0, PARTS: 1.0, DOMAINS: 4.0}
_AGREEMENT = 0.15
"""The share of a candidate's skill that comes from agreeing with the others on unlabeled domains."""
_TEMPERATURE, _STANDARD_ERRORS = 0.1, 1.0
"""A candidate with this much less skill, and so many standard errors less, gets 1/e of the weight."""
_ZERO_SHOT = 5.0
"""A model cannot have learned the labeled domain's shortcuts where it needed no labels. Its weight is multiplied by
`exp` of this times the square of its zero-shot skill."""
_LEAST_WEIGHT, _FALLBACK_WEIGHT, _MOST_MEMBERS = 0.1, 0.02, 5
_HOME_POINTS, _HOME_ERROR = 0.005, 0.015
"""On validation, a blend may be so far behind the best candidate: as a share such as accuracy, or in relative error."""
_USUAL_GAP = 0.04
"""Between the skills of two candidates. A gap that is measured less exactly than this is believed less than half."""
_LEAST_SPREAD = 0.3
"""Of that gap on one sample. A handful of samples may happen to show less."""
_PRUNE_GAP = 0.4
"""A candidate with this much less skill than the best is dropped at once, which frees its memory."""
_TILTS = (0, 4, 8, 16, 32, 64, 128, 512)
_RESAMPLES, _MOST_RESAMPLED = 16, 2000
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
    zero_shot: float = 0.0
    """Its skill before it saw a label, as from the classes' names."""
    hold_out: int | None = None
    """So many of the validation answers, the first, are for the hold-out, whose copies the shifts are. None is all."""

    def add(self, test: str, answers: Tensor, targets: Tensor) -> None:
        self.answers[test] = torch.cat([self.answers.get(test, answers[:0]), answers])
        self.targets[test] = torch.cat([self.targets.get(test, targets[:0]), targets])


@dataclass(frozen=True)
class Weighting:
    skills: list[float]
    weights: list[float]
    """What they leave of 1 goes to the constant answer."""
    fallback: float = 0.0
    """How far the answers for unfamiliar samples are drawn towards the constant one."""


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


def _gap_error(target: Target, answers: Tensor, others: Tensor, targets: Tensor) -> float:
    """The standard error of the difference between two candidates' skills on the same samples, by the bootstrap."""
    size = min(len(targets), _MOST_RESAMPLED)
    draws = torch.randint(len(targets), (_RESAMPLES, size), generator=torch.Generator().manual_seed(0))
    gaps = [
        _skill(target, answers[rows], targets[rows]) - _skill(target, others[rows], targets[rows]) for rows in draws
    ]
    return float(np.std(gaps)) * (size / len(targets)) ** 0.5


def _home_skills(target: Target, tested: Sequence[TestAnswers]) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's skill on all labeled samples, and how much higher it is on the hold-out.

    A network has only the hold-out. It gets the refitted candidates' mean skill, plus its lead over them on the
    hold-out as far as so few samples prove it.
    """
    answers, targets = [each.answers[VALIDATION] for each in tested], [each.targets[VALIDATION] for each in tested]
    held = slice(tested[0].hold_out or min(map(len, targets)))
    skills = np.array([_skill(target, *each) for each in zip(answers, targets, strict=True)])
    on_hold_out = np.array([_skill(target, each[held], targets[0][held]) for each in answers])
    whole = np.array(list(map(len, targets))) == max(map(len, targets))
    median = np.flatnonzero(whole)[np.argsort(skills[whole])[whole.sum() // 2]]
    for number in np.flatnonzero(~whole):
        error = _gap_error(target, answers[number], answers[median][held], targets[number])
        error = max(error, _LEAST_SPREAD / len(targets[number]) ** 0.5)
        lead = on_hold_out[number] - on_hold_out[whole].mean()
        skills[number] = skills[whole].mean() + lead / (1 + (error / _USUAL_GAP) ** 2)
    return skills, on_hold_out - skills


def comparable_skills(target: Target, tested: Sequence[TestAnswers]) -> np.ndarray:
    """Like `skill`, without each candidate's luck on the hold-out."""
    found = []
    for each, home, optimism in zip(tested, *_home_skills(target, tested), strict=True):
        skills = {test: _skill(target, answers, each.targets[test]) for test, answers in each.answers.items()}
        skills |= {VALIDATION: home} | ({SHIFTS: skills[SHIFTS] - optimism} if SHIFTS in skills else {})
        found.append(np.average(list(skills.values()), weights=[_TEST_WEIGHTS[test] for test in skills]))
    return np.array(found)


def worth_weighing(target: Target, tested: Sequence[TestAnswers]) -> np.ndarray:
    """Which candidates may yet get a weight: those not far behind, and the best at home."""
    readable = np.array([each.readable for each in tested])
    skills, home = comparable_skills(target, tested) * readable, _home_skills(target, tested)[0] * readable
    return (skills >= skills.max() - _PRUNE_GAP) | (home == home.max())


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
    noise = (best * (1 - best) / (tested[0].hold_out or len(tested[0].targets[VALIDATION]))) ** 0.5
    merits = skills / (_TEMPERATURE + _STANDARD_ERRORS * noise)
    merits += np.log([each.prior if target.has_classes else 1 for each in candidates])
    merits += _ZERO_SHOT * np.square([each.zero_shot for each in tested])
    weights = _weights(merits) if DOMAINS in tested[0].answers else _sound_at_home(target, tested, merits)
    weights = np.maximum(weights, _FALLBACK_WEIGHT * np.array([each.fallback for each in candidates]))
    weights /= weights.sum()
    at_home, away = _constant_shares(target, tested, weights)
    return Weighting(skills.tolist(), (weights * (1 - at_home)).tolist(), max(1 - (1 - away) / (1 - at_home), 0))


def _weights(merits: np.ndarray) -> np.ndarray:
    weights = np.exp(merits - merits.max())
    weights[np.argsort(-weights, kind="stable")[_MOST_MEMBERS:]] = 0
    weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()


def _blend(answers: Sequence[Tensor], weights: np.ndarray) -> Tensor:
    return torch.stack([each * weight for each, weight in zip(answers, weights / weights.sum(), strict=True)]).sum(0)


def _sound_at_home(target: Target, tested: Sequence[TestAnswers], merits: np.ndarray) -> np.ndarray:
    """Robustness that no real domain has shown must be nearly free.

    So weight moves to what validates well, until no candidate clearly beats the blend there.
    A candidate that cannot read the domains has no say in that.
    """
    pull = _home_skills(target, tested)[0] * [each.readable for each in tested]
    sizes = np.array([len(each.targets[VALIDATION]) for each in tested])

    def behind(weights: np.ndarray, size: int) -> bool:
        """On the first so many samples. A network that lacks them is played by the candidate nearest in skill."""
        (present,) = np.nonzero(sizes >= size)
        rival = present[pull[present].argmax()]
        if sizes[rival] > size:
            return False
        players = [n if n in present else present[np.abs(pull[present] - pull[n]).argmin()] for n in range(len(pull))]
        blend = _blend([tested[number].answers[VALIDATION][:size] for number in players], weights)
        return _clearly_behind(target, blend, tested[rival].answers[VALIDATION], tested[rival].targets[VALIDATION])

    for tilt in _TILTS:
        weights = _weights(merits + tilt * pull)
        if not any(behind(weights, size) for size in set(sizes.tolist())):
            break
    return weights


def _clearly_behind(target: Target, answers: Tensor, rival: Tensor, targets: Tensor) -> bool:
    """By more than is allowed, and than chance explains."""
    metric, best = target.metric, score(target, rival, targets)
    allowed = _HOME_POINTS if metric.is_share else _HOME_ERROR * abs(float(metric.higher_is_better) - best)
    if metric.sign * (best - score(target, answers, targets)) <= allowed:
        return False
    gap = _skill(target, rival, targets) - _skill(target, answers, targets)
    return gap > 1.5 * _gap_error(target, answers, rival, targets)


def _constant_shares(target: Target, tested: Sequence[TestAnswers], weights: np.ndarray) -> tuple[float, float]:
    """How far the blend is drawn towards the constant answer, at home and away: as far as helps it there.

    Real shifts are harsher than made-up ones. So away, a weak model of numbers, whose errors have no bound, keeps the
    share `skill away / min(skill at home, 0.4)` of its weight at most.
    """

    def skills_by_share(tests: Sequence[str]) -> list[float]:
        by_test = []
        for test in tests:
            size = max(len(each.targets[test]) for each, weight in zip(tested, weights, strict=True) if weight)
            present = [number for number, each in enumerate(tested) if len(each.targets[test]) == size]
            blend = _blend([tested[number].answers[test] for number in present], weights[present])
            constant, truth = _constant(target, blend).to(blend.dtype), tested[present[0]].targets[test]
            by_test.append([_skill(target, blend.lerp(constant, share), truth) for share in _CONSTANT_SHARES])
        return np.average(by_test, 0, [_TEST_WEIGHTS[test] for test in tests]).tolist()

    def best_share(skills: list[float]) -> float:
        return next(
            share for share, found in zip(_CONSTANT_SHARES, skills, strict=True) if found >= max(skills) - 0.005
        )

    home = skills_by_share([VALIDATION])
    away = skills_by_share([test for test in tested[0].answers if test != VALIDATION] or [VALIDATION])
    if target.link != "identity":  # A share only moves the threshold between classes, and would fit the tests' noise.
        return (share := best_share(away) if max(home[0], away[0]) < _NO_SKILL else 0.0), share
    lost = 1 - away[0] / np.clip(home[0], 1e-6, _FULL_TRUST_SCORE)
    return best_share(home), float(np.clip(round(lost, 1), best_share(away), _CONSTANT_SHARES[-1]))
