"""A portfolio with a judge: tries the data type's candidates, and blends those that travel."""

import math
import shutil
import time
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from farshore.console import OutOfTimeError, duration, log, saying_once, scheduled, silent
from farshore.errors import TrainingError, UsageError
from farshore.learners import judge
from farshore.learners.base import Learner, register
from farshore.learners.head import read_features, thinned
from farshore.learners.schedule import Schedule
from farshore.learners.trial import CandidateTests, FittedCandidate
from farshore.machine import reseed
from farshore.methods.base import Needs
from farshore.modalities.portfolio import Candidate, registered_candidates
from farshore.models.network import Head
from farshore.nn.fallback import FallBack
from farshore.predictors import Predictor
from farshore.predictors.ensemble import Ensemble
from farshore.predictors.network import NetworkPredictor
from farshore.storage.folder import RunFolder
from farshore.training.job import Job

_RACE_GAP = 0.2
"""A candidate with this much less skill than the best, on a few samples, loses the race."""
_KNOWN_CLASSES = 0.6
"""The zero-shot skill from which a pretrained model is taken to know the classes."""
_FAMILIAR_SAMPLES = 3000
_OUT_OF_TIME = "it would not have finished within the time limit"


@register
class Auto(Learner):
    name = "auto"
    needs = Needs(traits=frozenset(), classes=False)
    chooses_models = True

    def fit(self, job: Job) -> Predictor:
        with saying_once():
            trials, rows = _Search(job).run()
        job.preprocessed.clear()
        weighting = judge.weigh(job.target, [trial.tests for trial in trials], [trial.candidate for trial in trials])
        for trial, skill, weight in zip(trials, weighting.skills, weighting.weights, strict=True):
            rows[trial.candidate.name] |= {"weight": weight, "reason": _reason(trial, skill, weight, weighting)}
        kept = sorted(((w, t) for w, t in zip(weighting.weights, trials, strict=True) if w), key=lambda pair: -pair[0])
        lead, constant = kept[0][1], 1 - sum(weighting.weights)
        if constant > 1e-6:
            reason = "Answers drawn towards the constant one did better."
            rows["constant"] = _row(Candidate("constant", {})) | {"weight": constant, "reason": reason}
        log.info("Kept: %s.", ", ".join(f"{name} {row['weight']:.0%}" for name, row in rows.items() if row["weight"]))
        job.results |= lead.job.results | {"candidates": list(rows.values())}
        _copy_history(lead.job.folder, job.folder)
        for _, trial in kept if weighting.fallback else ():
            _add_fallback(trial, weighting.fallback)
        alone = len(kept) == 1 and constant <= 1e-6
        model = lead.model if alone else Ensemble([(weight, trial.model) for weight, trial in kept])
        members = [trial.evidence for _, trial in kept if trial.evidence is not None]
        if any(each.refitted for each in members):
            evidence = model.evidence_from(members) if isinstance(model, Ensemble) else members[0]
            job.evidence = replace(evidence, probe=partial(model.with_members, [trial.probe for _, trial in kept]))
        return model


class _Search:
    """Tries the candidates in turn. One that cannot be fetched or cannot learn this data is left out."""

    def __init__(self, job: Job) -> None:
        self.job, self.candidates = job, _candidates(job)
        self.tests, self.schedule = CandidateTests(job), Schedule(job)
        self.fitted: list[FittedCandidate] = []
        self._heat_skills: dict[str, float] = {}

    def run(self) -> tuple[list[FittedCandidate], dict[str, dict[str, Any]]]:
        """Those that are worth weighing, and each candidate's row for `metrics.json`."""
        rows = {each.name: _row(each) for each in self.candidates}
        errors: list[Exception] = []
        for number, candidate in enumerate(self.candidates):
            row, began = rows[candidate.name], time.monotonic()
            if refusal := self._refusal(candidate):
                row["reason"] = f"Not tried: {refusal}."
                errors.append(UsageError(f"auto cannot try {candidate.name}: {refusal}. Choose a --method."))
                continue
            left = self.schedule.left(self.fitted, self.candidates[number:])
            estimate = "" if left is None else f" About {duration(left)} left."
            log.info("Candidate %d of %d: %s.%s", number + 1, len(self.candidates), candidate.name, estimate)
            try:
                with scheduled(self.schedule.deadline(self.fitted) if self.fitted else math.inf, left):
                    candidate = self._quick_enough(candidate)
                    row |= self._try(candidate)
            except OutOfTimeError:
                row["reason"] = f"Stopped: {_OUT_OF_TIME}."
            except (UsageError, TrainingError) as error:
                errors.insert(0, error)
                log.warning("The candidate %s is left out: %s", candidate.name, error)
                row["reason"] = f"Left out: {error}"
            row["seconds"] = time.monotonic() - began
            if row["validation"] is not None:
                self.schedule.add(candidate, row["seconds"])
        if not self.fitted:
            raise errors[0]
        return self.fitted, rows

    def _refusal(self, candidate: Candidate) -> str | None:
        job, best = self.job, max((judge.skill(self.job.target, each.tests) for each in self.fitted), default=0.0)
        if candidate.costly and job.settings.effort == "standard":
            if best >= candidate.good_enough:
                return "it is costly, and another candidate already holds under every shift"
            if any(each.tests.zero_shot >= _KNOWN_CLASSES for each in self.fitted):
                return "it is costly, and a pretrained model already knows these classes by their names"
        # Costs are rough, and a candidate that overruns is stopped. So one that may just fit is started.
        if self.fitted and time.monotonic() + self.schedule.fitting([candidate]) / 3 > self.schedule.deadline(
            self.fitted
        ):
            return _OUT_OF_TIME
        return candidate.refusal(len(job.labeled), job.train.inputs.shape[1])

    def _quick_enough(self, candidate: Candidate) -> Candidate:
        """The first candidate must end, so it gives up what it can to end in time. Users' own settings stay."""
        settings = self.job.settings
        quicker = [(share, more) for share, more in candidate.quicker if not any(map(vars(settings).get, more))]
        if self.fitted or not settings.time_limit or not quicker:
            return candidate
        needed = self.tests.least_seconds(candidate)
        if needed <= (left := self.schedule.end - time.monotonic()):
            return candidate
        share, more = next((each for each in quicker if each[0] * needed <= left), quicker[-1])
        words = ", ".join(f"{name}={value}" for name, value in more.items())
        log.warning("The time limit allows %s only with %s.", candidate.name, words)
        return replace(candidate, settings={**candidate.settings, **more}, cost=share * candidate.cost)

    def _try(self, candidate: Candidate) -> dict[str, Any]:
        """What its row says of it."""
        target, heat = self.job.target, self.tests.heat if candidate.races else None
        if heat and self.fitted and self._loses_race(candidate, heat):
            return {"reason": f"Dropped early: far behind the best candidate on {len(heat.job.labeled):,} samples."}
        if heat and not self.fitted and self.job.settings.time_limit:
            trial = self._first_in_time(candidate, heat)
        else:
            trial = self.tests.run(candidate, self.fitted, math.inf if self.fitted else self.schedule.first_training())
        if self.fitted and time.monotonic() > self.schedule.deadline([*self.fitted, trial]):
            raise OutOfTimeError
        fitted = [*self.fitted, trial]
        worthy = judge.worth_weighing(target, [each.tests for each in fitted])
        self.fitted = [each for each, kept in zip(fitted, worthy, strict=True) if kept or each.candidate.fallback]
        validation = (part[judge.VALIDATION] for part in (trial.tests.answers, trial.tests.targets))
        return trial.job.settings.model_dump(include={"method", "backbone"}) | {
            "validation": judge.score(target, *validation),
            "shifted_validation": judge.shifted_score(target, trial.tests),
            "reason": "Dropped early: far behind the best candidate.",
        }

    def _first_in_time(self, candidate: Candidate, heat: CandidateTests) -> FittedCandidate:
        """A fit to a few samples stands in if the fit to all does not finish. No time is then left for another."""
        few = heat.run(candidate, [])
        try:
            with scheduled(self.schedule.deadline([few]), None):
                return self.tests.run(candidate, [])
        except OutOfTimeError:
            log.warning("The time limit allowed only %d of the labeled samples.", len(heat.job.labeled))
            self.schedule.end = -math.inf
            return few

    def _loses_race(self, candidate: Candidate, heat: CandidateTests) -> bool:
        best = max(self.fitted, key=lambda each: judge.skill(self.job.target, each.tests) * each.tests.readable)
        if candidate.fallback or not best.candidate.races:
            return False
        for each in (best.candidate, candidate):
            if each.name not in self._heat_skills:
                with silent(progress=True):
                    tests = heat.run(each, []).tests
                self._heat_skills[each.name] = judge.skill(self.job.target, tests) * tests.readable
        return self._heat_skills[candidate.name] < self._heat_skills[best.candidate.name] - _RACE_GAP


def _add_fallback(trial: FittedCandidate, share: float) -> None:
    """A number's constant answer is the output 0."""
    if not isinstance(model := trial.model, NetworkPredictor) or (evidence := trial.evidence) is None:
        return
    reseed(torch.device("cpu"), trial.job.settings.seed, "fallback")
    familiar = read_features(model, thinned(trial.job.labeled, model.target, _FAMILIAR_SAMPLES), "training")
    layer = FallBack.around(model.net.head.classifier(), familiar, share)
    outputs = evidence.outputs * layer.trust(read_features(model, evidence.samples, "validation"))
    trial.evidence = replace(evidence, outputs=outputs, members=[outputs])
    model.net.head = Head(layer).to(model.device).eval()


def _candidates(job: Job) -> list[Candidate]:
    """A named backbone keeps the candidates that have it. If none has, it takes the place of theirs."""
    settings = job.settings
    known = (*job.modality.candidates, *registered_candidates(job.modality.name))
    listed = [each for each in known if each.effort in ("standard", settings.effort)]
    if settings.backbone is None:
        return listed
    if own := [each for each in listed if each.settings.get("backbone") == settings.backbone]:
        return own
    by_method = {repr(each.settings["method"]): each for each in reversed(listed)}
    return [replace(each, fallback=False, quicker=()) for each in listed if each in by_method.values()]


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
    if trial.tests.zero_shot:
        reason += f" The classes' names alone give it a skill of {trial.tests.zero_shot:.2f}."
    if trial.candidate.prior != 1 and trial.job.target.has_classes:
        reason += f" This kind of model gets {trial.candidate.prior:g} times the weight that its skill earns."
    if trial.tests.readable < 0.95:
        reason += f" It can read only {trial.tests.readable:.0%} of the samples."
    if trial.candidate.fallback and 0 < weight < 0.05:
        reason += " Kept to answer for the samples that the others cannot read."
    if weight and weighting.fallback:
        reason += f" Its answers for unfamiliar samples move {weighting.fallback:.0%} towards the constant one."
    return reason


def _copy_history(lead: RunFolder, run: RunFolder) -> None:
    """The run's log, snapshots and curves are those of the member with the largest weight."""
    run.write_log(lead.read_log())
    for source, target in (lead.snapshots, run.snapshots), (lead.tensorboard, run.tensorboard):
        if source.is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
