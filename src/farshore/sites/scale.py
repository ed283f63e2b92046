"""Relates the losses in which an audit computes to scores in a run's metric."""

from dataclasses import dataclass, replace
from typing import Any

from farshore.errors import UsageError
from farshore.targets import Metric, Target
from farshore.targets.classes import ACCURACY

TOLERATED_LOSS = 0.10
"""Where the limit lies by default."""


@dataclass(frozen=True)
class Scale:
    """A *loss* is a fall of the score from `validation`; for an error, its growth over the constant answer's error."""

    metric: Metric
    validation: float
    guessing: float
    """The score of a model that has learned nothing."""
    error: float
    """The mean of `Target.errors` on the validation data, in `error_unit`."""
    error_unit: float
    """1 for shares of wrong answers, and for numbers the size of the constant answer's error."""
    noise: float
    """The standard error of `validation`, as a loss."""
    given_limit: float | None = None

    @classmethod
    def of(cls, target: Target, details: dict[str, Any], metric: Metric | None = None) -> "Scale":
        """From a run's `validation_details`. Another `metric` than the run's own must be among them."""
        own, metric = metric in (None, target.metric), metric or target.metric
        validation, guessing = details["score" if own else metric.key], details["majority"]
        if metric.is_share:
            error, error_unit = 1 - details.get(ACCURACY.key, validation), 1.0
            guessing = 1 / len(target.names) if metric is ACCURACY else guessing
        else:
            error_unit = guessing if own and not metric.higher_is_better else target.state().get("scale", 1.0)
            error_unit = max(error_unit, 0 if metric.higher_is_better else validation, 1e-12)
            error, guessing = details.get("mae", validation) / error_unit, guessing if own else error_unit
        scale = cls(metric, validation, guessing, error, error_unit, 0.0)
        low, high = details["interval"]
        return replace(scale, noise=(high - low) / (2 * 1.96) / (scale.unit if own else 1))

    def with_limit(self, limit: float | None) -> "Scale":
        metric = self.metric
        if limit is None:
            return self
        if metric.is_share and not 0 < limit < 1:
            raise UsageError(
                f"--limit is the lowest {metric.title} to accept, between 0 and 1, not {limit:g}. Write 85% as 0.85."
            )
        if not abs(limit) < float("inf") or self.clipped(limit) != limit or limit == self.clipped(metric.sign * 1e300):
            raise UsageError(
                f"No model can stay within --limit {limit:g} of {metric.title}. Give the worst score to accept."
            )
        return replace(self, given_limit=float(limit))

    @property
    def limit(self) -> float:
        """The worst score at which the model holds."""
        return self.score(TOLERATED_LOSS) if self.given_limit is None else self.given_limit

    @property
    def unit(self) -> float:
        return 1.0 if self.metric.higher_is_better else self.error_unit

    def loss(self, score: float) -> float:
        return self.metric.sign * (self.validation - score) / self.unit

    def score(self, loss: float) -> float:
        return self.clipped(self.validation - self.metric.sign * loss * self.unit)

    def clipped(self, score: float) -> float:
        if self.metric.is_share:
            return min(max(score, 0.0), 1.0)
        return min(score, 1.0) if self.metric.higher_is_better else max(score, 0.0)

    def noise_at(self, samples: int) -> float:
        """The standard error of the loss at a site of so many samples like the validation data."""
        shortfall = abs(self.metric.higher_is_better - self.validation) / self.unit
        variance = shortfall * (1 - shortfall) if self.metric.is_share else shortfall**2
        return (self.noise**2 + variance / samples) ** 0.5

    def cost(self, growth: float) -> float:
        """The loss when `error` grows by so much. A share loses only as far as it was better than guessing."""
        if self.metric.is_share:
            skill = max(self.validation - self.guessing, 0.0)
            return min(growth / max(1 - self.guessing, 1e-9), 1.0) * skill
        unexplained = max(1 - self.validation, 0.0) ** 0.5  # For R², which falls with the square of the error.
        return growth * (2 * unexplained + growth) if self.metric.higher_is_better else growth

    def growth(self, change: float) -> float:
        """Of `error`, when answers change by this mean of `Target.errors`, independently of their own errors."""
        return (self.error**2 + (change / self.error_unit) ** 2) ** 0.5 - self.error

    def show(self, score: float) -> str:
        return f"{score:.0%}" if self.metric.is_share else self.metric.show(score)
