"""Linear models that stay well conditioned on wide, correlated columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from farshore.errors import UsageError
from farshore.learners.base import register
from farshore.learners.head import Features, HeadLearner
from farshore.methods.base import Needs
from farshore.nn import least_squares
from farshore.nn.classifier import Classifier
from farshore.nn.layers import ScaleColumns, Standardize
from farshore.training.job import Job

_TOLERANCE = 0.05
"""A simpler fit is accepted if it keeps 95% of the best fit's gain over the constant answer."""
_COMPONENTS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_AVERAGED = 4
"""Fits of a number err in different directions at a new place, so several are averaged."""
_CURVE_COLUMNS, _CURVE_CORRELATION, _WINDOW = range(45, 5000), 0.98, 15
_LINK_ROWS, _LINK_OUTPUTS = 5000, 1_000_000
Fit = tuple[str, Tensor, Tensor]
"""Its name, its weights (K, D) and its biases (K,)."""


@dataclass(frozen=True)
class _Choice:
    number: int
    """Of the fit."""
    score: float
    scale: Tensor
    offset: Tensor


@register
class Linear(HeadLearner):
    """A linear model on table columns or on frozen features: ridge, shrunk LDA or partial least squares.

    Strong regularization travels better, so it is weakened only if cross-validation shows a clear gain.
    Columns that form a smooth curve are also tried as their second derivative.
    """

    name = "linear"
    needs = Needs(traits=frozenset({"one-label", "features"}), classes=False)
    when = "Wide or correlated columns such as spectra, few samples, or numbers and tags on frozen features."
    citation = (
        "Hoerl and Kennard (1970), Ridge Regression; Friedman (1989), Regularized Discriminant Analysis; "
        "Wold et al. (2001), PLS-Regression"
    )
    departures = f"It fits at most {HeadLearner.most_samples:,} samples, thinning the commonest labels first."

    class Options(HeadLearner.Options):
        kind: Literal["auto", "ridge", "lda", "pls"] = "auto"
        """`auto` tries LDA and ridge for classes, PLS and ridge for numbers, and ridge for tags."""
        penalty: float = Field(2.0, gt=0)
        """Ridge's strongest penalty, as a multiple of the features' mean variance."""
        shrinkage: float = Field(0.5, gt=0, le=1)
        """How far LDA's covariance is moved towards a multiple of the identity, at most."""
        by_column: bool = False
        """Scale a pretrained backbone's features column by column, as others are, and not to unit length."""

    def rehearse(self, job: Job) -> None:
        if self.options.kind == "lda" and not job.target.has_classes:
            raise UsageError(f"linear.kind=lda needs classes, and the target type is {job.target.name}. Use ridge.")
        super().rehearse(job)

    def standardizer(self, features: Tensor, job: Job) -> Standardize | ScaleColumns:
        return ScaleColumns(features.shape[1]) if self.options.by_column else super().standardizer(features, job)

    def fit_head(self, data: Features) -> Classifier:
        curve = _is_curve(data.x)
        fits = list(self._fits(data, curve))
        choices = self._acceptable(data, curve, len(fits))[: _AVERAGED if data.target.link == "identity" else 1]
        data.record("solved", fit="; ".join(fits[each.number][0] for each in choices))
        weight = torch.stack([each.scale * fits[each.number][1] for each in choices]).mean(0)
        bias = torch.stack([each.scale * fits[each.number][2] + each.offset for each in choices]).mean(0)
        head = Classifier(weight.shape[1], len(weight))
        head.load_state_dict({"weight": weight, "bias": bias})
        return head

    def _fits(self, data: Features, curve: bool) -> Iterator[Fit]:
        """Those of a curve's second derivative come first: another instrument's baseline does not reach them."""
        if curve:
            derivative = _second_derivative(data.x.shape[1])
            derivative /= (data.x @ derivative).std(0, correction=0).clamp(min=1e-9)
            for name, weight, bias in self._plain_fits(replace(data, x=data.x @ derivative)):
                yield f"{name}, on the second derivative", weight @ derivative.T, bias
        yield from self._plain_fits(data)

    def _plain_fits(self, data: Features) -> Iterator[Fit]:
        """Of each kind, the most regularized first."""
        target, options = data.target, self.options
        kinds = {"softmax": ("lda", "ridge"), "identity": ("pls", "ridge"), "sigmoid": ("ridge",)}[target.link]
        for kind in kinds if options.kind == "auto" else (options.kind,):
            if kind == "lda":
                lda = least_squares.Discriminant(data.x, data.y, len(target.names))
                for shrinkage in (options.shrinkage / 8**step for step in range(4)):
                    yield f"lda, shrinkage {shrinkage:.2g}", *lda.solve(shrinkage)
            elif kind == "ridge":
                classes = least_squares.Ridge(data.x, data.y, len(target.names)) if target.has_classes else None
                ridge = classes or least_squares.LeastSquares(data.x, data.y)
                for penalty in (options.penalty / 10**step for step in range(6)):
                    yield f"ridge, penalty {penalty:.2g}", *ridge.solve(penalty)
            else:
                yield from _partial_least_squares(data.x, target.as_matrix(data.y))

    def _acceptable(self, data: Features, curve: bool, count: int) -> list[_Choice]:
        """The fits whose cross-validated scores are near the best."""
        target, folds = data.target, data.folds(5 if data.x.numel() < 5_000_000 else 3)
        if len(folds) < 2:
            return [_Choice(0, 0.0, torch.ones(()), torch.zeros(()))]
        most = min(_LINK_ROWS, _LINK_OUTPUTS // len(target.names))
        scored = torch.randperm(len(data.x), generator=torch.Generator().manual_seed(0)) < most
        outputs = torch.zeros(count, int(scored.sum()), len(target.names))
        for held in folds:
            for number, (_, weight, bias) in enumerate(self._fits(data.take(~held), curve)):
                outputs[number, held[scored]] = data.x[held & scored] @ weight.T + bias
        y, sign, choices = data.y[scored], target.metric.sign, []
        for number, each in enumerate(outputs):
            for scale, offset in _links(each, y, data):
                choices.append(_Choice(number, sign * target.score(scale * each + offset, y), scale, offset))
        best = max(choice.score for choice in choices)
        constant = sign * target.score(torch.tensor(target.constant).expand(len(y), -1), y)
        sampling = (best * (1 - best) / len(y)) ** 0.5 if target.metric.is_share else 0.0
        return [each for each in choices if each.score >= best - max(_TOLERANCE * abs(best - constant), sampling)]


def _is_curve(x: Tensor) -> bool:
    """Whether the columns sample a smooth curve, as those of a spectrum do."""
    if x.shape[1] not in _CURVE_COLUMNS:
        return False
    unit = torch.nn.functional.normalize(x - x.mean(0), dim=0)
    return bool((unit[:, 1:] * unit[:, :-1]).sum(0).median() > _CURVE_CORRELATION)


def _second_derivative(width: int) -> Tensor:
    """The Savitzky-Golay filter as a matrix (D, D)."""
    from scipy.signal import savgol_filter

    return torch.from_numpy(savgol_filter(torch.eye(width).double().numpy(), _WINDOW, 2, 2)).float()


def _links(outputs: Tensor, y: Tensor, data: Features) -> list[tuple[Tensor, Tensor]]:
    """A scale and offsets that make least-squares outputs what the target's loss wants.

    Classes are fitted as if equally common, which travels better; their frequencies are a second choice.
    """
    target = data.target
    if target.has_classes:
        scale = torch.tensor(1 / target.calibrate(outputs, y)["temperature"])
        prior = torch.tensor(target.constant)
        return [(scale, torch.zeros_like(prior)), (scale, prior - prior.mean())]
    centre, spread = outputs.mean(0), outputs.std(0, correction=0).mean().clamp(min=1e-9)
    scale, offset = torch.zeros((), requires_grad=True), torch.tensor(target.constant, requires_grad=True)
    optimizer = torch.optim.LBFGS([scale, offset], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = target.loss(scale * (outputs - centre) / spread + offset, y, data.loss_weights)
        value = value + (1e-3 * scale.square() + 1e-5 * offset.square().mean())  # Separable tags have no optimum.
        value.backward()
        return value

    with torch.enable_grad():
        optimizer.step(loss)
    slope = scale.detach().clamp(min=1e-3) / spread
    return [(slope, offset.detach() - slope * centre)]


def _partial_least_squares(x: Tensor, y: Tensor) -> Iterator[Fit]:
    """SIMPLS (de Jong, 1993). The fits are nested, so one pass gives all; they repeat once the rank is used up."""
    centred, mean = (x - x.mean(0)).double(), y.mean(0)
    cross = centred.T @ (y - mean).double()
    weight, loadings, first = torch.zeros_like(cross.T), cross[:, :0], cross.norm()
    for component in range(1, _COMPONENTS[-1] + 1):
        if cross.norm() > 1e-7 * first:
            direction = torch.linalg.svd(cross, full_matrices=False).U[:, 0]
            scores = centred @ direction
            weight = weight + torch.outer((y - mean).double().T @ scores, direction) / scores.square().sum()
            loading = centred.T @ scores
            loading = torch.nn.functional.normalize(loading - loadings @ (loadings.T @ loading), dim=0)
            loadings = torch.cat([loadings, loading[:, None]], 1)
            cross = cross - loadings @ (loadings.T @ cross)
        if component in _COMPONENTS:
            yield f"pls, {component} components", weight.float(), mean - weight.float() @ x.mean(0)
