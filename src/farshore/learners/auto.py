"""Tries several models, and keeps those that travel."""

from farshore.learners.base import Learner, register
from farshore.predictors import Predictor
from farshore.training.job import Job


@register
class Auto(Learner):
    name = "auto"
    chooses_models = True

    def fit(self, job: Job) -> Predictor:
        raise NotImplementedError
