"""The linear head for pretrained features."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore.learners.base import register
from farshore.learners.head import Features, HeadLearner
from farshore.nn import least_squares
from farshore.nn.classifier import Classifier
from farshore.nn.layers import Standardize

_MOST_OUTPUTS = 10_000_000
_TOLERANCE = 0.05
"""Accept a stronger penalty if it keeps 95% of the gain over the majority class."""
_MOST_NAMES, _NAMES_GAP = 0.8, 0.4
"""Class names get this share if they match the fit's accuracy, and none if they are this far behind."""
_SCALES = torch.logspace(-1, 2.5, 15)


@register
class Ridge(HeadLearner):
    """A linear head in closed form: class-balanced ridge regression with a strong penalty.

    A backbone that is not frozen trains first, as under erm. The penalty is weakened, or the classes' frequencies
    are added as a prior, only if that is clearly better when each training sample is left out in turn.
    """

    name = "ridge"
    when = "Frozen pretrained features and no unlabeled domain. It takes about a second."
    citation = "Hoerl and Kennard (1970), Ridge Regression: Biased Estimation for Nonorthogonal Problems"
    departures = f"It fits at most {HeadLearner.most_samples:,} samples, thinning the largest classes first."

    class Options(HeadLearner.Options):
        penalty: float = Field(2.0, gt=0)
        """The strongest penalty, as a multiple of the features' mean variance."""
        names: bool = False
        """With SigLIP or CLIP, blend in what the class names say, as far as the labeled samples bear it out."""

    def fit_head(self, data: Features) -> Classifier:
        classes = len(data.target.names)
        fit = least_squares.Ridge(data.x, data.y, classes)
        counts = data.target.encode(data.job.train.meta["label"]).bincount(minlength=classes)
        importance = counts * (1 if data.loss_weights is None else data.loss_weights)
        penalty, prior = choose(fit, importance / importance.sum(), self.options.penalty)
        data.record("solved", penalty=penalty, prior=bool(prior.any()))
        weight, bias = self.solve(fit, penalty, data)
        bias = bias + prior
        if self.options.names and (named := _from_names(data)):
            share, (weight, bias) = _blend(
                fit, fit.left_out(penalty, judged_rows(fit)[0]) + prior, (weight, bias), named, data
            )
            data.record("class-names", share=share)
        head = Classifier(data.x.shape[1], classes)
        head.load_state_dict({"weight": weight, "bias": bias})
        return head

    def solve(self, fit: least_squares.Ridge, penalty: float, data: Features) -> tuple[Tensor, Tensor]:
        return fit.solve(penalty)


def _from_names(data: Features) -> tuple[Tensor, Tensor] | None:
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
    fit: least_squares.Ridge, left_out: Tensor, own: tuple[Tensor, Tensor], named: tuple[Tensor, Tensor], data: Features
) -> tuple[float, tuple[Tensor, Tensor]]:
    """Names have learned nothing of the labeled domain, so they get most of the weight if they nearly match the fit."""
    rows, weights = judged_rows(fit)
    scores = left_out, data.x[rows] @ named[0].T + named[1]
    fitted, by_name = (float(weights @ (each.argmax(1) == fit.labels[rows]).float()) for each in scores)
    share = _MOST_NAMES * min(max(1 - (fitted - by_name) / _NAMES_GAP, 0), 1)
    first, second = (float((each - each.mean(1, keepdim=True)).std()) for each in scores)
    scale = share * first / max(second, 1e-9)
    return share, ((1 - share) * own[0] + scale * named[0], (1 - share) * own[1] + scale * named[1])


def choose(fit: least_squares.Ridge, importance: Tensor, strongest: float) -> tuple[float, Tensor]:
    """The first penalty and bias, in order of how well they travel, whose leave-one-out score is near the best.

    `importance`, (K,), is each class's share of that score.
    """
    rows, weights = judged_rows(fit)
    labels = fit.labels[rows]
    shares = (importance / fit.counts.clamp(min=1))[fit.labels]
    shares = shares[rows] * (shares.sum() / shares[rows].sum())
    candidates = []
    for penalty in (strongest, strongest / 10, strongest / 100):
        scores = fit.left_out(penalty, rows)
        losses = [weights @ F.cross_entropy(scale * scores, labels, reduction="none") for scale in _SCALES]
        prior = importance.clamp(min=1e-9).log() / _SCALES[torch.stack(losses).argmin()]
        for bias in (torch.zeros_like(prior), prior - prior.mean()):
            score = float(shares @ ((scores + bias).argmax(1) == labels).float())
            candidates.append((score, penalty, bias))
    best = max(score for score, _, _ in candidates)
    standard_error = (best * max(1 - best, 0) * float(shares.square().sum())) ** 0.5
    margin = max(_TOLERANCE * (best - float(importance.max())), standard_error)
    return next((penalty, bias) for score, penalty, bias in candidates if score >= best - margin)
