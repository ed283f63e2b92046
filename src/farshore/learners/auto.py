"""A portfolio with a judge: tries the data type's candidates, and blends those that travel."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from farshore.console import duration, log, saying_once
from farshore.errors import TrainingError, UsageError
from farshore.learners import judge
from farshore.learners.base import Learner, register
from farshore.learners.trial import CandidateTests, FittedCandidate
from farshore.methods.base import Needs
from farshore.modalities.portfolio import Candidate
from farshore.predictors import Predictor
from farshore.predictors.ensemble import Ensemble
from farshore.storage.folder import RunFolder
from farshore.training.job import Job

_GOOD_ENOUGH = 0.93
"""Once a candidate has this much skill, costly ones are not tried at the standard effort."""
_PRUNE_GAP = 0.4
"""A candidate with this much less skill than the best is dropped at once, which frees its memory."""


@register
class Auto(Learner):
    name = "auto"
    needs = Needs(traits=frozenset(), classes=False)
    chooses_models = True

    def fit(self, job: Job) -> Predictor:
        candidates, target = _candidates(job), job.target
        rows = {each.name: _row(each) for each in candidates}
        with saying_once():
            trials = self.try_all(job, candidates, rows)
        weighting = judge.weigh(target, [trial.tests for trial in trials], [trial.candidate for trial in trials])
        for trial, skill, weight in zip(trials, weighting.skills, weighting.weights, strict=True):
            rows[trial.candidate.name] |= {"weight": weight, "reason": _reason(trial, skill, weight, weighting)}
        kept = sorted(((w, t) for w, t in zip(weighting.weights, trials, strict=True) if w), key=lambda pair: -pair[0])
        lead, constant = kept[0][1], 1 - sum(weighting.weights)
        if constant > 1e-6:
            reason = "Answers drawn towards the constant one did better away from the training data."
            rows["constant"] = _row(Candidate("constant", {})) | {"weight": constant, "reason": reason}
        log.info("Kept: %s.", ", ".join(f"{name} {row['weight']:.0%}" for name, row in rows.items() if row["weight"]))
        job.results |= lead.job.results | {"candidates": list(rows.values())}
        _copy_history(lead.job.folder, job.folder)
        if len(kept) == 1 and constant <= 1e-6:
            job.evidence = lead.job.evidence
            return lead.model
        ensemble = Ensemble([(weight, trial.model) for weight, trial in kept])
        if any(trial.job.evidence is not None for _, trial in kept):
            job.evidence = ensemble.evidence_from([trial.evidence for _, trial in kept if trial.evidence is not None])
        return ensemble

    def try_all(
        self, job: Job, candidates: Sequence[Candidate], rows: dict[str, dict[str, Any]]
    ) -> list[FittedCandidate]:
        """A candidate that cannot be fetched, or cannot learn this data, is left out with a warning."""
        tests, target, started = CandidateTests(job), job.target, time.monotonic()
        trials: list[FittedCandidate] = []
        errors, spent = [], 0.0
        for number, candidate in enumerate(candidates):
            row, best = rows[candidate.name], max((judge.skill(target, each.tests) for each in trials), default=0.0)
            if candidate.costly and best >= _GOOD_ENOUGH and job.settings.effort == "standard":
                row["reason"] = "Not tried: it is costly, and another candidate already holds under every shift."
                continue
            left = (time.monotonic() - started) / (spent or 1) * sum(each.cost for each in candidates[number:])
            estimate = f" About {duration(left)} left." if spent else ""
            log.info("Candidate %d of %d: %s.%s", number + 1, len(candidates), candidate.name, estimate)
            began = time.monotonic()
            try:
                trials.append(trial := tests.run(candidate, trials))
            except (UsageError, TrainingError) as error:
                errors.append(error)
                log.warning("The candidate %s is left out: %s", candidate.name, error)
                row["reason"] = f"Left out: {error}"
                continue
            spent += candidate.cost
            tested = trial.tests
            row |= trial.job.settings.model_dump(include={"method", "backbone"}) | {
                "validation": judge.score(
                    target, *(part[judge.VALIDATION] for part in (tested.answers, tested.targets))
                ),
                "shifted_validation": judge.shifted_score(target, tested),
                "seconds": time.monotonic() - began,
                "reason": "Dropped early: far behind the best candidate.",
            }
            trials = self.pruned(job, trials)
        if not trials:
            raise errors[0]
        return trials

    def pruned(self, job: Job, trials: list[FittedCandidate]) -> list[FittedCandidate]:
        tested = [trial.tests for trial in trials]
        skills = judge.comparable_skills(job.target, tested) * [each.readable for each in tested]
        least = max(skills) - _PRUNE_GAP
        return [
            trial for trial, skill in zip(trials, skills, strict=True) if skill >= least or trial.candidate.fallback
        ]


def _candidates(job: Job) -> list[Candidate]:
    """A named backbone keeps the candidates that have it. If none has, it takes the place of theirs."""
    settings = job.settings
    listed = [each for each in job.modality.candidates if each.effort in ("standard", settings.effort)]
    if settings.backbone is None:
        return listed
    if own := [each for each in listed if each.settings.get("backbone") == settings.backbone]:
        return own
    by_method = {repr(each.settings["method"]): each for each in reversed(listed)}
    return [replace(each, fallback=False) for each in listed if each in by_method.values()]


def _row(candidate: Candidate) -> dict[str, Any]:
    scores = {"validation": None, "shifted_validation": None, "weight": 0.0, "seconds": 0.0}
    return {"name": candidate.name, **scores, "method": None, "backbone": candidate.settings.get("backbone")}


def _reason(trial: FittedCandidate, skill: float, weight: float, weighting: judge.Weighting) -> str:
    tests = [test for test in trial.tests.answers if test != judge.VALIDATION] or [judge.VALIDATION]
    best, basis = max(weighting.skills), " and ".join(tests)
    standing = (
        f"The best skill, {skill:.2f}," if skill == best else f"A skill of {skill:.2f} against the best's {best:.2f},"
    )
    reason = f"{standing} judged by {basis}."
    if trial.tests.readable < 0.95:
        reason += f" It can read only {trial.tests.readable:.0%} of the samples."
    if trial.candidate.fallback and 0 < weight < 0.05:
        reason += " Kept to answer for the samples that the others cannot read."
    return reason


def _copy_history(lead: RunFolder, run: RunFolder) -> None:
    """The run's log, snapshots and curves are those of the member with the largest weight."""
    run.write_log(lead.read_log())
    for source, target in (lead.snapshots, run.snapshots), (lead.tensorboard, run.tensorboard):
        if source.is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
