"""How long `auto` has left, and what still fits into `--time-limit`."""

import math
import time
from collections.abc import Sequence

from farshore.learners.trial import FittedCandidate
from farshore.modalities.portfolio import Candidate
from farshore.training.job import Job

_FOR_MODELS = 0.8
"""The share of the limit for fitting and scoring. The rest is for saving and for the report."""
_FIRST_TRAINING = 0.7
_SUMMARIZED = 10_000
"""About so many labeled samples, at most, pass through the model once more after training."""


class Schedule:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.end = job.started + _FOR_MODELS * (job.settings.time_limit or math.inf)
        self._seconds = self._cost = 0.0

    def add(self, candidate: Candidate, seconds: float) -> None:
        self._seconds, self._cost = self._seconds + seconds, self._cost + candidate.cost

    def fitting(self, candidates: Sequence[Candidate]) -> float:
        """In seconds, by their costs and the time that the earlier ones took; 0 before the first."""
        return self._seconds / (self._cost or 1) * sum(each.cost for each in candidates)

    def scoring(self, fitted: Sequence[FittedCandidate]) -> float:
        """The seconds that these models will take over the samples that are read after training."""
        labeled = min(len(self.job.labeled), _SUMMARIZED)
        return sum(
            each.seconds_per_sample * (self.job.test_samples + labeled * (not each.model.uses_cache)) for each in fitted
        )

    def first_training(self) -> float:
        """When the first candidate stops training, by `time.monotonic`. How long it takes to score is not yet known."""
        return (now := time.monotonic()) + _FIRST_TRAINING * (self.end - now)

    def deadline(self, fitted: Sequence[FittedCandidate]) -> float:
        """For one more candidate, by `time.monotonic`."""
        return self.end - self.scoring(fitted)

    def left(self, fitted: Sequence[FittedCandidate], coming: Sequence[Candidate]) -> float | None:
        """The seconds that the whole run still takes; None before there is anything to tell it by."""
        if not fitted:
            return None
        more = sum(each.cost for each in coming) / sum(each.candidate.cost for each in fitted)
        estimate = self.fitting(coming) + self.scoring(fitted) * (1 + more)
        return min(estimate, max(self.end - time.monotonic(), self.scoring(fitted)))
