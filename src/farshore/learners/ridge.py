"""The linear learner's ridge for classes, which can also listen to the classes' names."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from farshore.learners.base import register
from farshore.learners.head import Features, Folds, HeadLearner
from farshore.learners.linear import Linear, Setting, Solvers, Weights
from farshore.methods.base import Needs
from farshore.nn import least_squares
from farshore.nn.layers import Standardize
from farshore.training.job import Job

_MOST_OUTPUTS = 10_000_000
_USUAL_NAMES, _MOST_NAMES, _NAMES_GAP = 0.3, 0.8, 0.05
"""Class names get the first share if they are so far behind the fit's accuracy, and the second if they match it."""
_TELLING_NAMES = 0.2
"""Names with less skill than this get less, down to none at chance."""


@register
class Ridge(Linear):
    """A linear head in closed form: class-balanced ridge regression with a strong penalty.

    A backbone that is not frozen trains first, as under erm. The penalty is weakened, or the classes' frequencies
    are added as a prior, only if cross-validation shows a clear gain.
    """

    name = "ridge"
    needs = Needs()
    when = "Frozen pretrained features and no unlabeled domain. It takes about a second."
    citation = "Hoerl and Kennard (1970), Ridge Regression: Biased Estimation for Nonorthogonal Problems"

    class Options(HeadLearner.Options):  # type: ignore[misc]
        penalty: float = Field(2.0, gt=0)
        """The strongest penalty, as a multiple of the features' mean variance."""
        names: bool = False
        """With SigLIP or CLIP, blend in what the class names say, as far as the labeled samples bear it out."""

    def kinds(self, job: Job) -> tuple[str, ...]:
        return ("ridge",)

    standardizer = HeadLearner.standardizer

    def settings(self, data: Features) -> list[Setting]:
        return [each for each in super().settings(data) if not each.derivative]

    def cross_validate(self, job: Job, folds: Folds) -> list[Tensor]:
        """The penalty is chosen on plain fits. Names and unlabeled samples then join each fold's fit."""
        plain = super().cross_validate(job, folds)
        adds = self.options.names or self.needs.domains == "unlabeled"
        return HeadLearner.cross_validate(self, job, folds) if adds else plain

    def weights(self, solvers: Solvers, setting: Setting) -> Weights:
        fit, data = solvers.ridge, solvers.data
        assert isinstance(fit, least_squares.Ridge)
        weights = self.solve(fit, setting.strength, data)
        if self.options.names and (named := _from_names(data)):
            share, skill, weights = _blend(fit, setting.strength, weights, named, data)
            data.record("class-names", share=share, skill=skill)
            self.zero_shot_skill = skill if data.final else self.zero_shot_skill
        return weights

    def solve(self, fit: least_squares.Ridge, penalty: float, data: Features) -> Weights:
        return fit.solve(penalty)


def _from_names(data: Features) -> Weights | None:
    """The weights and biases that give a standardized sample's cosine with each class name."""
    job, layer = data.job, data.standardize
    if not isinstance(layer, Standardize):
        return None
    if (names := job.modality.name_features(job.target.names)) is None:
        return None
    return names * layer.scale.cpu(), names @ layer.mean.cpu()


def judged_rows(fit: least_squares.Ridge) -> tuple[Tensor, Tensor]:
    """The rows whose leave-one-out outputs are scored, and their shares. With very many classes, not all of them."""
    order = torch.randperm(len(fit.labels), generator=torch.Generator().manual_seed(0))
    rows = order[: _MOST_OUTPUTS // len(fit.counts)].sort().values
    return rows, fit.share[rows] / fit.share[rows].sum()


def _blend(
    fit: least_squares.Ridge, penalty: float, own: Weights, named: Weights, data: Features
) -> tuple[float, float, Weights]:
    """The names' share, their skill, and the blend. They have learned nothing of the labeled domain, so they travel."""
    rows, weights = judged_rows(fit)
    scores = fit.left_out(penalty, rows), data.x[rows] @ named[0].T + named[1]
    fitted, by_name = (float(weights @ (each.argmax(1) == fit.labels[rows]).float()) for each in scores)
    chance = 1 / max(int(fit.counts.count_nonzero()), 2)
    skill = max((by_name - chance) / (1 - chance), 0.0)
    share = float(np.interp(fitted - by_name, (0, _NAMES_GAP), (_MOST_NAMES, _USUAL_NAMES)))
    share *= min(skill / _TELLING_NAMES, 1)
    first, second = (float((each - each.mean(1, keepdim=True)).std()) for each in scores)
    scale = share * first / max(second, 1e-9)
    return share, skill, ((1 - share) * own[0] + scale * named[0], (1 - share) * own[1] + scale * named[1])
