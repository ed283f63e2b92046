"""One of `auto`'s candidates: fitted, and tested in every way that needs no test domain."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.errors import UsageError
from farshore.inference.evaluation import evaluate
from farshore.learners import judge
from farshore.learners.base import Learner
from farshore.learners.judge import Evidence
from farshore.learners.resolve import MODEL_SETTINGS, announce, make_job, make_learner, make_modality
from farshore.machine import derive_seed
from farshore.methods import combine
from farshore.modalities.portfolio import Candidate
from farshore.modalities.shifting import shifted_copies
from farshore.predictors import Predictor
from farshore.settings import Settings, merge, parse
from farshore.storage.folder import RunFolder
from farshore.training.job import Job

_MOST_VALIDATION, _MOST_REFITTED, _MOST_LEFT_OUT, _MOST_UNLABELED = 5000, 6000, 2000, 200
_MOST_MASKS, _MOST_DOMAIN_FOLDS, _FEWEST_LEFT_OUT, _PROBED = 24, 3, 10, 32
_MOST_OUTPUTS = 2_000_000
_HARMLESS = 0.85
"""A change is harmless if a model that was not trained under it keeps this share of its skill."""


@dataclass
class Trial:
    candidate: Candidate
    job: Job
    model: Predictor
    evidence: Evidence


def _some(index: Index, most: int) -> Index:
    if len(index) <= most:
        return index
    return index.take(np.sort(np.random.default_rng(0).choice(len(index), most, replace=False)))


class Tests:
    """The samples that all of a job's candidates are tested on."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._most = _MOST_MASKS if job.target.dense else max(_MOST_OUTPUTS // len(job.target.names), 200)
        self._shifted: dict[str, tuple[np.ndarray, Index]] | None = None
        self._harmless: dict[str, bool] = {}

    @cached_property
    def folds(self) -> tuple[str, list[np.ndarray]]:
        """What is left out of training in turn: labeled domains if there are several, or else the data type's parts."""
        train = self.job.train
        if len(train.domains) > 1:
            numbers = train.meta["domain"].factorize()[0] % _MOST_DOMAIN_FOLDS
            kind, folds = judge.DOMAINS, [numbers == number for number in range(numbers.max() + 1)]
        else:
            kind, folds = judge.PARTS, self.job.modality.parts(train)
        return kind, [fold for fold in folds if _FEWEST_LEFT_OUT <= fold.sum() <= len(fold) - _FEWEST_LEFT_OUT]

    def run(self, candidate: Candidate, earlier: list[Trial]) -> Trial:
        settings = self._settings(candidate, earlier)
        job = self._job(settings, candidate, self.job.train, candidate.name)
        model = _fit(job)
        announce(model.modality, {"training": job.train, "unlabeled": job.unlabeled})
        evidence = Evidence(readable=self._readable(model))
        evidence.add(judge.VALIDATION, *_calibrate(model, _some(job.validation, min(self._most, _MOST_VALIDATION))))
        if self._shifted is None:
            self._shifted = shifted_copies(model.modality, job.validation, job.settings.seed)
        for name, (_, samples) in self._shifted.items():
            evidence.add(judge.SHIFTS, *_answers(model, samples, f"Validating under a shift ({name})"))
        kind, folds = self.folds
        for number, fold in enumerate(folds):
            train = _some(job.train.take(~fold), _MOST_REFITTED)
            refit = self._job(settings, candidate, train, f"{candidate.name}-{number}", job, len(folds))
            left_out = _some(job.train.take(fold), min(self._most, _MOST_LEFT_OUT))
            _calibrate(other := _fit(refit), _some(refit.validation, min(self._most, _MOST_LEFT_OUT)))
            evidence.add(kind, *_answers(other, left_out, "Validating on what was left out"))
        if len(job.unlabeled) and not job.target.dense:
            evidence.unlabeled = _answers(model, _some(job.unlabeled, _MOST_UNLABELED), "Reading unlabeled samples")[0]
        return Trial(candidate, job, model, evidence)

    def _settings(self, candidate: Candidate, earlier: list[Trial]) -> Settings:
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

    def _is_harmless(self, symmetry: str, earlier: list[Trial]) -> bool:
        """Whether labels survive a change such as a turn, by the best candidate so far."""
        target = self.job.target
        if earlier and symmetry not in self._harmless:
            model = max(earlier, key=lambda trial: judge.skill(target, trial.evidence)).model
            samples, plain, changed = _some(self.job.validation, _PROBED), Evidence(), Evidence()
            generator = np.random.default_rng(derive_seed(self.job.settings.seed, symmetry))
            copies = model.modality.symmetries[symmetry](model.modality.plain(samples), generator)
            plain.add(judge.VALIDATION, *_answers(model, samples, "Validating"))
            changed.add(judge.VALIDATION, *_answers(model, with_keys(copies), f"Validating under a {symmetry}"))
            self._harmless[symmetry] = judge.skill(target, changed) >= _HARMLESS * judge.skill(target, plain) > 0
        return self._harmless.get(symmetry, False)

    def _job(
        self,
        settings: Settings,
        candidate: Candidate,
        train: Index,
        name: str,
        whole: Job | None = None,
        folds: int = 1,
    ) -> Job:
        """With `whole`, a refit on a part of that job. The refits of a costly candidate share one fit's steps."""
        learner, folder = make_learner(settings), RunFolder(self.job.folder.checkpoint.parent / name)
        if whole is None:
            modality, job = make_modality(settings, learner), self.job
            job = make_job(learner, modality, train, job.validation, job.unlabeled, folder, candidate.steps)
            return replace(job, best_after=candidate.best_after)
        assert whole.settings.epochs
        epochs = math.ceil(whole.settings.epochs / folds) if candidate.costly else whole.settings.epochs
        update = {"labeled": tuple(train.domains), "epochs": epochs, "curves": False, "tensorboard": False}
        modality = copy.copy(whole.modality)
        modality.settings = whole.settings.model_copy(update=update)
        validation = whole.validation.take(whole.validation.meta["domain"].isin(train.domains).to_numpy())
        shared = whole.built if whole.settings.tune == "head" else None
        return replace(
            whole,
            settings=modality.settings,
            modality=modality,
            train=train,
            validation=validation if len(validation) else whole.validation,
            folder=folder,
            results={},
            built=shared,
        )

    def _readable(self, model: Predictor) -> float:
        """Each domain counts alike."""
        parts = [index.of(domain) for index in (self.job.train, self.job.unlabeled) for domain in index.domains]
        return float(np.mean([model.modality.readable(_some(part, _MOST_UNLABELED)).mean() for part in parts]))


def _fit(job: Job) -> Predictor:
    learner: Learner = make_learner(job.settings)
    learner.rehearse(job)
    return learner.fit(job)


def _outputs(model: Predictor, samples: Index, title: str) -> tuple[Tensor, Tensor]:
    found = evaluate(model, samples, title, warn=False)
    known: Any = model.target.has_value(found.targets) if samples.has_label.any() else slice(None)
    return found.outputs[known], found.targets[known]


def _answers(model: Predictor, samples: Index, title: str) -> tuple[Tensor, Tensor]:
    outputs, targets = _outputs(model, samples, title)
    return model.answers(outputs), targets


def _calibrate(model: Predictor, validation: Index) -> tuple[Tensor, Tensor]:
    """Members' probabilities must be on one scale before they are averaged. Intervals are the ensemble's own."""
    outputs, targets = _outputs(model, validation, "Validating")
    if len(targets) and not model.target.has_intervals:
        model.calibration = model.target.calibrate(outputs, targets)
    return model.answers(outputs), targets
