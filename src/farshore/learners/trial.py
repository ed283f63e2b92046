"""One of `auto`'s candidates: fitted, and tested in every way that needs no test domain."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from farshore.console import silent
from farshore.data.index import Index, random_rows
from farshore.data.keys import with_keys
from farshore.errors import UsageError
from farshore.features.reader import Reader, to_device
from farshore.inference.evaluation import evaluate
from farshore.learners import judge
from farshore.learners.base import Learner
from farshore.learners.head import thinned
from farshore.learners.judge import TestAnswers
from farshore.learners.resolve import MODEL_SETTINGS, announce, make_job, make_learner, make_modality
from farshore.machine import derive_seed
from farshore.methods import combine
from farshore.modalities.portfolio import Candidate
from farshore.modalities.shifting import MOST_COPIES, shifted_copies
from farshore.predictors import Predictor
from farshore.predictors.evidence import Evidence
from farshore.settings import Settings, merge, parse
from farshore.storage.folder import RunFolder
from farshore.training.job import Job

_MOST_REFITTED, _MOST_LEFT_OUT, _MOST_UNLABELED = 6000, 2000, 200
_MOST_MASKS, _MOST_DOMAIN_FOLDS, _FEWEST_LEFT_OUT, _PROBED = 24, 3, 10, 32
_MOST_OUTPUTS, _TIMED = 2_000_000, 8
_HEAT_SAMPLES, _HEAT_A_CLASS, _HEAT_SHARE = 150, 5, 1 / 3
"""A race is run on so many samples, where they are at most this share of all."""
_HARMLESS = 0.85
"""A change is harmless if a model that was not trained under it keeps this share of its skill."""


@dataclass
class FittedCandidate:
    candidate: Candidate
    job: Job
    model: Predictor
    probe: Predictor
    """The model as fitted without the hold-out, on which it can thus be tested. A network is its own probe."""
    evidence: Evidence | None
    """None for masks."""
    tests: TestAnswers
    seconds_per_sample: float
    """Of predicting."""


def _some(index: Index, most: int) -> Index:
    return index if len(index) <= most else index.take(random_rows(len(index), most))


def _whole_groups(part: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """About as many samples, from the groups that lie most in the part."""
    shares = pd.Series(part).groupby(groups).transform("mean")
    return ((shares.rank(method="average", pct=True) > 1 - part.mean()) & (shares > 0)).to_numpy()


class CandidateTests:
    """The samples that all of a job's candidates are tested on."""

    def __init__(self, job: Job, is_heat: bool = False) -> None:
        self.job, self.is_heat = job, is_heat
        most = _MOST_MASKS if job.target.dense else max(_MOST_OUTPUTS // len(job.target.names), 200)
        self._most_left_out = min(most, _MOST_LEFT_OUT)
        self._shifted: dict[str, tuple[np.ndarray, Index]] | None = None
        self._harmless: dict[str, bool] = {}

    @cached_property
    def left_out(self) -> tuple[str, list[np.ndarray]]:
        """What is left out of training in turn: labeled domains if there are several, or else the data type's parts."""
        train = self.job.train
        if len(train.domains) > 1:
            numbers = train.meta["domain"].factorize()[0] % _MOST_DOMAIN_FOLDS
            kind, parts = judge.DOMAINS, [numbers == number for number in range(numbers.max() + 1)]
        else:
            kind, parts = judge.PARTS, self.job.modality.parts(train)
        groups = pd.factorize(train.meta["group"].mask(train.meta["group"] == "", train.meta["key"]))[0]
        parts = parts if kind == judge.DOMAINS else [_whole_groups(part, groups) for part in parts]
        return kind, [part for part in parts if _FEWEST_LEFT_OUT <= part.sum() <= len(part) - _FEWEST_LEFT_OUT]

    @cached_property
    def heat(self) -> "CandidateTests | None":
        """The same tests on a few of the samples; None where all are few."""
        job = self.job
        if (size := max(_HEAT_SAMPLES, _HEAT_A_CLASS * len(job.target.names))) > _HEAT_SHARE * len(job.train):
            return None
        train, validation = thinned(job.train, job.target, size), _some(job.validation, _PROBED)
        few = replace(job, train=train, validation=validation, unlabeled=_some(job.unlabeled, _HEAT_SAMPLES))
        return CandidateTests(few, is_heat=True)

    def _folder(self, name: str) -> RunFolder:
        return RunFolder(self.job.folder.checkpoint.parent / (name + ".heat" * self.is_heat))

    def _job(self, candidate: Candidate, earlier: list[FittedCandidate]) -> tuple[Learner, Job]:
        settings, run = self._settings(candidate, earlier), self.job
        learner, folder = make_learner(settings), self._folder(candidate.name)
        modality = make_modality(settings, learner)
        job = make_job(learner, modality, run.train, run.validation, run.unlabeled, folder, candidate)
        modality.target = run.target  # A heat's samples may lack a tag.
        job.preprocessed = run.preprocessed
        return learner, job

    def least_seconds(self, candidate: Candidate) -> float:
        """What its frozen backbone needs for the smallest fit and for the test samples, from timing a few."""
        job, few = self._job(candidate, [])[1], _some(self.job.train, _TIMED)
        reader = Reader(job.modality, job.backbone, job.device)
        to_device(job.backbone, job.device).eval()
        few = few.without_keys()  # The cache may hold these and not the others.
        reader.read(few.take(slice(1)))
        started = time.monotonic()
        reader.read(few)
        fit = (self.heat or self).job
        shifted = min(len(fit.validation) * len(job.modality.shifts), MOST_COPIES["pretrained"])
        samples = len(fit.labeled) + len(fit.unlabeled) + shifted + self.job.test_samples
        return (time.monotonic() - started) / len(few) * samples

    def run(self, candidate: Candidate, earlier: list[FittedCandidate], finish_by: float = math.inf) -> FittedCandidate:
        learner, job = self._job(candidate, earlier)
        job.finish_by = finish_by
        learner.validate(job)
        model = probe = learner.fit(job)
        announce(model.modality, {"training": job.train, "unlabeled": job.unlabeled})
        tests = TestAnswers(readable=self._readable(model), zero_shot=learner.zero_shot_skill)
        evidence = self._validate(model, job, tests)
        if evidence is not None and evidence.probe:
            probe = evidence.probe()
            probe.calibration = model.calibration
        if self._shifted is None:
            self._shifted = shifted_copies(model.modality, job.validation, job.settings.seed)
        started = time.monotonic()
        for name, (_, samples) in self._shifted.items():
            tests.add(judge.SHIFTS, *_answers(probe, samples, f"Validating under a shift ({name})"))
        rate = (time.monotonic() - started) / max(sum(len(rows) for rows, _ in self._shifted.values()), 1)
        kind, parts = self.left_out
        for number, part in enumerate(parts):
            other = self._fit_without(part, learner, job, candidate, number)
            other.calibration = model.calibration
            left_out = _some(job.train.take(part), self._most_left_out)
            tests.add(kind, *_answers(other, left_out, "Validating on what was left out"))
        if len(job.unlabeled) and not job.target.dense:
            tests.unlabeled = _answers(model, _some(job.unlabeled, _MOST_UNLABELED), "Reading unlabeled samples")[0]
        return FittedCandidate(candidate, job, model, probe, evidence, tests, rate)

    def _validate(self, model: Predictor, job: Job, tests: TestAnswers) -> Evidence | None:
        """Members' probabilities must be on one scale before they are averaged. Intervals are the ensemble's own."""
        if (evidence := job.evidence) is None and not job.target.dense:
            found = model.read(job.labeled.take(job.folds[0]), "Validating")
            evidence = job.evidence_from([found.matrix], refitted=False)
        if evidence is None:
            outputs, targets = _outputs(model, _some(job.validation, _MOST_MASKS), "Validating")
        else:
            outputs, targets = evidence.outputs, evidence.targets
        if len(targets) and not model.target.has_intervals:
            model.calibration = model.target.calibrate(outputs, targets)
        tests.add(judge.VALIDATION, model.answers(outputs), targets)
        tests.hold_out = None if evidence is None else len(job.folds[0])
        return evidence

    def _fit_without(
        self, part: np.ndarray, learner: Learner, whole: Job, candidate: Candidate, number: int
    ) -> Predictor:
        """The refits of a costly candidate share one fit's steps."""
        train, epochs = _some(whole.train.take(~part), _MOST_REFITTED), whole.settings.epochs
        assert epochs
        epochs = math.ceil(epochs / len(self.left_out[1])) if candidate.costly else epochs
        update = {"labeled": tuple(train.domains), "epochs": epochs, "curves": False, "tensorboard": False}
        job = replace(whole, settings=whole.settings.model_copy(update=update)).on(train)
        validation = whole.validation.take(whole.validation.meta["domain"].isin(train.domains).to_numpy())
        job.validation = validation if len(validation) else whole.validation
        job.folder = self._folder(f"{candidate.name}.{number}")
        with silent(progress=True):
            return learner.refit(job)

    def _settings(self, candidate: Candidate, earlier: list[FittedCandidate]) -> Settings:
        """Users' own settings take precedence. Of several methods, the first that the run allows is taken."""
        run, values = self.job.settings, dict(candidate.settings)
        for symmetry, more in candidate.if_harmless.items():
            values |= more if self._is_harmless(symmetry, earlier) else {}
        given = run.model_dump(include={*MODEL_SETTINGS, "options"})
        methods = values.pop("method")
        for method in (methods := [methods] if isinstance(methods, str) else list(methods)):
            name = "+".join(method if part == "auto" else part for part in combine.parts(run.method))
            settings = parse(Settings, merge(run.model_dump(), values, given, {"method": name}))
            try:
                parts = make_learner(settings).parts
                combine.check_domains(parts, settings)
                combine.check_target(parts, type(self.job.target))
            except UsageError:
                if method == methods[-1]:
                    raise
            else:
                break
        return settings

    def _is_harmless(self, symmetry: str, earlier: list[FittedCandidate]) -> bool:
        """Whether labels survive a change such as a turn, by the best candidate so far."""
        target = self.job.target
        if earlier and symmetry not in self._harmless:
            model = max(earlier, key=lambda each: judge.skill(target, each.tests)).probe
            samples, plain, changed = _some(self.job.validation, _PROBED), TestAnswers(), TestAnswers()
            generator = np.random.default_rng(derive_seed(self.job.settings.seed, symmetry))
            copies = model.modality.symmetries[symmetry](model.modality.plain(samples), generator)
            plain.add(judge.VALIDATION, *_answers(model, samples, "Validating"))
            changed.add(judge.VALIDATION, *_answers(model, with_keys(copies), f"Validating under a {symmetry}"))
            self._harmless[symmetry] = judge.skill(target, changed) >= _HARMLESS * judge.skill(target, plain) > 0
        return self._harmless.get(symmetry, False)

    def _readable(self, model: Predictor) -> float:
        """Each domain counts alike."""
        parts = [index.of(domain) for index in (self.job.train, self.job.unlabeled) for domain in index.domains]
        return float(np.mean([model.modality.readable(_some(part, _MOST_UNLABELED)).mean() for part in parts]))


def _outputs(model: Predictor, samples: Index, title: str) -> tuple[Tensor, Tensor]:
    found = evaluate(model, samples, title, warn=False)
    known: Any = model.target.has_value(found.targets) if samples.has_label.any() else slice(None)
    return found.outputs[known], found.targets[known]


def _answers(model: Predictor, samples: Index, title: str) -> tuple[Tensor, Tensor]:
    outputs, targets = _outputs(model, samples, title)
    return model.answers(outputs), targets
