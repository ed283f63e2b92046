"""Linear models that stay well conditioned on wide, correlated columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from farshore.errors import UsageError
from farshore.learners.base import register
from farshore.learners.head import Features, Folds, HeadLearner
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
Weights = tuple[Tensor, Tensor]
"""The weights (K, D) and the biases (K,)."""


@dataclass(frozen=True)
class Setting:
    kind: str
    strength: float
    """Ridge's penalty, LDA's shrinkage, or the number of PLS components."""
    derivative: bool = False

    def __str__(self) -> str:
        name = {"ridge": "penalty", "lda": "shrinkage", "pls": "components"}[self.kind]
        return f"{self.kind}, {name} {self.strength:.2g}" + ", on the second derivative" * self.derivative


@dataclass(frozen=True)
class _Choice:
    setting: Setting
    score: float
    scale: Tensor
    offset: Tensor


class Solvers:
    """The decompositions of one set of features, each made when a setting first needs it."""

    def __init__(self, data: Features) -> None:
        self.data = data

    @cached_property
    def ridge(self) -> least_squares.LeastSquares:
        x, y, target = self.data.x, self.data.y, self.data.target
        return least_squares.Ridge(x, y, len(target.names)) if target.has_classes else least_squares.LeastSquares(x, y)

    @cached_property
    def _lda(self) -> least_squares.Discriminant:
        return least_squares.Discriminant(self.data.x, self.data.y, len(self.data.target.names))

    @cached_property
    def _pls(self) -> dict[float, Weights]:
        return dict(_partial_least_squares(self.data.x, self.data.target.as_matrix(self.data.y)))

    @cached_property
    def _derivative(self) -> tuple[Tensor, "Solvers"]:
        matrix = _second_derivative(self.data.x.shape[1])
        matrix /= (self.data.x @ matrix).std(0, correction=0).clamp(min=1e-9)
        return matrix, Solvers(replace(self.data, x=self.data.x @ matrix))

    def solve(self, setting: Setting) -> Weights:
        if setting.derivative:
            matrix, solvers = self._derivative
            weight, bias = solvers.solve(replace(setting, derivative=False))
            return weight @ matrix.T, bias
        if setting.kind == "pls":
            return self._pls[setting.strength]
        return (self._lda if setting.kind == "lda" else self.ridge).solve(setting.strength)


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

    def validate(self, job: Job) -> None:
        if self.kinds(job) == ("lda",) and not job.target.has_classes:
            raise UsageError(f"linear.kind=lda needs classes, and the target type is {job.target.name}. Use ridge.")
        super().validate(job)

    def kinds(self, job: Job) -> tuple[str, ...]:
        usual = {"softmax": ("lda", "ridge"), "identity": ("pls", "ridge"), "sigmoid": ("ridge",)}
        return usual[job.target.link] if self.options.kind == "auto" else (self.options.kind,)

    def standardizer(self, features: Tensor, job: Job) -> Standardize | ScaleColumns:
        return ScaleColumns(features.shape[1]) if self.options.by_column else super().standardizer(features, job)

    def settings(self, data: Features) -> list[Setting]:
        """Those that travel best come first: the most regularized of each kind, and a curve's second derivative,
        which another instrument's baseline does not reach."""
        plain: list[Setting] = []
        for kind in self.kinds(data.job):
            if kind == "ridge":
                plain += [Setting(kind, self.options.penalty / 10**step) for step in range(6)]
            elif kind == "lda":
                plain += [Setting(kind, self.options.shrinkage / 8**step) for step in range(4)]
            else:
                plain += [Setting(kind, count) for count in _COMPONENTS]
        return [replace(each, derivative=True) for each in plain] + plain if _is_curve(data.x) else plain

    def cross_validate(self, job: Job, folds: Folds) -> list[Tensor]:
        outputs: dict[Setting, list[Tensor]] = {}
        truth = []
        for fold in folds():
            solvers = Solvers(fold.train)
            for setting in list(outputs) or self.settings(fold.train):
                weight, bias = solvers.solve(setting)
                outputs.setdefault(setting, []).append(fold.x @ weight.T + bias)
            truth.append(fold.y)
        choices = _acceptable({key: torch.cat(each) for key, each in outputs.items()}, torch.cat(truth), job)
        self.choices = choices[: _AVERAGED if job.target.link == "identity" else 1]
        linked = [each.scale * torch.cat(outputs[each.setting]) + each.offset for each in self.choices]
        return list(torch.stack(linked).mean(0).split(list(map(len, truth))))

    def fit_head(self, data: Features) -> Classifier:
        data.record("solved", fit="; ".join(str(each.setting) for each in self.choices))
        solvers = Solvers(data)
        fits = [(each, *self.weights(solvers, each.setting)) for each in self.choices]
        weight = torch.stack([each.scale * weight for each, weight, _ in fits]).mean(0)
        bias = torch.stack([each.scale * bias + each.offset for each, _, bias in fits]).mean(0)
        head = Classifier(weight.shape[1], len(weight))
        head.load_state_dict({"weight": weight, "bias": bias})
        return head

    def weights(self, solvers: Solvers, setting: Setting) -> Weights:
        return solvers.solve(setting)


def _acceptable(outputs: dict[Setting, Tensor], y: Tensor, job: Job) -> list[_Choice]:
    """The settings whose cross-validated scores are near the best, in their order."""
    target, most = job.target, min(_LINK_ROWS, _LINK_OUTPUTS // len(job.target.names))
    scored = torch.randperm(len(y), generator=torch.Generator().manual_seed(0)) < most
    y, sign, choices = y[scored], target.metric.sign, []
    for setting, each in outputs.items():
        for scale, offset in _links(each[scored], y, job):
            choices.append(_Choice(setting, sign * target.score(scale * each[scored] + offset, y), scale, offset))
    best = max(choice.score for choice in choices)
    constant = sign * target.score(torch.tensor(target.constant).expand(len(y), -1), y)
    sampling = (best * (1 - best) / _effective_size(y, job)) ** 0.5 if target.metric.is_share else 0.0
    return [each for each in choices if each.score >= best - max(_TOLERANCE * abs(best - constant), sampling)]


def _effective_size(y: Tensor, job: Job) -> float:
    """Kish's, since a metric that weighs up rare classes rests on their few samples."""
    if not job.target.has_classes:
        return len(y)
    weights = y.bincount()[y] ** -float(job.target.metric.class_balance)
    return float(weights.sum().square() / weights.square().sum())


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


def _links(outputs: Tensor, y: Tensor, job: Job) -> list[tuple[Tensor, Tensor]]:
    """A scale and offsets that make least-squares outputs what the target's loss wants.

    Classes are fitted as if equally common, which travels better; their frequencies are a second choice.
    """
    target, balance = job.target, job.settings.class_balance or 0.0
    if target.has_classes:
        scale = torch.tensor(1 / target.calibrate(outputs, y)["temperature"])
        prior = torch.tensor(target.constant) * (1 - balance) / (1 - target.metric.class_balance or 1)
        return [(scale, torch.zeros_like(prior)), (scale, prior - prior.mean())]
    weights = target.loss_weights([y], balance) if balance else None
    centre, spread = outputs.mean(0), outputs.std(0, correction=0).mean().clamp(min=1e-9)
    scale, offset = torch.zeros((), requires_grad=True), torch.tensor(target.constant, requires_grad=True)
    optimizer = torch.optim.LBFGS([scale, offset], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = target.loss(scale * (outputs - centre) / spread + offset, y, weights)
        value = value + (1e-3 * scale.square() + 1e-5 * offset.square().mean())  # Separable tags have no optimum.
        value.backward()
        return value

    with torch.enable_grad():
        optimizer.step(loss)
    slope = scale.detach().clamp(min=1e-3) / spread
    return [(slope, offset.detach() - slope * centre)]


def _partial_least_squares(x: Tensor, y: Tensor) -> Iterator[tuple[float, Weights]]:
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
            yield component, (weight.float(), mean - weight.float() @ x.mean(0))
