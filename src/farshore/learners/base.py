"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from farshore import settings as config
from farshore.methods.base import Method, Needs
from farshore.methods.combine import Part
from farshore.plugins import Registry
from farshore.predictors import Predictor
from farshore.training.job import Job


class Learner(ABC):
    """Fits a predictor to a job. `--method` names it, and its docstring is its card's summary.

    A run has one learner. Methods are what the learner `network` trains by; `mad+ridge` gives them to `ridge`.
    """

    name: ClassVar[str]
    needs: ClassVar[Needs] = Needs()
    when: ClassVar[str] = ""
    """For the card: when to use it."""
    citation: ClassVar[str] = ""
    departures: ClassVar[str] = ""
    """For the card: how this differs from the original."""
    chooses_models: ClassVar[bool] = False
    """Whether it picks backbones and training settings itself, so that the run's stay open."""
    zero_shot_skill = 0.0
    """After `fit`, the skill that the model had before it saw a label: 0 is chance, and 1 perfect."""

    class Options(config.Options):
        pass

    def __init__(self, options: config.Options, methods: Sequence[Method] = ()) -> None:
        self.options: Any = options
        self.methods = methods

    @property
    def parts(self) -> list[Part]:
        """All whose needs the run must meet."""
        return [*self.methods, self]

    def validate(self, job: Job) -> None:  # noqa: B027
        """Refuse what cannot work, before anything is written."""

    @abstractmethod
    def fit(self, job: Job) -> Predictor:
        """The same job gives the same predictor. Whatever takes long resumes from files in `job.folder.checkpoint`."""

    def refit(self, job: Job) -> Predictor:
        """After `fit`, the same model for other samples (`Job.on`). It may keep the settings that `fit` chose."""
        self.validate(job)
        return self.fit(job)


LEARNERS: Registry[Learner] = Registry("learner", "farshore.learners", shares_names_with="farshore.methods")
register = LEARNERS.register
