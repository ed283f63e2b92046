"""A head for a new site, from kept training features and a few new labels.

Ridge regression on both domains equals a Gaussian process on the site's samples whose prior is the training fit, so
all that follows solves systems only as large as the number of new labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from farshore.nn.correction import Corrected, radial
from farshore.nn.least_squares import LeastSquares
from farshore.sites.observations import random_rows
from farshore.targets.temperature import fit_temperature

_PENALTIES = (2.0, 0.2)
_LABELS_WORTH_A_DOMAIN = 30
"""This many new labels weigh as much as all training samples together."""
_RADIAL_WEIGHTS = (0.3, 3.0)
_CHOOSINESS = 3
"""A candidate fit's weight is its leave-one-out error to minus this power."""
_MISS_COST = 4
"""The gate would rather take this many training samples for the site's than miss one of the site's."""
_GATE_SAMPLES, _FOLDS = 300, 10


@dataclass
class _Fit:
    """The site's model, with the parameters that `Corrected` has."""

    base_weight: Tensor
    weight: Tensor
    bias: Tensor
    coefficients: Tensor


class Refit:
    """`training` are kept features (N, D), and `truth` their `Target.as_matrix`."""

    def __init__(self, head: Corrected, training: Tensor, truth: Tensor, unlabeled: Tensor | None) -> None:
        self.head, self.training, self.unlabeled = head, training, unlabeled
        counts = truth.sum(0).clamp(min=1)
        share = truth @ (1 / counts) if head.classes else torch.ones(len(truth))
        self.ridge = LeastSquares(training, truth, share / share.sum())
        self.solutions = {penalty: self.ridge.solve(penalty) for penalty in _PENALTIES}
        self.class_means, self.seen = truth.T @ training / counts[:, None], truth.sum(0) > 0

    def fit(self, x: Tensor, y: Tensor) -> Tensor:
        """Fill the head from the site's features and labels. Returns outputs (n, K), each of a fit that lacked it."""
        head, before = self.head, self.head.base_answers(x)
        squares = torch.pdist(x).square()
        head.reach = squares[squares > 0].median() / 2 if squares.any() else torch.ones(())
        scores, kernel = before.clone(), radial(x, x, head.reach)
        folds = torch.randperm(len(x), generator=torch.Generator().manual_seed(0)) % _FOLDS
        for fold in folds.unique() if len(x) > 1 else ():
            held, used = folds == fold, folds != fold
            scores[held] = self._scores(self._site_model(x[used], y[used]), x[held], kernel[held][:, used])
        fit = self._site_model(x, y)
        head.anchors, head.coefficients, head.base_weight = x, fit.coefficients, fit.base_weight
        head.linear.load_state_dict({"weight": fit.weight, "bias": fit.bias})
        if head.classes:
            head.sharpness = torch.tensor(max(1 / fit_temperature(scores, y, lambda each: each.softmax(1)), 2.0))
        return head.mix(before, scores, self._fit_gate(x)[:, None])

    def _scores(self, fit: _Fit, x: Tensor, kernel: Tensor) -> Tensor:
        return fit.base_weight * self.head.base_answers(x) + x @ fit.weight.T + fit.bias + kernel @ fit.coefficients

    def _site_model(self, x: Tensor, y: Tensor) -> _Fit:
        """Unlabeled samples, under the classes of a first fit, show more exactly how far the site has moved."""
        fit = self._average(x, y, self._centre(x, y))
        if self.unlabeled is None or not self.head.classes:
            return fit
        guesses = self._scores(fit, self.unlabeled, radial(self.unlabeled, x, self.head.reach))
        guesses = torch.zeros_like(guesses).scatter_(1, guesses.argmax(1, keepdim=True), 1)
        return self._average(x, y, self._centre(torch.cat([x, self.unlabeled]), torch.cat([y, guesses])))

    def _centre(self, x: Tensor, y: Tensor) -> Tensor:
        """Where the training mean lies at the site. Each class is compared with itself, so their mix is no matter."""
        if not self.head.classes:
            return x.mean(0)
        known = y[:, self.seen].any(1)
        return self.ridge.mean + (x - y @ self.class_means)[known].sum(0) / known.sum().clamp(min=1)

    def _average(self, x: Tensor, y: Tensor, centre: Tensor) -> _Fit:
        fits, errors = zip(*self._candidates(x, y, centre), strict=True)
        weights = (-_CHOOSINESS * torch.stack(errors).clamp(min=1e-12).log()).softmax(0).float()
        parts = zip(*(vars(fit).values() for fit in fits), strict=True)
        return _Fit(*(torch.tensordot(weights, torch.stack(part), 1) for part in parts))

    def _candidates(self, x: Tensor, y: Tensor, centre: Tensor) -> Iterator[tuple[_Fit, Tensor]]:
        """Corrections of the ridge fit and of the run's own head, each with its leave-one-out error."""
        before, centred, near = self.head.base_answers(x), x - centre, radial(x, x, self.head.reach)
        # A number may have moved by any amount, and may have been stretched.
        offset, stretch = (0.3, 0.0) if self.head.classes else (30.0, 10.0)
        level = before.mean(0)
        for penalty, (weight, _) in self.solutions.items():
            directions = self._whitened(centred, penalty) / _LABELS_WORTH_A_DOMAIN
            kernel = centred @ directions.T + offset + stretch * (before - level) @ (before - level).T
            priors = [(0.0, weight, self.ridge.offset - weight @ centre), (1.0, 0 * weight, 0 * level)]
            for radial_weight in _RADIAL_WEIGHTS:
                inverse = _inverse(kernel + radial_weight * near)
                for base_weight, slopes, bias in priors:
                    dual = (inverse @ (y - base_weight * before - x @ slopes.T - bias).double()).float()
                    learned, slope = dual.T @ directions, stretch * ((before - level) * dual).sum()
                    bias = bias + offset * dual.sum(0) - learned @ centre - slope * level
                    error = (dual / inverse.diagonal()[:, None]).square().sum(1).mean()
                    yield _Fit(base_weight + slope, slopes + learned, bias, radial_weight * dual), error

    def _whitened(self, centred: Tensor, penalty: float) -> Tensor:
        """Times the inverse of the training covariance plus the penalty."""
        variances, axes = self.ridge.variances, self.ridge.axes
        floor = (penalty * variances.sum() / centred.shape[1]).clamp(min=1e-6)
        return centred / floor + (centred @ axes * (1 / (variances + floor) - 1 / floor)) @ axes.T

    def _fit_gate(self, x: Tensor) -> Tensor:
        """Ridge regression to 0 for training samples and 1 for the site's. Returns left-out logits for `x`."""
        more = x[:0] if self.unlabeled is None else self.unlabeled[random_rows(len(self.unlabeled), _GATE_SAMPLES)]
        centred = torch.cat([x, more]) - self.ridge.mean
        directions = self._whitened(centred, _PENALTIES[-1]) / len(centred)
        inverse = _inverse(centred @ directions.T)
        weight, site = inverse.sum(1).float() @ directions, (1 - inverse.sum(1) / inverse.diagonal()).float()
        old = (self.training - self.ridge.mean) @ weight
        blur = (old.std(correction=0) + site.std(correction=0)) / 4 + 1e-3
        cuts = torch.linspace(float(old.min() - 6 * blur), float(site.max()), 100)[:, None]
        cost = _MISS_COST * torch.special.ndtr((cuts - site) / blur).mean(1)
        cut = cuts[(cost + torch.special.ndtr((old - cuts) / blur).mean(1)).argmin()]
        steepness = 3 / blur
        bias = -steepness * (cut + weight @ self.ridge.mean)
        self.head.gate.load_state_dict({"weight": steepness * weight[None], "bias": bias})
        return steepness * (site[: len(x)] - cut)


def _inverse(kernel: Tensor) -> Tensor:
    """With a noise of 1, or more where far samples would let rounding outweigh it."""
    return torch.linalg.inv(kernel.double() + torch.diag(1 + 1e-5 * kernel.diagonal().double()))
