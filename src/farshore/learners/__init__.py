"""One file per way of fitting a model. The names exported here are all that a new learner needs."""

from farshore.learners.base import Learner, register
from farshore.learners.head import Features, HeadLearner
from farshore.methods.base import Needs
from farshore.modalities.portfolio import Candidate, register_candidate
from farshore.training.job import Job

__all__ = ["Candidate", "Features", "HeadLearner", "Job", "Learner", "Needs", "register", "register_candidate"]
